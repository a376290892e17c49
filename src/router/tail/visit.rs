//! The tail's side of catching up: it takes in what a connection has loaded, finds each result's node,
//! and attaches the subscriptions that are close enough.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::engine::Engine;
use crate::error::Result;
use crate::protocol::Notice;
use crate::router::catch_up::{Backlog, BehindResult, NextStep, Replay, SharedLoad, end_failed};
use crate::router::deliver::Checkpoint;
use crate::router::graph::{Lookup, Outcome};
use crate::router::pace::{Pace, Verdict};
use crate::router::prepared::Prepared;
use crate::router::progress::{Need, Visit};
use crate::router::slice::{Slice, next_number};
use crate::router::subscriber::Joiner;
use crate::router::watchers::Backpressure;

/// After this long, further results wait for the next visit to be bound.
const BINDING_TIME: Duration = Duration::from_millis(10);
/// Binding a query on the tail may read this many rows. One that needs more is bound on the pool.
const MAX_ROWS_TO_BIND: u64 = 1000;
/// One visit hands out no more loads than a job is likely to get through.
const MAX_LOADS: usize = 512;
/// A result that has waited this often for others' loads in vain loads its node itself.
const MAX_WAITS: u8 = 2;

pub fn visit(engine: &mut Engine, backlog: &mut Backlog, visit: Visit) -> Need {
    let subscriber = backlog.subscriber.clone();
    let tasks = engine.tasks.clone();
    if visit.must_park {
        engine.park(&subscriber, false);
    }
    backlog.prune(&tasks.services);
    if !visit.is_penalised {
        merge_own_graph(engine, backlog);
        bring_up_replays(engine, backlog);
    }
    backlog.guards.clear();
    take_joiners(engine, backlog, visit);
    backlog.target = engine.at().clone();
    backlog.is_parked = subscriber.is_parked();

    let pace = Pace::shared(next_number());
    let are_all_bound = bind_results(engine, backlog, visit, &pace);
    backlog.prune(&tasks.services);
    engine.held.take_from(backlog, &engine.graph.at);
    if backlog.must_stand_still() {
        return Need::Copy;
    }
    if backlog.is_parked && !are_all_bound {
        return Need::Loading;
    }
    for result in backlog
        .results
        .iter_mut()
        .filter(|result| matches!(result.next, NextStep::FromMainGraph))
    {
        result.next = result
            .transfer_to(&mut engine.graph, &tasks.services)
            .map_or(NextStep::Visit, NextStep::Send);
    }
    if !visit.is_penalised || backlog.is_empty() {
        attach(engine, backlog, &pace);
    }
    match (are_all_bound, backlog.is_empty()) {
        (_, true) => Need::Nothing,
        (true, false) => Need::Sending,
        (false, false) => Need::Loading,
    }
}

fn take_joiners(engine: &Engine, backlog: &mut Backlog, visit: Visit) {
    let at = engine.at();
    let is_due = |joiner: &mut Joiner| {
        let is_reached = joiner.least <= at.versionstamp() && joiner.least_time <= at.time;
        is_reached && (visit.begins_round || joiner.holds_checkpoints_back())
    };
    let due: Vec<Joiner> = backlog
        .subscriber
        .catching_up
        .lock()
        .joiners
        .extract_if(.., is_due)
        .collect();
    due.into_iter().for_each(|joiner| backlog.add(joiner));
}

/// Steps the nodes that a connection has loaded to the tail's position, and takes them into the main graph.
fn merge_own_graph(engine: &mut Engine, backlog: &mut Backlog) {
    let Some(mut own) = backlog.own_graph.take_if(|own| own.at.is_near(engine.at())) else {
        return;
    };
    let tasks = engine.tasks.clone();
    let services = &*tasks.services;
    let pace = Pace::shared(next_number());
    let mut has_overrun = false;
    while !own.is_empty() && own.at.is_before(engine.at()) {
        let stepped =
            Slice::next(&services.store, &own.at, engine.at()).and_then(|slice| own.step(&slice, services, &pace));
        // What cannot be stepped is loaded again.
        let Ok(outcomes) = stepped else { return };
        end_failed(&outcomes, &tasks.subscriptions);
        let is_overrun = |outcome: &Outcome| {
            matches!(
                outcome,
                Outcome::Dropped {
                    verdict: Verdict::Costly | Verdict::Starved,
                    ..
                }
            )
        };
        has_overrun |= outcomes.iter().any(is_overrun);
        own.settle(None, services);
    }
    engine.graph.merge(*own);
    if has_overrun {
        engine.park(&backlog.subscriber, true);
    }
}

fn bring_up_replays(engine: &mut Engine, backlog: &mut Backlog) {
    let mut left_behind = Vec::new();
    for replay in &mut backlog.replays {
        if replay.is_between_slices() && replay.watchers.at.is_near(engine.at()) {
            left_behind.extend(engine.bring_up(&mut replay.watchers, &backlog.subscriber));
        }
    }
    left_behind.into_iter().for_each(|joiner| backlog.add(joiner));
}

/// Finds the node of each result. Says whether all have one, but for those that are held.
fn bind_results(engine: &mut Engine, backlog: &mut Backlog, visit: Visit, pace: &Pace) -> bool {
    let started = Instant::now();
    let mut loads = 0;
    let mut are_all_bound = true;
    for result in &mut backlog.results {
        let has_time = loads < MAX_LOADS && started.elapsed() < BINDING_TIME;
        let subscription = result.member.subscription.clone();
        let is_prepared = result
            .member
            .prepared
            .is_for(&subscription.query(), engine.at().view.definitions());
        if !is_prepared
            && has_time
            && let Err(error) = prepare_again(engine, result)
        {
            engine.tasks.subscriptions.fail(&subscription, &error);
        }
        result.next = if subscription.has_ended() {
            continue;
        } else if !is_prepared && !has_time {
            NextStep::Visit
        } else if is_held(engine, result) {
            engine.graph.remove_member(&subscription);
            if let Some(own) = &mut backlog.own_graph {
                own.remove_member(&subscription);
            }
            NextStep::Held(engine.at().versionstamp())
        } else if engine.graph.has_member(&result.member) {
            NextStep::FromMainGraph
        } else if backlog
            .own_graph
            .as_ref()
            .is_some_and(|own| own.has_member(&result.member))
        {
            NextStep::FromOwnGraph
        } else if has_time {
            engine.graph.remove_member(&subscription);
            backlog
                .own_graph
                .iter_mut()
                .for_each(|own| own.remove_member(&subscription));
            find_node(engine, result, visit, pace)
        } else {
            NextStep::Visit
        };
        // The tail ends its members at a revocation. This one has not been among them all along.
        let is_settled = matches!(
            result.next,
            NextStep::FromMainGraph | NextStep::FromOwnGraph | NextStep::Held(_)
        );
        if is_settled
            && let Err(error) = engine
                .tasks
                .subscriptions
                .end_if_revoked(&subscription, &engine.at().view)
        {
            engine.tasks.subscriptions.fail(&subscription, &error);
        }
        loads += usize::from(matches!(result.next, NextStep::Load(_)));
        are_all_bound &= subscription.has_ended() || is_settled;
    }
    are_all_bound
}

/// Whether a result has to wait for a copy. What its load found holds until a definition changes.
fn is_held(engine: &Engine, result: &BehindResult) -> bool {
    let was_found_held = matches!(result.next, NextStep::Held(at) if at >= *engine.tasks.redefined_at.borrow());
    was_found_held || result.member.prepared.query.is_held(engine.at().view.definitions())
}

/// For after a change of definitions, or of its identity.
fn prepare_again(engine: &Engine, result: &mut BehindResult) -> Result<()> {
    let query = result.member.subscription.query();
    result.member.prepared = Prepared::new(query, engine.at().view.definitions(), &engine.tasks.services)?.into();
    Ok(())
}

/// Adds a result to the main graph if its node is there, or else says who is to load that.
fn find_node(engine: &mut Engine, result: &BehindResult, visit: Visit, pace: &Pace) -> NextStep {
    if visit.is_penalised {
        return NextStep::Load(SharedLoad::unshared());
    }
    let tasks = engine.tasks.clone();
    let subscription = &result.member.subscription;
    let attempt = pace.attempt(
        std::slice::from_ref(&subscription.account),
        None,
        &tasks.services,
        |budget| {
            budget.read_at_most(MAX_ROWS_TO_BIND);
            engine.graph.try_add_member(&result.member, &tasks.services, budget)
        },
    );
    let key = match attempt.result {
        Ok(Lookup::Found) => return NextStep::FromMainGraph,
        Ok(Lookup::Missing(key)) => key,
        // The subqueries that were too much for the tail may well be the same for others with this query.
        Err(_) => result.member.prepared.call.key,
    };
    NextStep::Load(if result.waits < MAX_WAITS {
        engine.loads.of(key)
    } else {
        SharedLoad::unshared()
    })
}

/// Has the tail serve the subscriptions that lack little or nothing. Those of a parked connection
/// must share one position, so it takes all of them or none.
fn attach(engine: &mut Engine, backlog: &mut Backlog, pace: &Pace) {
    let tasks = engine.tasks.clone();
    let subscriber = backlog.subscriber.clone();
    let position = engine.at().versionstamp();
    let arrived = |replay: &Replay| replay.is_between_slices() && replay.watchers.at.versionstamp() == position;
    if backlog.is_parked {
        let is_small = |result: &BehindResult| matches!(&result.next, NextStep::Send(transfer) if transfer.is_small());
        let are_watchers_here =
            backlog.restarts.is_empty() && backlog.before_holds.is_empty() && backlog.replays.iter().all(arrived);
        if !are_watchers_here || !backlog.results.iter().all(is_small) || subscriber.is_held_back() {
            return;
        }
    }
    let mut bytes = 0;
    let mut last_frames = Vec::new();
    for result in &backlog.results {
        let frames = small_transfer(result, engine, pace);
        let size: usize = frames.iter().flatten().map(|frame| frame.size(subscriber.format)).sum();
        let frames = frames.filter(|_| size == 0 || subscriber.outlet.has_room(bytes + size));
        if frames.is_none() && backlog.is_parked {
            return;
        }
        bytes += if frames.is_some() { size } else { 0 };
        last_frames.push(frames);
    }

    let (mut here, others): (Vec<_>, Vec<_>) = std::mem::take(&mut backlog.replays).into_iter().partition(arrived);
    backlog.replays = others;
    here.iter_mut()
        .for_each(|replay| engine.adopt_watchers(&mut replay.watchers));
    let mut checkpoint = Checkpoint::default();
    for (mut result, frames) in std::mem::take(&mut backlog.results).into_iter().zip(last_frames) {
        let Some(frames) = frames else {
            backlog.results.push(result);
            continue;
        };
        result.send_reset(&tasks.services);
        let subscription = &result.member.subscription;
        subscriber.send(frames.iter().map(|frame| (Some(&**subscription), frame)));
        tasks.services.stats.notifications.inc_by(frames.len() as u64);
        engine.graph.make_live(&result.member, &tasks.services);
        checkpoint
            .arrivals
            .push((Arc::clone(subscription), result.member.prepared.clone()));
    }
    if backlog.is_parked || !checkpoint.arrivals.is_empty() {
        tasks.unpark(&subscriber);
        checkpoint.send(&subscriber, engine.at(), &tasks.services);
        subscriber.answer_waits(engine.at());
    }
}

/// All the frames that a result's client lacks, if they are few and can be made quickly.
fn small_transfer(result: &BehindResult, engine: &Engine, pace: &Pace) -> Option<Vec<Notice>> {
    let NextStep::Send(transfer) = &result.next else {
        return None;
    };
    if !transfer.is_small() {
        return None;
    }
    let tasks = &engine.tasks;
    let mut frames = Vec::new();
    let mut bytes = 0;
    let format = result.member.subscription.subscriber.format;
    let attempt = pace.attempt(
        std::slice::from_ref(&result.member.subscription.account),
        None,
        &tasks.services,
        |budget| {
            transfer
                .duplicate()
                .run(&tasks.earlier, &tasks.services, budget, &mut |frame| {
                    bytes += frame.size(format);
                    frames.push(frame);
                    if bytes < tasks.services.options.outbox {
                        Backpressure::Continue
                    } else {
                        Backpressure::Pause
                    }
                })
        },
    );
    matches!(attempt.result, Ok(Backpressure::Continue)).then_some(frames)
}
