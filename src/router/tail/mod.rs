//! The router's thread. It steps the main graph and the main watchers up to the watermark, and between
//! slices takes in the subscriptions that come, go and catch up.

mod engine;
mod held;
mod visit;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::Engine;

use super::inbox::{Command, Message};
use super::profile::Costliest;
use super::slice::Moment;
use super::task::Tasks;
use crate::clock;
use crate::store::View;

/// While some result depends on `time::now()`, the clock moves in steps of this much, or of the
/// shorter one for a client that is waiting.
const TICK: Duration = Duration::from_millis(500);
const QUICK_TICK: Duration = Duration::from_millis(50);
/// How long commands may keep the tail from the next slice.
const COMMAND_TIME: Duration = Duration::from_millis(20);

/// After a slice for this many connections, the tail rests for about as long as writing to them takes.
/// What is committed meanwhile then shares one write to each socket, not one for each sync.
const WIDE_SLICE: u64 = 128;
const FLUSH_TIME: Duration = Duration::from_micros(30);
const LONGEST_REST: Duration = Duration::from_millis(50);

struct Tail {
    engine: Engine,
    /// Commands whose position has not been reached, or for which there has been no time.
    waiting: VecDeque<Message>,
    last_tick: Instant,
}

pub fn run(tasks: Arc<Tasks>) {
    let services = tasks.services.clone();
    let mut tail = Tail {
        engine: Engine::new(tasks.clone()),
        waiting: VecDeque::new(),
        last_tick: Instant::now(),
    };
    let mut is_behind = false;
    loop {
        let patience = if is_behind {
            Some(Duration::ZERO)
        } else {
            tail.time_to_sleep()
        };
        tail.waiting.extend(tasks.inbox.take(patience));
        let ControlFlow::Continue(were_commands_left) = tail.run_commands() else {
            return;
        };

        let watermark = services.store.durable();
        let flushes_before = services.stats.flushes.get();
        tail.advance(&watermark);
        let flushes = services.stats.flushes.get() - flushes_before;

        let ControlFlow::Continue(are_commands_left) = tail.run_commands() else {
            return;
        };
        tail.engine.settle();
        is_behind =
            were_commands_left || are_commands_left || tail.engine.at().versionstamp() < watermark.versionstamp();
        if !is_behind && flushes >= WIDE_SLICE {
            std::thread::sleep(LONGEST_REST.min(FLUSH_TIME * flushes as u32));
        }
    }
}

impl Tail {
    fn time_to_sleep(&self) -> Option<Duration> {
        let until_expiry = self
            .engine
            .graph
            .next_expiry()
            .map(|at| at.saturating_duration_since(Instant::now()));
        self.until_tick().into_iter().chain(until_expiry).min()
    }

    /// `None` if nothing waits for the clock.
    fn until_tick(&self) -> Option<Duration> {
        let is_awaited = self.waiting.iter().any(|message| message.time > self.engine.at().time);
        let tick = match (self.engine.graph.reads_clock(), is_awaited) {
            (false, false) => return None,
            (false, true) => Duration::ZERO,
            (true, true) => QUICK_TICK,
            (true, false) => TICK,
        };
        Some(tick.saturating_sub(self.last_tick.elapsed()))
    }

    fn advance(&mut self, watermark: &View) {
        let at = self.engine.at();
        let ticks = self.until_tick().is_none_or(|left| left.is_zero());
        if !ticks && watermark.versionstamp() == at.versionstamp() {
            return;
        }
        let mut goal = Moment {
            view: watermark.clone(),
            time: at.time,
        };
        if ticks {
            goal.time = clock::now();
            self.last_tick = Instant::now();
        }
        self.engine.step_towards(&goal);
    }

    /// Carries out the commands that are due. Says whether some are left for lack of time.
    fn run_commands(&mut self) -> ControlFlow<(), bool> {
        let started = Instant::now();
        let mut not_due = Vec::new();
        while started.elapsed() < COMMAND_TIME
            && let Some(message) = self.waiting.pop_front()
        {
            let at = self.engine.at();
            if message.versionstamp > at.versionstamp() || message.time > at.time {
                not_due.push(message);
            } else {
                self.run_command(message.command)?;
            }
        }
        let are_some_left = !self.waiting.is_empty();
        not_due
            .into_iter()
            .rev()
            .for_each(|message| self.waiting.push_front(message));
        ControlFlow::Continue(are_some_left)
    }

    fn run_command(&mut self, command: Command) -> ControlFlow<()> {
        let engine = &mut self.engine;
        match command {
            Command::Join(watcher, start) => engine.join(watcher, start),
            Command::Visit(mut backlog, visit, reply) => {
                let need = visit::visit(engine, &mut backlog, visit);
                _ = reply.send((backlog, need));
            }
            Command::Remove(subscription) => engine.remove(&subscription),
            Command::Refresh(subscriptions) => engine.refresh(&subscriptions),
            Command::Wait(subscriber, done) => engine.wait(&subscriber, done),
            Command::Heartbeat(subscriber) => engine.heartbeat(&subscriber),
            Command::Flush(done) => _ = done.send(()),
            Command::Inspect(within, reply) => _ = reply.send(Costliest::of(&engine.graph, &engine.watchers, &within)),
            Command::Stop => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }
}
