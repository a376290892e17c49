//! Opens a subscription in two steps, so that the reply with its id goes out before any frame of it.

use std::sync::Arc;

use uuid::Uuid;

use super::account::Charge;
use super::flow::plain::Plain;
use super::flow::sync::Held;
use super::flow::{Flow, Kind, Work};
use super::inbox::Command;
use super::lane::{Joiner, Start};
use super::query::Query;
use super::{Cursor, Moment, Router, Subscriber, Subscription};
use crate::catalog::Basis;
use crate::clock;
use crate::error::{Cause, Error, Result, bail};
use crate::execute::{Clock, Request, Runner, revocation};
use crate::query::syntax::Live;
use crate::store::{Versionstamp, View};
use crate::value::Value;

/// What to do about a commit feed's cursor that cannot be resumed from.
pub const START_AFRESH: &str = "Subscribe with no cursor (REMOVE CURSOR a named one), then read the tables afresh";

/// A subscription that has been checked and counted, but has sent nothing.
pub struct Pending {
    pub subscription: Arc<Subscription>,
    at: Versionstamp,
    opening: Opening,
}

enum Opening {
    /// A plain query or a commit feed, and where it stands.
    Flow(Box<Flow>, View),
    /// A SYNC result, which its lane will load.
    Load(Start),
}

impl Router {
    pub(super) fn query(&self, request: &Request, view: &View) -> Result<Arc<Query>> {
        let budget = self.settings.budget();
        let runner = Runner::watching(view, &request.caller, &self.settings, &budget, Clock::Real);
        if let Live::Changes(changes) = &*request.live {
            changes.tables.iter().try_for_each(|name| runner.table(name).map(drop))?;
        }
        Query::new(request, &runner, view.definitions()).map(Arc::new)
    }

    fn member(
        &self,
        request: &Request,
        query: Arc<Query>,
        subscriber: &Arc<Subscriber>,
        session: Option<Uuid>,
    ) -> Result<Arc<Subscription>> {
        let account = self.accounts.of(&request.caller.identity.actor, &subscriber.account);
        // Each member keeps its own query, also where the flow is shared or has yet to be loaded.
        let mut charge = Charge::new(account.clone(), self);
        charge.set(query.weight(), self)?;
        Ok(Arc::new(Subscription::new(request.id, session, subscriber.clone(), account, query, charge)))
    }

    /// Checks a request that stands at a durable commit. It reads the store, so it belongs on the pool.
    pub fn prepare(
        &self,
        request: &Request,
        at: Versionstamp,
        subscriber: &Arc<Subscriber>,
        session: Option<Uuid>,
    ) -> Result<Pending> {
        if !matches!(*request.live, Live::Plain(_)) && !subscriber.is_greeted() {
            bail!(
                "SYNC and LIVE CHANGES send frames that the official SurrealDB SDKs drop. Call the RPC method `hello` with [1] first, as the lqrouter client does"
            );
        }
        let view = self.store.view_at(at)?;
        // The tail ends subscriptions at a revocation's commit, which this one would never see.
        if revocation::is_revoked(&request.caller.identity, &view)? {
            return Err(revocation::revoked());
        }
        let query = self.query(request, &view)?;
        let (subscription, budget) =
            (self.member(request, query.clone(), subscriber, session)?, self.settings.budget());
        let now = Moment { view, time: clock::now() };
        let flow = Box::new(Flow::new(&subscription, &now, self, &budget)?);
        let opening = match &flow.kind {
            Kind::Plain(_) => {
                Plain::check(Work { router: self, query: &query, budget: &budget }, &now.view)?;
                Opening::Flow(flow, now.view)
            }
            Kind::Feed(_) => Opening::Flow(flow, now.view),
            Kind::Sync(kept) => Opening::Load(self.resumption(&request.since, kept.handle, &query)?),
        };
        let mut pending = Pending { subscription, at, opening };
        if matches!(*request.live, Live::Changes(_)) && !request.since.is_nullish() {
            self.rewind(&mut pending, &request.since)?;
        }
        self.register(&pending.subscription).map(|()| pending)
    }

    fn register(&self, subscription: &Arc<Subscription>) -> Result<()> {
        let (mut own, most) = (subscription.subscriber.subscriptions.lock(), self.options.subscriptions_per_connection);
        if own.len() >= most {
            return Err(Error::limit(
                format_args!("This connection already has {most} subscriptions. KILL some"),
                "limits.subscriptions_per_connection",
            ));
        }
        own.insert(subscription.id, subscription.clone());
        self.subscriptions.lock().insert(subscription.id, subscription.clone());
        self.by_user.insert(subscription);
        self.stats.subscriptions.inc();
        Ok(())
    }

    fn resumption(&self, since: &Value, handle: u128, query: &Arc<Query>) -> Result<Start> {
        if since.is_nullish() {
            return Ok(Start::Afresh(None));
        }
        if since.field("handle").as_text() != Some(&format!("{handle:032x}")) {
            return Ok(Start::Afresh(Some((
                "CHANGED",
                "The handle is not that of this query, its parameters, this identity and today's definitions".into(),
            ))));
        }
        match self.locate_for(query, since.field("cursor")) {
            Ok(at) => Ok(Start::Holding(Held { query: query.clone(), at })),
            Err(error) if *error.cause() == Cause::Truncated => {
                Ok(Start::Afresh(Some(("TRUNCATED", error.to_string()))))
            }
            Err(error) => Err(error),
        }
    }

    pub fn locate(&self, cursor: &Value) -> Result<Moment> {
        Cursor::parse(cursor.as_text().unwrap_or_default())?.locate(&self.store)
    }

    /// Also takes another sidecar's cursor, if the query can read nothing that is local to a sidecar.
    fn locate_for(&self, query: &Query, cursor: &Value) -> Result<Moment> {
        let mut cursor = Cursor::parse(cursor.as_text().unwrap_or_default())?;
        if cursor.lineage != 0
            && cursor.epoch != self.store.epoch()
            && query.reads_only_mirrors(self.store.durable().definitions())
        {
            cursor = cursor.translated(&self.store)?;
            // A feed's time is that of its commit, which each sidecar makes in its own time.
            cursor.time = if query.is_sync() { cursor.time } else { cursor.commit_time };
        }
        cursor.locate(&self.store)
    }

    /// Makes a commit feed start after `cursor`.
    pub fn rewind(&self, pending: &mut Pending, cursor: &Value) -> Result<()> {
        let advised = |error: Error| Error::new(error.cause().clone(), format_args!("{error}. {START_AFRESH}"));
        let at = self.locate_for(&pending.subscription.query(), cursor).map_err(advised)?;
        let flow = Flow::new(&pending.subscription, &at, self, &self.settings.budget())?;
        pending.opening = Opening::Flow(flow.into(), at.view);
        Ok(())
    }

    /// What binds a named cursor to its query, and the cursor of a pending feed's start.
    pub fn cursor_terms(&self, pending: &Pending) -> Result<(String, String)> {
        let mut query = Query::clone(&pending.subscription.query());
        query.caller.identity = Arc::default();
        let start = Moment { view: self.store.view_at(pending.at)?, time: clock::now() };
        Ok((format!("{:032x}", query.key(&Basis::default())), Cursor::at(&start, &self.store).to_string()))
    }

    /// Lets its frames flow. The reply must be in the outbox.
    pub fn activate(self: &Arc<Self>, Pending { subscription, at, opening }: Pending) {
        match opening {
            Opening::Flow(flow, view) => self.inbox.send(view.versionstamp(), Command::Join(flow, view)),
            Opening::Load(start) => {
                let held = if let Start::Holding(held) = &start { held.at.versionstamp() } else { 0 };
                self.enqueue(
                    &subscription.subscriber.clone(),
                    vec![Joiner { subscription, least: at.max(held), start }],
                    None,
                );
            }
        }
    }
}
