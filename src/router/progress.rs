//! Where a connection stands on its way to the tail's position, as a state machine that does no I/O
//! and reads no clock.
//!
//! Joining, resuming and unparking are the same loop. The connection *visits* the tail, which attaches
//! what it can and says what the rest needs. The connection then *loads* the nodes that are missing, or
//! *sends* its client the difference to the position of the visit, and visits again.
//!
//! ```text
//!            a subscription joins              its nodes are there
//!    Live ─────────────────────────▶ Loading ◀────────────────────▶ CatchingUp ───▶ Live
//!     │                                 │                              │   all are attached
//!     └─────────────────────────────────┴────────────▶ Parked ─────────┘
//! ```
//!
//! A connection is parked when its outbox is full, when its queries take too long, or when a change of
//! definitions or a new token calls for other nodes. Any state can end in `Closed`.
//!
//! `handle_*` takes in what others did to the connection. [`Progress::next`] takes what the last action
//! found, and gives the next. It is called in a loop from [`Event::Started`] until [`Action::Stop`].

use std::time::{Duration, Instant};

/// A connection that runs out of time on the tail again stays off it for this long, and twice as long
/// each further time, up to 64 times. The first time may just have been a large commit.
const PENALTY: Duration = Duration::from_millis(500);
const MAX_DOUBLINGS: u32 = 6;
/// Strikes are forgotten after this long without one.
const FORGIVEN_AFTER: Duration = Duration::from_secs(120);
/// A connection that has not caught up in so many rounds is parked. It then gets checkpoints of its
/// own, so `READY` need not wait for it to catch up.
const PATIENT_ROUNDS: u32 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    /// The tail serves all of its subscriptions.
    #[default]
    Live,
    /// The tail serves some. Others wait for their nodes.
    Loading,
    /// The tail serves some. Others are being sent what they lack.
    CatchingUp,
    /// The tail serves none. They are brought forward together, as fast as the client reads.
    Parked,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Started,
    /// The tail has attached what it could, and the rest needs this.
    Visited(Need),
    Loaded,
    Sent,
    Rested,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    Sending,
    Loading,
    /// A ready result waits for a copy, and its client cannot hold that one back alone.
    Copy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Visit(Visit),
    Load,
    Send,
    /// Wait a little for the tail to move.
    Rest,
    /// Wait for a copy to be swapped in.
    StandStill,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Visit {
    /// A round begins once the client has read what it was sent, and takes in new subscriptions. A
    /// visit after a load does neither: others may be waiting for what was loaded.
    pub begins_round: bool,
    /// Nothing of the connection's may be evaluated on the tail.
    pub is_penalised: bool,
    pub must_park: bool,
}

#[derive(Default)]
pub struct Progress {
    state: State,
    /// Since it was last live.
    rounds: u32,
    strikes: u32,
    last_strike: Option<Instant>,
}

impl Progress {
    pub fn state(&self) -> State {
        self.state
    }

    /// A subscription has to catch up. Says whether the loop must be started.
    pub fn handle_join(&mut self) -> bool {
        let was_live = self.state == State::Live;
        if was_live {
            self.state = State::Loading;
        }
        was_live
    }

    /// The tail has stopped serving it. Says whether the loop must be started.
    pub fn handle_park(&mut self) -> bool {
        let was_live = self.state == State::Live;
        if self.state != State::Closed {
            self.state = State::Parked;
        }
        was_live
    }

    /// Its queries have run out of time on the tail.
    pub fn handle_overrun(&mut self, now: Instant) {
        if self.last_strike.is_some_and(|last| now - last > FORGIVEN_AFTER) {
            self.strikes = 0;
        }
        self.strikes += 1;
        self.last_strike = Some(now);
    }

    /// The tail serves all that it had again.
    pub fn handle_unpark(&mut self) {
        if self.state == State::Parked {
            self.state = State::CatchingUp;
            self.rounds = 0;
        }
    }

    fn is_penalised(&self, now: Instant) -> bool {
        let Some(doublings) = self.strikes.checked_sub(2) else {
            return false;
        };
        let penalty = PENALTY * (1 << doublings.min(MAX_DOUBLINGS));
        self.state == State::Parked && self.last_strike.is_some_and(|last| now < last + penalty)
    }

    /// `has_joiners` says whether subscriptions are waiting that the last visit did not see.
    pub fn next(&mut self, event: Event, has_joiners: bool, now: Instant) -> Action {
        let is_parked = self.state == State::Parked;
        match event {
            _ if self.state == State::Closed => Action::Stop,
            Event::Closed => {
                self.state = State::Closed;
                Action::Stop
            }
            Event::Visited(Need::Nothing) if !has_joiners && !is_parked => {
                self.state = State::Live;
                self.rounds = 0;
                Action::Stop
            }
            Event::Visited(Need::Nothing) => {
                self.rounds = 0;
                self.visit(true, now)
            }
            Event::Visited(Need::Loading) => {
                self.state = if is_parked { State::Parked } else { State::Loading };
                Action::Load
            }
            Event::Visited(Need::Sending) => {
                self.state = if is_parked { State::Parked } else { State::CatchingUp };
                Action::Send
            }
            Event::Visited(Need::Copy) => Action::StandStill,
            Event::Loaded => self.visit(false, now),
            Event::Sent if self.is_penalised(now) && !has_joiners => Action::Rest,
            Event::Sent => {
                self.rounds += 1;
                self.visit(true, now)
            }
            Event::Started | Event::Rested => self.visit(true, now),
        }
    }

    fn visit(&self, begins_round: bool, now: Instant) -> Action {
        let must_park = self.rounds >= PATIENT_ROUNDS && self.state != State::Parked;
        Action::Visit(Visit {
            begins_round,
            is_penalised: self.is_penalised(now),
            must_park,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND: Action = Action::Visit(Visit {
        begins_round: true,
        is_penalised: false,
        must_park: false,
    });
    const AFTER_LOAD: Action = Action::Visit(Visit {
        begins_round: false,
        is_penalised: false,
        must_park: false,
    });

    #[test]
    fn a_subscription_is_loaded_sent_and_attached() {
        let now = Instant::now();
        let mut progress = Progress::default();
        assert!(progress.handle_join());
        assert!(!progress.handle_join(), "the loop is already running");
        for (event, action, state) in [
            (Event::Started, ROUND, State::Loading),
            (Event::Visited(Need::Loading), Action::Load, State::Loading),
            (Event::Loaded, AFTER_LOAD, State::Loading),
            (Event::Visited(Need::Sending), Action::Send, State::CatchingUp),
            (Event::Sent, ROUND, State::CatchingUp),
            (Event::Visited(Need::Nothing), Action::Stop, State::Live),
        ] {
            assert_eq!(progress.next(event, false, now), action);
            assert_eq!(progress.state(), state);
        }
    }

    #[test]
    fn the_loop_goes_on_for_a_late_joiner_or_a_late_parking() {
        let now = Instant::now();
        let mut progress = Progress::default();
        progress.handle_join();
        assert_eq!(progress.next(Event::Visited(Need::Nothing), true, now), ROUND);
        assert!(!progress.handle_park());
        assert_eq!(progress.next(Event::Visited(Need::Nothing), false, now), ROUND);
        progress.handle_unpark();
        assert_eq!(progress.next(Event::Visited(Need::Nothing), false, now), Action::Stop);
    }

    #[test]
    fn a_connection_that_never_catches_up_is_parked() {
        let now = Instant::now();
        let mut progress = Progress::default();
        progress.handle_join();
        for _ in 1..PATIENT_ROUNDS {
            assert_eq!(progress.next(Event::Sent, false, now), ROUND);
        }
        assert!(matches!(
            progress.next(Event::Sent, false, now),
            Action::Visit(Visit { must_park: true, .. })
        ));
    }

    #[test]
    fn penalties_begin_with_the_second_overrun_double_and_are_forgotten() {
        let start = Instant::now();
        let mut progress = Progress::default();
        progress.handle_park();
        let mut rests_at = |overrun: Option<Duration>, at: Duration| {
            overrun
                .into_iter()
                .for_each(|time| progress.handle_overrun(start + time));
            progress.next(Event::Sent, false, start + at) == Action::Rest
        };
        let zero = Duration::ZERO;
        assert!(!rests_at(Some(zero), zero));
        assert!(rests_at(Some(zero), PENALTY / 2) && !rests_at(None, PENALTY));
        assert!(rests_at(Some(zero), PENALTY) && !rests_at(None, 2 * PENALTY));
        assert!(!rests_at(Some(2 * FORGIVEN_AFTER), 2 * FORGIVEN_AFTER));
    }

    #[test]
    fn nothing_restarts_a_closed_connection() {
        let mut progress = Progress::default();
        progress.handle_join();
        assert_eq!(progress.next(Event::Closed, true, Instant::now()), Action::Stop);
        assert!(!progress.handle_join() && !progress.handle_park());
        assert_eq!(progress.state(), State::Closed);
    }
}
