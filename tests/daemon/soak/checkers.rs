//! One checker for each guarantee. Each judges what clients saw, against the model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::RETENTION;
use super::history::{Commit, History, Kind, Opening, Truth, Watch};
use super::world::{Asker, ROOT, WINDOW};
use crate::support::replica::{Held, Replica, Verdict};

/// This only bounds a failure, on a busy machine too. The benchmarks have the real delays.
pub const MOST_DELAY: Duration = Duration::from_secs(30);

pub type Checker = fn(&History, &Truth) -> Verdict;

pub const CHECKERS: [(&str, Checker); 9] = [
    ("Durable", durable),
    ("Serializable", serializable),
    ("Ready", |history, _| each_watch(history, ready)),
    ("Ordered", |history, _| each_watch(history, ordered)),
    ("Permitted", |history, truth| {
        each_watch(history, |watch| permitted(watch, truth))
    }),
    ("Resumable", |history, truth| {
        each_watch(history, |watch| resumable(watch, truth))
    }),
    ("Complete", |history, truth| {
        each_watch(history, |watch| complete(watch, truth))
    }),
    ("Exact", |history, truth| {
        each_watch(history, |watch| exact(watch, truth))
    }),
    ("Isolated", isolated),
];

macro_rules! ensure {
    ($holds:expr, $($otherwise:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($otherwise)*));
        }
    };
}

fn each_watch(history: &History, check: impl Fn(&Watch) -> Verdict) -> Verdict {
    history.watches.iter().try_for_each(|watch| {
        check(watch).map_err(|fault| format!("{fault}\n{:?} for {:?}, from {}", watch.kind, watch.asker, watch.from))
    })
}

pub fn position(frame: &Value) -> Option<u64> {
    frame["versionstamp"].as_u64()
}

fn durable(
    History {
        writes,
        reads,
        watches,
        survey,
    }: &History,
    truth: &Truth,
) -> Verdict {
    let head = truth.head();
    ensure!(
        survey.clock == head,
        "the clock is at {}, and the ledger is whole up to {head}",
        survey.clock
    );
    for (id, acknowledged) in writes
        .iter()
        .filter_map(|write| Some((write.transaction.id, write.acknowledgement()?)))
    {
        let (at, kept) = (acknowledged.versionstamp, truth.0.get(&acknowledged.versionstamp));
        ensure!(
            kept.is_some_and(|kept| kept.transaction.id == id),
            "{id} was acknowledged as commit {at}, and is gone"
        );
    }
    let announced = watches
        .iter()
        .flat_map(|watch| &watch.frames)
        .filter_map(|(_, frame)| position(frame));
    let started = watches
        .iter()
        .filter_map(|watch| watch.opening.as_ref()?.start.as_ref().ok().copied());
    let told = announced
        .chain(started)
        .chain(reads.iter().map(|(clock, _)| *clock))
        .max()
        .unwrap_or(0);
    ensure!(
        told <= head,
        "commit {told} was read or announced, and only those up to {head} are kept"
    );
    let expected = truth.0[&head].state.rows(ROOT);
    for (way, rows) in survey.items.iter().enumerate() {
        ensure!(
            *rows == expected,
            "torn at {head}: read {way} gave {}, not {}",
            json!(rows),
            json!(expected)
        );
    }
    Ok(())
}

fn serializable(
    History {
        writes, reads, survey, ..
    }: &History,
    truth: &Truth,
) -> Verdict {
    let ran: BTreeSet<u64> = survey.ledger.iter().map(|(_, id)| *id).collect();
    ensure!(
        ran.len() == survey.ledger.len(),
        "a transaction was committed twice: {:?}",
        survey.ledger
    );
    for acknowledged in writes.iter().filter_map(|write| write.acknowledgement()) {
        let (at, clock) = (acknowledged.versionstamp, acknowledged.clock);
        ensure!(
            at == clock,
            "commit {at} moved the clock to {clock}: an update was lost"
        );
    }
    for (clock, rows) in reads {
        ensure!(
            truth.state(*clock).is_some_and(|state| state.rows(ROOT) == *rows),
            "a read at {clock} is not the state after that commit: {}",
            json!(rows)
        );
    }
    Ok(())
}

fn ready(watch: &Watch) -> Verdict {
    for (_, frame) in &watch.frames {
        ensure!(
            frame["action"] == "CHECKPOINT" || frame["id"] == watch.id,
            "a frame of no subscription: {frame}"
        );
    }
    let Some(Opening {
        known,
        start: Ok(start),
        early,
    }) = &watch.opening
    else {
        return Ok(());
    };
    ensure!(
        early.iter().all(|frame| frame["action"] == "CHECKPOINT"),
        "before the reply came {}",
        json!(early)
    );
    ensure!(
        start >= known,
        "it starts at {start}, though {known} was acknowledged before it was asked for"
    );
    let first = changes(watch).first().map(|(at, _)| *at);
    ensure!(
        watch.is_resumed || first.is_none_or(|first| first > *start),
        "it starts at {start}, and got {first:?}"
    );
    Ok(())
}

fn ordered(watch: &Watch) -> Verdict {
    for is_checkpoint in [true, false] {
        let frames = watch
            .frames
            .iter()
            .filter(|(_, frame)| (frame["action"] == "CHECKPOINT") == is_checkpoint);
        let positions: Vec<u64> = frames.filter_map(|(_, frame)| position(frame)).collect();
        ensure!(positions.is_sorted(), "versionstamps go backwards: {positions:?}");
    }
    Ok(())
}

fn permitted(watch: &Watch, truth: &Truth) -> Verdict {
    let may_see = |row: &Value, at: u64| {
        let key = row["id"].as_str().and_then(|id| id.strip_prefix("item:")?.parse().ok());
        let visible = key.and_then(|key| {
            truth.state(at)?.row(
                key,
                Asker {
                    least: 0,
                    ..watch.asker
                },
            )
        });
        // Whether its values are right is for other checkers to say.
        let fields = row.as_object().into_iter().flatten().map(|(name, _)| name);
        let is_allowed = visible.is_some_and(|visible| fields.into_iter().all(|name| visible.get(name).is_some()));
        if is_allowed {
            Ok(())
        } else {
            Err(format!("at {at}, it may not see {row}"))
        }
    };
    if watch.kind == Kind::Plain {
        for (at, change) in changes(watch) {
            may_see(&change[1], at - u64::from(change[0] == "DELETE"))?;
        }
    }
    // Between checkpoints a row has no versionstamp, but it names its owner.
    let sent = watch.frames.iter().filter(|(_, frame)| frame["action"] == "ROWS");
    for row in sent
        .flat_map(|(_, frame)| elements(&frame["changes"]))
        .map(|change| &change["result"])
    {
        let is_own = watch
            .asker
            .user
            .is_none_or(|user| row["owner"] == format!("user:{user}"));
        ensure!(
            is_own || row.get("secret").is_none(),
            "it was sent another's secret: {row}"
        );
    }
    let (results, _) = results(watch);
    results.iter().try_for_each(|held| {
        held.rows
            .iter()
            .try_for_each(|(_, row)| may_see(row, held.versionstamp))
    })
}

/// A client may be told to start afresh only once retention has passed what it lacks.
fn resumable(watch: &Watch, truth: &Truth) -> Verdict {
    let is_due = |at: u64, when: Instant, told: &str| {
        let is_old = truth
            .0
            .get(&(at + 1))
            .is_some_and(|next| when.duration_since(next.sent) >= RETENTION);
        let has_reason = told.contains("TRUNCATED") || told.contains("LAGGED");
        if is_old && has_reason {
            Ok(())
        } else {
            Err(format!("what follows {at} is kept, yet it was told {told}"))
        }
    };
    if let Some(Opening {
        start: Err((when, refusal)),
        ..
    }) = &watch.opening
    {
        return is_due(watch.from, *when, refusal);
    }
    // For SYNC, a later position may have been on its way, so only the earliest is known.
    for (when, frame) in watch
        .frames
        .iter()
        .filter(|(_, frame)| frame["action"] == "RESET" || is_ending(frame))
    {
        is_due(
            changes(watch).last().map_or(watch.from, |(at, _)| *at),
            *when,
            &frame.to_string(),
        )?;
    }
    if watch.is_resumed
        && let Some((at, first)) = changes(watch).first()
    {
        let expected = expected(watch, truth).next();
        ensure!(
            expected == Some((*at, first.clone())),
            "it resumed at {at} with {first}, not with {expected:?}"
        );
    }
    Ok(())
}

fn complete(watch: &Watch, truth: &Truth) -> Verdict {
    let must_have_all = watch.stayed && !watch.frames.iter().any(|(_, frame)| is_ending(frame));
    if watch.kind.is_sync() {
        let (results, verdict) = results(watch);
        let reached = results.last().unwrap_or(&watch.held).versionstamp;
        verdict?;
        ensure!(
            !must_have_all || reached == truth.head(),
            "it stands at {reached}, not at {}",
            truth.head()
        );
        return Ok(());
    }
    let mut expected = expected(watch, truth);
    for got in changes(watch) {
        let due = expected.next();
        ensure!(due.as_ref() == Some(&got), "it got {got:?} when {due:?} was due");
    }
    // A feed's heartbeat also says that nothing before it is missing.
    let commits = watch.frames.iter().filter(|(_, frame)| frame["action"] == "COMMIT");
    let (promised, missing) = (commits.filter_map(|(_, frame)| position(frame)).max(), expected.next());
    ensure!(
        missing
            .as_ref()
            .is_none_or(|(at, _)| !must_have_all && Some(*at) > promised),
        "it never got {missing:?}"
    );
    Ok(())
}

fn exact(watch: &Watch, truth: &Truth) -> Verdict {
    results(watch).0.iter().try_for_each(|held| {
        let mut rows = truth
            .state(held.versionstamp)
            .ok_or("a checkpoint at no commit")?
            .rows(watch.asker);
        if watch.kind == Kind::Window {
            rows.sort_by_key(|row| Reverse(row["n"].as_u64()));
            rows.truncate(WINDOW);
        }
        held.check(&rows.into())
    })
}

fn isolated(history: &History, _: &Truth) -> Verdict {
    for (when, answer, sent) in history
        .writes
        .iter()
        .filter_map(|write| write.reply.as_ref().map(|(when, answer)| (when, answer, write.sent)))
    {
        answer
            .as_ref()
            .map_err(|refusal| format!("a write failed: {refusal}"))?;
        ensure!(*when - sent <= MOST_DELAY, "a write took {:?}", *when - sent);
    }
    let delay = longest_delay(history);
    ensure!(
        delay <= MOST_DELAY,
        "a subscriber that keeps up waited {delay:?} for a change"
    );
    Ok(())
}

/// From sending a write to its arrival at a plain subscriber.
pub fn longest_delay(history: &History) -> Duration {
    let sent = history
        .writes
        .iter()
        .filter_map(|write| Some((write.acknowledgement()?.versionstamp, write.sent)));
    let sent: BTreeMap<u64, Instant> = sent.collect();
    let frames = history
        .watches
        .iter()
        .filter(|watch| watch.kind == Kind::Plain)
        .flat_map(|watch| &watch.frames);
    let changes = frames.filter(|(_, frame)| frame.get("record").is_some());
    changes
        .filter_map(|(when, frame)| Some(when.duration_since(*sent.get(&position(frame)?)?)))
        .max()
        .unwrap_or_default()
}

pub fn is_ending(frame: &Value) -> bool {
    frame["action"] == "KILLED"
}

pub fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], |list| list)
}

/// What a plain query or a feed was told: each change's commit, with its action and its rows.
fn changes(watch: &Watch) -> Vec<(u64, Value)> {
    let mut all = Vec::new();
    for (at, frame) in watch
        .frames
        .iter()
        .filter_map(|(_, frame)| Some((position(frame)?, frame)))
    {
        if frame["action"] == "COMMIT" {
            let each = elements(&frame["changes"]).iter();
            all.extend(each.map(|change| (at, json!([change["action"], change["before"], change["after"]]))));
        } else if frame.get("record").is_some() {
            all.push((at, json!([frame["action"], frame["result"]])));
        }
    }
    all
}

/// What [`changes`] should be.
fn expected(watch: &Watch, truth: &Truth) -> impl Iterator<Item = (u64, Value)> {
    truth
        .0
        .range(watch.from + 1..)
        .flat_map(move |(at, Commit { transaction, state, .. })| {
            let earlier = truth.0[&(at - 1)].state;
            transaction.writes.iter().filter_map(move |(key, item)| {
                let (before, after) = (earlier.row(*key, watch.asker), state.row(*key, watch.asker));
                let action = match (earlier.items[*key], item) {
                    (None, None) => return None,
                    (None, Some(_)) => "CREATE",
                    (Some(_), Some(_)) => "UPDATE",
                    (Some(_), None) => "DELETE",
                };
                let change = match watch.kind {
                    Kind::Feed => json!([action, before, after]),
                    _ => json!([action, if item.is_some() { after? } else { before? }]),
                };
                Some((*at, change))
            })
        })
}

/// A SYNC result at each checkpoint, as far as its frames can be applied, and why not further.
fn results(watch: &Watch) -> (Vec<Held>, Verdict) {
    let (mut replica, id) = (Replica::default(), watch.id.as_str().unwrap_or_default());
    let mut results = Vec::new();
    replica.results.insert(id.into(), watch.held.clone());
    let mut frames = watch
        .frames
        .iter()
        .take_while(|(_, frame)| watch.kind.is_sync() && !is_ending(frame));
    let verdict = frames.try_for_each(|(_, frame)| {
        // Whether it was due is for `resumable` to say.
        replica
            .results
            .values_mut()
            .for_each(|held| held.may_reset = Some("TRUNCATED"));
        let is_checkpoint = replica.take(frame)?;
        results.extend(
            replica
                .results
                .values()
                .filter(|held| is_checkpoint && held.is_ready())
                .cloned(),
        );
        Ok(())
    });
    (results, verdict)
}
