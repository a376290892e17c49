//! Each checker accepts a real history, and rejects it once it has been broken in that checker's way.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Soak;
use super::checkers::{CHECKERS, MOST_DELAY, position};
use super::history::{History, Kind, Opening, Truth, Watch};
use super::world::{Asker, ROOT};

/// `None` if this history has nothing to break in that way.
type Doctoring = fn(&mut History, &Truth) -> Option<()>;

/// A subscription of a user who is not root, unless it is a feed, and the place of a frame of it.
fn find(history: &mut History, kind: Kind, is_wanted: impl Fn(&Value) -> bool) -> Option<(&mut Watch, usize)> {
    let mut fitting = history
        .watches
        .iter_mut()
        .filter(|watch| watch.kind == kind && (kind == Kind::Feed || watch.asker.user.is_some()));
    fitting.find_map(|watch| {
        watch
            .frames
            .iter()
            .position(|(_, frame)| is_wanted(frame))
            .map(|at| (watch, at))
    })
}

fn is_update(frame: &Value) -> bool {
    frame["action"] == "UPDATE"
}

fn is_commit(frame: &Value) -> bool {
    frame["action"] == "COMMIT" && frame["changes"][0].is_object()
}

fn opening(history: &mut History) -> Option<&mut Opening> {
    history
        .watches
        .iter_mut()
        .find_map(|watch| watch.opening.as_mut().filter(|opening| opening.start.is_ok()))
}

/// A SYNC result's first row of another owner, which a checkpoint follows before anything else changes.
fn first_row(history: &mut History, kind: Kind) -> Option<&mut Value> {
    let mut fitting = history
        .watches
        .iter_mut()
        .filter(|watch| watch.kind == kind && watch.asker.user.is_some());
    fitting.find_map(|watch| {
        let actions = watch
            .frames
            .array_windows()
            .map(|three: &[_; 3]| three.each_ref().map(|(_, frame)| &frame["action"]));
        let at = actions
            .into_iter()
            .position(|actions| actions == ["ROWS", "READY", "CHECKPOINT"])?;
        let mut changes = watch.frames[at].1["changes"].as_array_mut()?.iter_mut();
        changes.rfind(|change| change["op"] == "enter" && change["result"].get("secret").is_none())
    })
}

const DOCTORINGS: &[(&str, &str, Doctoring)] = &[
    ("Durable", "an acknowledged write is gone", |history, truth| {
        let mut lost = history.writes.first()?.clone();
        lost.reply.as_mut()?.1.as_mut().ok()?.versionstamp = truth.head() + 1;
        history.writes.push(lost);
        Some(())
    }),
    ("Durable", "an announced commit is gone", |history, truth| {
        find(history, Kind::Plain, is_update)
            .map(|(watch, at)| watch.frames[at].1["versionstamp"] = json!(truth.head() + 1))
    }),
    ("Durable", "a commit that was read is gone", |history, truth| {
        history.reads.last_mut().map(|(clock, _)| *clock = truth.head() + 1)
    }),
    ("Durable", "a commit is torn", |history, _| {
        history.survey.items[0].first_mut().map(|row| row["stamp"] = json!(0))
    }),
    ("Durable", "an index lacks a row", |history, _| {
        history.survey.items[1].pop().map(drop)
    }),
    ("Serializable", "an update is lost", |history, _| {
        history
            .writes
            .first_mut()?
            .reply
            .as_mut()?
            .1
            .as_mut()
            .ok()
            .map(|acknowledged| acknowledged.clock -= 1)
    }),
    ("Serializable", "a transaction ran twice", |history, truth| {
        history
            .survey
            .ledger
            .first()
            .copied()
            .map(|(_, id)| history.survey.ledger.push((truth.head() + 1, id)))
    }),
    ("Serializable", "a read sees half of a commit", |history, _| {
        history.reads.last_mut()?.1.pop().map(drop)
    }),
    ("Ready", "a notification comes before the reply", |history, _| {
        opening(history).map(|opening| opening.early.push(json!({ "action": "CREATE" })))
    }),
    ("Ready", "it starts before what was acknowledged", |history, _| {
        opening(history).map(|opening| opening.start = Ok(opening.known - 1))
    }),
    ("Ready", "a commit from before the start arrives", |history, _| {
        let (watch, at) = find(history, Kind::Plain, is_update)?;
        watch.opening = Some(Opening {
            known: 0,
            start: Ok(position(&watch.frames[at].1)?),
            early: Vec::new(),
        });
        Some(())
    }),
    ("Ordered", "two commits change places", |history, truth| {
        let (watch, at) = find(history, Kind::Feed, is_commit)?;
        let later = watch
            .frames
            .iter()
            .position(|(_, frame)| is_commit(frame) && position(frame) == Some(truth.head()));
        later
            .filter(|later| *later != at)
            .map(|later| watch.frames.swap(at, later))
    }),
    ("Ordered", "a checkpoint goes backwards", |history, _| {
        let (watch, _) = find(history, Kind::Filter, |frame| frame["action"] == "CHECKPOINT")?;
        watch
            .frames
            .push((Instant::now(), json!({ "action": "CHECKPOINT", "versionstamp": 1 })));
        Some(())
    }),
    ("Complete", "a notification is dropped", |history, _| {
        let (watch, at) = find(history, Kind::Plain, is_update)?;
        watch.stayed = true;
        watch.frames.remove(at);
        Some(())
    }),
    ("Complete", "a notification comes twice", |history, _| {
        find(history, Kind::Plain, is_update).map(|(watch, at)| watch.frames.insert(at, watch.frames[at].clone()))
    }),
    ("Complete", "a feed falls silent", |history, _| {
        let (watch, at) = find(history, Kind::Feed, is_commit)?;
        watch.stayed = true;
        watch.frames.truncate(at);
        Some(())
    }),
    ("Complete", "a result falls silent", |history, _| {
        let (watch, at) = find(history, Kind::Window, |frame| frame["action"] == "ROWS")?;
        watch.stayed = true;
        watch.frames.truncate(at);
        Some(())
    }),
    ("Permitted", "a hidden field is in a notification", |history, _| {
        let is_of_another = |frame: &Value| is_update(frame) && frame["result"].get("secret").is_none();
        find(history, Kind::Plain, is_of_another).map(|(watch, at)| watch.frames[at].1["result"]["secret"] = json!("s"))
    }),
    ("Permitted", "a hidden row is announced", |history, truth| {
        let (watch, at) = find(history, Kind::Plain, is_update)?;
        let state = truth.state(position(&watch.frames[at].1)?)?;
        let is_hidden = |key: &usize| {
            state
                .row(
                    *key,
                    Asker {
                        least: 0,
                        ..watch.asker
                    },
                )
                .is_none()
        };
        let key = (0..state.items.len())
            .filter(is_hidden)
            .find(|key| state.row(*key, ROOT).is_some())?;
        watch.frames[at].1["result"] = state.items[key]?.row(key, watch.asker.user);
        Some(())
    }),
    ("Permitted", "a hidden field is in a result", |history, _| {
        first_row(history, Kind::Filter).map(|change| change["result"]["secret"] = json!("s"))
    }),
    ("Exact", "a row has an old value", |history, _| {
        first_row(history, Kind::Filter).map(|change| change["result"]["stamp"] = json!(0))
    }),
    ("Exact", "a row is in the wrong place", |history, _| {
        first_row(history, Kind::Window)
            .filter(|change| change["index"] != 0)
            .map(|change| change["index"] = json!(0))
    }),
    ("Resumable", "a feed resumes after a gap", |history, _| {
        let (watch, at) = find(history, Kind::Feed, is_commit)?;
        watch.is_resumed = true;
        watch.frames.remove(at);
        watch.frames.iter().any(|(_, frame)| is_commit(frame)).then_some(())
    }),
    ("Resumable", "a cursor within retention is refused", |history, truth| {
        let watch = history.watches.first_mut()?;
        let refusal = (
            truth.0[&truth.head()].sent + Duration::from_millis(1),
            "TRUNCATED".into(),
        );
        (watch.from, watch.opening) = (
            truth.head() - 1,
            Some(Opening {
                known: 0,
                start: Err(refusal),
                early: Vec::new(),
            }),
        );
        Some(())
    }),
    ("Resumable", "a result is reset for no reason", |history, _| {
        let (watch, at) = find(history, Kind::Filter, |frame| frame["action"] == "ROWS")?;
        watch.frames.insert(
            at,
            (
                Instant::now(),
                json!({ "id": watch.id, "action": "RESET", "reason": "CHANGED" }),
            ),
        );
        Some(())
    }),
    ("Isolated", "a write fails", |history, _| {
        history
            .writes
            .first_mut()?
            .reply
            .as_mut()
            .map(|(_, answer)| *answer = Err("a subscriber's rule failed".into()))
    }),
    ("Isolated", "a subscriber is held up", |history, _| {
        find(history, Kind::Plain, is_update).map(|(watch, at)| watch.frames[at].0 += 2 * MOST_DELAY)
    }),
];

#[tokio::test]
async fn each_checker_rejects_a_history_that_breaks_its_guarantee() {
    assert!(
        CHECKERS
            .iter()
            .all(|(name, _)| DOCTORINGS.iter().any(|(guarantee, ..)| guarantee == name))
    );
    let (mut soak, mut untried) = (Soak::start(2).await, DOCTORINGS.to_vec());
    for _ in 0..100 {
        let history = soak.calm(Duration::from_secs(1)).await;
        untried.retain(|(guarantee, fault, doctor)| {
            let (mut broken, (_, check)) = (
                history.clone(),
                CHECKERS.iter().find(|(name, _)| name == guarantee).unwrap(),
            );
            let is_broken = doctor(&mut broken, &soak.truth).is_some();
            assert!(
                !is_broken || check(&broken, &soak.truth).is_err(),
                "{guarantee} does not notice that {fault}"
            );
            !is_broken
        });
        if untried.is_empty() {
            return;
        }
    }
    panic!("no history could be broken so that {}", untried[0].1);
}
