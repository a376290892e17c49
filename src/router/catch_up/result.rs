//! One SYNC subscription on its way to the tail. Each visit sets its next step, and the jobs carry that out:
//!
//! ```text
//!                 ┌─ Load, or Wait for another's load ─▶ Visit
//!  Visit ─ tail ──┼─ FromOwnGraph ──┐
//!                 └─ FromMainGraph ─┴─▶ Send ─▶ Sent ─▶ the tail attaches it, or starts a new round
//! ```

use std::sync::Arc;

use super::earlier::EarlierResults;
use super::shared_load::SharedLoad;
use super::transfer::Transfer;
use crate::budget::Budget;
use crate::error::Result;
use crate::protocol::Notice;
use crate::router::graph::{Graph, Member};
use crate::router::pace::{Pace, Verdict};
use crate::router::reason::{Reason, Reset, ResetReason};
use crate::router::services::Services;
use crate::router::snapshot::Snapshot;
use crate::router::subscriber::{Joiner, Start, Subscription};
use crate::router::subscriptions::Subscriptions;
use crate::router::watchers::Backpressure;
use crate::store::Versionstamp;

/// A SYNC subscription that is behind.
pub struct BehindResult {
    pub member: Member,
    /// What its client has.
    pub held: Option<Snapshot>,
    /// What its client must be told before any row.
    pub reset: Option<Reset>,
    pub next: NextStep,
    /// How often it has waited for another connection's load.
    pub waits: u8,
}

/// What the last visit decided for a result.
pub enum NextStep {
    /// Nothing until the next visit.
    Visit,
    Load(Arc<SharedLoad>),
    /// Another connection is loading it.
    Wait(Arc<SharedLoad>),
    /// As of this commit, it reads a table that is being copied.
    Held(Versionstamp),
    /// Its node is in the main graph. The same visit goes on to make its transfer.
    FromMainGraph,
    /// Its node is in the connection's own graph.
    FromOwnGraph,
    Send(Box<Transfer>),
    /// Its client holds it as of the round's target.
    Sent,
}

impl BehindResult {
    /// Whether it is to be loaded, and its client has yet to be sent it on this connection. One that was held is not new.
    pub fn is_new_load(&self) -> bool {
        matches!(self.next, NextStep::Load(_))
            && !self.member.subscription.is_ready()
            && !self.member.subscription.is_held()
    }

    /// For taking it up again later.
    pub fn into_joiner(self) -> Joiner {
        let start = match self.held {
            Some(held) => Start::Holding(held),
            None => Start::Afresh(self.member.prepared, self.reset),
        };
        Joiner::left_behind(self.member.subscription, start)
    }

    /// Sends `RESET` if the client is due one.
    pub fn send_reset(&mut self, services: &Services) {
        if let Some(reset) = self.reset.take() {
            let subscription = &self.member.subscription;
            services.stats.resets.inc();
            subscription
                .subscriber
                .send([(Some(&**subscription), &subscription.reset(reset))]);
        }
    }

    /// The transfer from what its client holds to its result in this graph.
    pub fn transfer_to(&mut self, graph: &mut Graph, services: &Services) -> Option<Box<Transfer>> {
        // A client knows the places of its rows only if they are ordered, and a view's new definition can change that.
        let is_ordered = self.member.prepared.call.is_ordered();
        if let Some(held) = &self.held
            && held.prepared.call.is_ordered() != is_ordered
        {
            self.held = None;
            self.reset = Some(Reset {
                reason: ResetReason::Changed,
                message: "The result has gained or lost its order".into(),
            });
        }
        let (target, changed) = graph.snapshot(&self.member, self.held.as_ref(), services)?;
        Some(Transfer::new(self.held.clone(), target, changed).into())
    }

    pub(super) fn send(
        &mut self,
        own_graph: Option<&mut Graph>,
        earlier: &EarlierResults,
        subscriptions: &Subscriptions,
        services: &Services,
        send: &mut dyn FnMut(&Subscription, Notice) -> Backpressure,
    ) -> Backpressure {
        if matches!(self.next, NextStep::FromOwnGraph) {
            self.next = own_graph
                .and_then(|graph| self.transfer_to(graph, services))
                .map_or(NextStep::Visit, NextStep::Send);
        }
        if !matches!(self.next, NextStep::Send(_)) || self.member.subscription.has_ended() {
            return Backpressure::Continue;
        }
        self.send_reset(services);
        let NextStep::Send(mut transfer) = std::mem::replace(&mut self.next, NextStep::Visit) else {
            return Backpressure::Continue;
        };
        let subscription = &self.member.subscription;
        let mut last_answer = Backpressure::Continue;
        let mut send_frame = |frame| {
            last_answer = send(subscription, frame);
            last_answer
        };
        match attempt(subscription, services, |budget| {
            transfer.run(earlier, services, budget, &mut send_frame)
        }) {
            Ok(Backpressure::Pause) => {
                self.next = NextStep::Send(transfer);
                return Backpressure::Pause;
            }
            Ok(Backpressure::Continue) => {
                self.held = Some(transfer.into_target());
                self.next = NextStep::Sent;
            }
            // Whatever kept the earlier result from being read, the present one may still be.
            Err((reason, message)) if self.held.is_some() && !matches!(reason, Reason::TooCostly | Reason::Busy) => {
                let reason = if reason == Reason::Lagged {
                    ResetReason::Truncated
                } else {
                    ResetReason::Failed
                };
                self.held = None;
                self.reset = Some(Reset { reason, message });
                self.send_reset(services);
            }
            Err((reason, message)) => _ = subscriptions.end(subscription, Some((reason, &message))),
        }
        last_answer
    }
}

/// Runs work for one subscription off the tail, where any failure is a reason to end it.
pub(super) fn attempt<T>(
    subscription: &Subscription,
    services: &Services,
    work: impl FnOnce(&Budget) -> Result<T>,
) -> Result<T, (Reason, String)> {
    match Pace::Own
        .attempt(
            std::slice::from_ref(&subscription.account),
            Some(subscription.ended.clone()),
            services,
            work,
        )
        .result
    {
        Ok(done) => Ok(done),
        Err(Verdict::End(reason, message)) => Err((reason, message)),
        Err(other) => Err((Reason::Failed, format!("The query could not be evaluated ({other:?})"))),
    }
}
