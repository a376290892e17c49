//! Opens a subscription in two steps, so that the reply with its id goes out before any frame of it.

use std::sync::Arc;

use jiff::Timestamp;
use uuid::Uuid;

use super::account::{Charge, retryable_if_crowded};
use super::bind::check;
use super::cursor::Cursor;
use super::explain::explain;
use super::growth::earlier_request;
use super::handle::Router;
use super::inbox::Command;
use super::prepared::Prepared;
use super::query::Query;
use super::reason::{Reset, ResetReason, START_AFRESH};
use super::slice::Moment;
use super::snapshot::Snapshot;
use super::subscriber::{Joiner, Start, Subscriber, Subscription};
use super::watchers::{Watcher, Work, check_filter};
use crate::budget::Budget;
use crate::catalog::{Actor, IdentityParts};
use crate::clock;
use crate::error::{Cause, Error, Result, bail};
use crate::execute::{Clock, Request, Runner, revocation};
use crate::named::NamedQuery;
use crate::query::syntax::Live;
use crate::store::{Versionstamp, View};
use crate::value::Value;

/// A subscription that has been checked and counted, but has sent nothing.
pub struct Pending {
    pub subscription: Arc<Subscription>,
    /// Those of a query in SQL.
    pub columns: Option<Value>,
    /// Set by the server, if it is a named query.
    pub named: Option<Arc<NamedQuery>>,
    at: Versionstamp,
    opening: Opening,
}

enum Opening {
    /// A plain query or a commit feed, and the commit that it starts after.
    Watcher(Box<Watcher>, View),
    /// A SYNC result, and what its client has of it.
    Result(Start),
}

impl Router {
    pub(super) fn query(&self, request: &Request, view: &View) -> Result<Arc<Query>> {
        let settings = &self.services.settings;
        let budget = settings.budget_of(&request.caller);
        let runner = Runner::watching(view, &request.caller, settings, &budget, Clock::Real);
        if let Live::Changes(changes) = &*request.live {
            for name in &changes.tables {
                runner.table(name)?;
            }
        }
        Query::new(request, &runner, view.definitions()).map(Arc::new)
    }

    /// Fails if a SYNC query cannot be kept.
    pub(super) fn checked(&self, query: Arc<Query>, at: &Moment, budget: &Budget) -> Result<Prepared> {
        let prepared = Prepared::new(query, at.view.definitions(), &self.services)?;
        if let Some(call) = prepared.call.select() {
            // A result that has to wait for a copy is opened all the same, and says so.
            check(call, &prepared.viewer, at, &self.services, budget)
                .or_else(|error| if error.is_held() { Ok(()) } else { Err(error) })?;
        }
        Ok(prepared)
    }

    pub fn explain(&self, request: &Request, at: Versionstamp) -> Result<Value> {
        let now = Moment {
            view: self.services.store.view_at(at)?,
            time: clock::now(),
        };
        explain(self.query(request, &now.view)?, &now, &self.services)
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
                "SYNC, live SQL and LIVE CHANGES send frames that the official SurrealDB SDKs drop. Call the RPC method `hello` with [1] first, as the lqrouter client does"
            );
        }
        let services = &*self.services;
        let view = services.store.view_at(at)?;
        // The tail ends subscriptions at a revocation's commit, which this one would never see.
        if revocation::is_revoked(&request.caller.identity, &view)? {
            return Err(revocation::revoked());
        }
        let query = self.query(request, &view)?;
        let identity = &request.caller.identity;
        let account = if identity.is_system() {
            subscriber.system_account.clone()
        } else {
            self.accounts.of(&identity.actor, &subscriber.account)
        };
        account.admit(services)?;
        let retryable = |error| retryable_if_crowded(error, services);
        // Each subscription keeps its own query, also where the result is shared or has yet to be loaded.
        let mut charge = Charge::new(&[account], services);
        charge.set(query.weight(), &services.options).map_err(retryable)?;
        let user = match &request.caller.identity.actor {
            Actor::Record { place, id } => Some(revocation::stored_id(view.definitions(), place, id)),
            _ => None,
        };
        let subscription = Arc::new(Subscription::new(
            request.id,
            session,
            subscriber.clone(),
            user,
            query.clone(),
            charge,
        ));

        let budget = services.settings.budget_of(&request.caller);
        let mut columns = None;
        let opening = if query.is_sync() {
            let time = clock::now();
            let now = Moment { view, time };
            let prepared = self.checked(query.clone(), &now, &budget)?;
            columns = prepared.call.shape().map(|shape| shape.describe());
            Opening::Result(self.resumption(request, prepared.into(), &now.view, subscriber)?)
        } else if query.is_held(view.definitions()) {
            return Err(Error::held());
        } else {
            let watcher = Watcher::new(&subscription, &view, services, &budget).map_err(retryable)?;
            check_filter(Work::new(&query, services, &budget), &view)?;
            Opening::Watcher(watcher, view)
        };
        let mut pending = Pending {
            subscription,
            columns,
            named: None,
            at,
            opening,
        };
        if matches!(*request.live, Live::Changes(_)) && !request.since.is_nullish() {
            self.rewind(&mut pending, &request.since)?;
        }
        self.tasks.subscriptions.insert(&pending.subscription)?;
        Ok(pending)
    }

    /// The query whose result the client says that it holds: `wanted`, or one with other values.
    fn held_query(&self, request: &Request, wanted: &Arc<Prepared>, view: &View) -> Result<Arc<Prepared>> {
        let Some(earlier) = earlier_request(request, self.services.settings.limits)? else {
            return Ok(wanted.clone());
        };
        let query = self.query(&earlier, view)?;
        if query.table != wanted.query.table {
            bail!("The earlier values name another table");
        }
        Prepared::new(query, view.definitions(), &self.services).map(Arc::new)
    }

    /// What a client has that gives `SINCE`.
    fn resumption(
        &self,
        request: &Request,
        wanted: Arc<Prepared>,
        view: &View,
        subscriber: &Subscriber,
    ) -> Result<Start> {
        let since = &request.since;
        if since.is_nullish() {
            return Ok(Start::Afresh(wanted, None));
        }
        let afresh = |reason, message: String| Ok(Start::Afresh(wanted.clone(), Some(Reset { reason, message })));
        let prepared = match self.held_query(request, &wanted, view) {
            Ok(prepared) => prepared,
            Err(error) => return afresh(ResetReason::Changed, error.to_string()),
        };
        if since.field("handle").as_text() != Some(&format!("{:032x}", prepared.handle)) {
            let message = "The handle is not that of this query, its parameters, this identity and today's definitions";
            return afresh(ResetReason::Changed, message.into());
        }
        if prepared.call.shape().is_some()
            && let Ok(cursor) = Cursor::parse(since.field("cursor").as_text().unwrap_or_default())
            && subscriber.has_mispaired(prepared.handle, &cursor)
        {
            let message = "The cursor is from a checkpoint that did not speak for this result. Keep the last one that came after its READY, on the same connection";
            return afresh(ResetReason::Changed, message.into());
        }
        let at = match self.locate_for(&prepared.query, since.field("cursor")) {
            Ok(at) => at,
            Err(error) if *error.cause() == Cause::Truncated => {
                return afresh(ResetReason::Truncated, error.to_string());
            }
            Err(error) => return Err(error),
        };
        // The handle does not cover every definition, so the earlier result is planned from its own.
        if prepared.is_for(&prepared.query, at.view.definitions()) {
            return Ok(Start::Holding(Snapshot {
                prepared,
                at,
                version: None,
                rows: None,
            }));
        }
        match Prepared::new(prepared.query.clone(), at.view.definitions(), &self.services) {
            // No client had this handle at that cursor, and the policies of then may have shown more.
            Ok(earlier) if earlier.call.shape().is_some() && earlier.handle != prepared.handle => afresh(
                ResetReason::Changed,
                "The definitions have changed since that cursor".into(),
            ),
            Ok(earlier) => Ok(Start::Holding(Snapshot {
                prepared: earlier.into(),
                at,
                version: None,
                rows: None,
            })),
            Err(error) => afresh(ResetReason::Failed, error.to_string()),
        }
    }

    pub fn locate(&self, cursor: &Value) -> Result<Moment> {
        Cursor::parse(cursor.as_text().unwrap_or_default())?.locate(&self.services.store)
    }

    /// Also takes another sidecar's cursor, if the query can read nothing that is local to a sidecar.
    fn locate_for(&self, query: &Query, cursor: &Value) -> Result<Moment> {
        let store = &self.services.store;
        let mut cursor = Cursor::parse(cursor.as_text().unwrap_or_default())?;
        if cursor.lineage != 0
            && cursor.epoch != store.epoch()
            && query.reads_only_mirrors(store.durable().definitions())
        {
            cursor = cursor.translated(store)?;
            // A feed's time is that of its commit, which each sidecar makes in its own time.
            if !query.is_sync() {
                cursor.time = cursor.commit_time;
            }
        }
        cursor.locate(store)
    }

    /// Makes a commit feed start after `cursor`.
    pub fn rewind(&self, pending: &mut Pending, cursor: &Value) -> Result<()> {
        let advised = |error: Error| Error::new(error.cause().clone(), format_args!("{error}. {START_AFRESH}"));
        let at = self
            .locate_for(&pending.subscription.query(), cursor)
            .map_err(advised)?;
        let watcher = Watcher::new(
            &pending.subscription,
            &at.view,
            &self.services,
            &self.services.settings.budget(),
        )?;
        pending.opening = Opening::Watcher(watcher, at.view);
        Ok(())
    }

    /// What binds a named cursor to its query, and the cursor of a pending feed's start.
    pub fn cursor_terms(&self, pending: &Pending) -> Result<(String, String)> {
        let store = &self.services.store;
        let mut query = Query::clone(&pending.subscription.query());
        query.caller.identity = Arc::default();
        let start = Moment {
            view: store.view_at(pending.at)?,
            time: clock::now(),
        };
        Ok((
            format!("{:032x}", query.key(&IdentityParts::default())),
            Cursor::at(&start, store).to_string(),
        ))
    }

    /// Lets its frames flow. The reply must be in the outbox.
    pub fn activate(
        &self,
        Pending {
            subscription,
            at,
            opening,
            ..
        }: Pending,
    ) {
        match opening {
            Opening::Watcher(watcher, view) => {
                self.tasks
                    .inbox
                    .send_at(view.versionstamp(), Timestamp::MIN, Command::Join(watcher, view));
            }
            Opening::Result(start) => {
                let subscriber = subscription.subscriber.clone();
                let mut joiner = Joiner::left_behind(subscription, start);
                joiner.least = joiner.least.max(at);
                joiner.least_time = clock::now();
                self.tasks.join(&subscriber, vec![joiner]);
            }
        }
    }
}
