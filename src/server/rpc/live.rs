//! What a connection asks of the router: subscribe, kill, explain, wait and acknowledge.

use std::sync::Arc;

use uuid::Uuid;

use super::client::{CATCH_UP_TIMEOUT, Client};
use super::context::Context;
use super::params::invalid_params;
use crate::error::{Cause, Error, Result, bail};
use crate::execute::{Effect, Request, cursors};
use crate::follow::Lsn;
use crate::protocol::Method;
use crate::query::syntax::{Live, Role};
use crate::router::{Cursor, Pending, Reason, Subscriber};
use crate::store::Versionstamp;
use crate::value::{Object, Value};
use crate::{clock, object};

pub fn request(live: Arc<Live>, vars: Object, since: Value, context: &Context) -> Box<Request> {
    Box::new(Request {
        id: Uuid::new_v4(),
        live,
        vars,
        since,
        caller: context.session.caller.clone(),
    })
}

impl Client {
    /// `{id, versionstamp}`, and for SQL `columns`.
    pub(super) async fn subscribe(
        &self,
        live: Arc<Live>,
        vars: Object,
        since: Value,
        context: &mut Context<'_>,
    ) -> Result<Object> {
        let effect = Effect::Subscribe(request(live, vars, since, context));
        let mut at = None;
        let id = self.apply_effect(effect, &mut at, context).await?;
        let mut reply = object! { "id" => id, "versionstamp" => at };
        if let Some(columns) = context
            .subscriptions
            .last_mut()
            .and_then(|pending| pending.columns.take())
        {
            reply.insert("columns", columns);
        }
        Ok(reply)
    }

    /// `at` is where the statement position in the order. A subscription moves it, if events are kept only from later.
    pub(super) async fn apply_effect(
        &self,
        effect: Effect,
        at: &mut Option<Versionstamp>,
        context: &mut Context<'_>,
    ) -> Result<Value> {
        let router = &self.server.router;
        let store = &self.server.executor.store;
        let position = at.take().unwrap_or_else(|| store.durable().versionstamp());
        match effect {
            Effect::Subscribe(request) => {
                let subscriber = self.socket()?;
                self.catch_up_with(&request.since).await?;
                let start = position.max(store.capture()?);
                store.wait_durable(start).await?;
                let mut pending = router.prepare(&request, start, subscriber, context.id)?;
                if let Err(error) = self.claim_cursor(&request, &mut pending).await {
                    router.end(&pending.subscription, None);
                    return Err(error);
                }
                pending.named = context.named.clone();
                context.subscriptions.push(pending);
                *at = Some(start);
                Ok(request.id.into())
            }
            Effect::Kill(id) => self.kill(id, position, context).await.map(|()| Value::None),
            Effect::Explain(request) => router.explain(&request, position),
            Effect::DescribeSubscriptions => {
                router
                    .describe(&context.session.caller.identity, || self.server.roster.all())
                    .await
            }
        }
    }

    /// A cursor from another sidecar or node may be a little ahead of this one.
    async fn catch_up_with(&self, since: &Value) -> Result<()> {
        let cursor = since.as_text().or(since.field("cursor").as_text());
        let store = &self.server.executor.store;
        let Some(Ok(cursor)) = cursor.map(Cursor::parse) else {
            return Ok(());
        };
        let is_ahead = || cursor.epoch == store.epoch() && cursor.versionstamp > store.durable().versionstamp();
        // Only the log can tell whether it is from a history that was rewound.
        if self.server.cluster.is_some()
            && is_ahead()
            && tokio::time::timeout(CATCH_UP_TIMEOUT, self.server.executor.catch_up())
                .await
                .is_err()
            && is_ahead()
        {
            return Err(Error::new(
                Cause::Unavailable,
                "This node has not yet reached that cursor. Try again",
            ));
        }
        if let Some(follower) = &self.server.follower
            && cursor.sequence > store.durable().header().sequence
        {
            let reached = async {
                let versionstamp = follower.reached(Some(Lsn(cursor.sequence))).await;
                store.wait_durable(versionstamp).await
            };
            _ = tokio::time::timeout(CATCH_UP_TIMEOUT, reached).await;
        }
        Ok(())
    }

    async fn claim_cursor(&self, request: &Request, pending: &mut Pending) -> Result<()> {
        let server = &self.server;
        let query = pending.subscription.query();
        let Some(name) = query.cursor() else { return Ok(()) };
        let (digest, now) = server.router.cursor_terms(pending)?;
        let text = query.live.to_string();
        let mut claim = |transaction: &_| {
            let position = cursors::claim(
                transaction,
                &query.caller.place,
                name,
                (&text, &digest),
                request.id,
                &now,
            )?;
            // Checked in the transaction, so that a claim that fails does not end the present consumer.
            server.router.rewind(pending, &position)
        };
        match server.executor.transact(&mut claim).await {
            // A position that another node has just acknowledged may not have been readable here. Now it is.
            Err(error) if *error.cause() == Cause::Truncated => server.executor.transact(claim).await.map(drop),
            claimed => claimed.map(drop),
        }
    }

    async fn kill(&self, id: Uuid, at: Versionstamp, context: &mut Context<'_>) -> Result<()> {
        let router = &self.server.router;
        let killer = &context.session.caller.identity;
        let may_kill = |subscription: &Arc<crate::router::Subscription>| {
            let owner = &subscription.query().caller;
            let is_own_socket = self
                .subscriber
                .as_ref()
                .is_some_and(|own| own.id == subscription.subscriber.id);
            // Anonymous users cannot be told apart, so each has only its own connection's.
            (owner.identity.actor.is_same_user(&killer.actor) && (is_own_socket || !killer.actor.is_anonymous()))
                || killer.has_role(Role::Owner, &owner.place)
        };
        // Another's id gets the same answer as an unknown one.
        let unknown = || {
            Error::invalid(format_args!(
                "Cannot execute KILL statement using id: u'{id}'. There is no such live query"
            ))
        };
        let subscription = router.find(id).filter(may_kill).ok_or_else(unknown)?;
        // What was committed before the KILL still arrives before `KILLED`.
        router.reached(at).await;
        let is_unannounced = context
            .subscriptions
            .iter()
            .any(|pending| pending.subscription.id == id);
        // The client does not yet have the id of a subscription that this same request started, so it gets no `KILLED`.
        let ending = if is_unannounced {
            None
        } else {
            Some((Reason::Killed, "The live query was killed"))
        };
        if router.end(&subscription, ending) {
            Ok(())
        } else {
            Err(unknown())
        }
    }

    /// Starts subscriptions whose reply is in the outbox, unless their session changed while they were checked.
    pub fn activate(&self, subscriptions: Vec<Pending>) {
        let router = &self.server.router;
        for mut pending in subscriptions {
            let subscription = pending.subscription.clone();
            if let Some(named) = pending.named.take() {
                // A reload that came before this did not know of it.
                _ = subscription.named.set(named);
                self.server.end_if_outdated(&subscription);
                if subscription.has_ended() {
                    continue;
                }
            }
            let subscribed_as = subscription.query().caller.identity.clone();
            // Held to the end, so that the session cannot change before the subscription is active.
            let mut state = self.state.lock();
            let is_closed = state.closed_at.is_some();
            let identity = match state.session(subscription.session) {
                Ok(session) if !is_closed && session.caller.identity.actor.is_same_user(&subscribed_as.actor) => {
                    &session.caller.identity
                }
                _ => {
                    router.end(&subscription, None);
                    continue;
                }
            };
            if identity.expires.is_some_and(|expires| expires <= clock::now()) {
                router.end(
                    &subscription,
                    Some((Reason::Expired, "The session's token has expired")),
                );
                continue;
            }
            if !Arc::ptr_eq(identity, &subscribed_as) {
                subscription.set_identity(identity);
            }
            router.activate(pending);
        }
    }

    pub fn heartbeat(self: &Arc<Self>) {
        if self.has_record_sessions() {
            let client = self.clone();
            self.server.pool.spawn(async move { client.send_heartbeat() }).detach();
        } else {
            self.send_heartbeat();
        }
    }

    fn send_heartbeat(&self) {
        // A checkpoint tells how many commits there have been, which is not for everyone to know.
        if let Some(subscriber) = &self.subscriber
            && subscriber.is_greeted()
            && !self.has_no_valid_session()
        {
            self.server.router.heartbeat(subscriber);
        }
    }

    /// The WebSocket, for a method that needs `hello` first.
    fn greeted(&self, method: Method) -> Result<&Arc<Subscriber>> {
        self.socket()
            .ok()
            .filter(|subscriber| subscriber.is_greeted())
            .ok_or_else(|| {
                Error::invalid(format_args!(
                    "`{method}` needs a WebSocket on which `hello` has been called with [1]"
                ))
            })
    }

    /// Sends a checkpoint at or past a position, and returns after it.
    pub(super) async fn wait(&self, position: Value, context: &Context<'_>) -> Result<()> {
        let subscriber = self.greeted(Method::Wait)?;
        let store = &self.server.executor.store;
        self.check_authorized(&context.session.caller)?;
        let waited = async {
            let versionstamp = match (&position, &self.server.follower) {
                (Value::None | Value::Null, None) => self.server.executor.catch_up().await?,
                (Value::None | Value::Null, Some(follower)) => {
                    follower.reached(None).await.max(store.durable().versionstamp())
                }
                (Value::String(lsn), Some(follower)) => follower.reached(Some(lsn.parse()?)).await,
                (Value::String(_), None) => {
                    bail!("This server follows no PostgreSQL, so `wait` takes a versionstamp and not an LSN")
                }
                (number, _) => number
                    .as_int()
                    .and_then(|number| number.try_into().ok())
                    .ok_or_else(|| invalid_params("[versionstamp?]"))?,
            };
            store.wait_durable(versionstamp).await?;
            self.server.router.checkpoint(subscriber, versionstamp).await;
            Ok(())
        };
        let time_limit = self.server.config.limits.query_timeout;
        let goal = if position.is_nullish() {
            "The latest commit".into()
        } else {
            format!("The position {position}")
        };
        let late = |_| {
            Error::new(
                Cause::TimedOut(time_limit),
                format_args!("{goal} was not reached within `limits.query_timeout`"),
            )
        };
        tokio::time::timeout(time_limit, waited).await.map_err(late)?
    }

    /// Moves a named cursor, durably.
    pub(super) async fn acknowledge(&self, id: Uuid, cursor: &str, context: &Context<'_>) -> Result<()> {
        let subscriber = self.greeted(Method::Ack)?;
        let executor = &self.server.executor;
        self.check_authorized(&context.session.caller)?;
        let subscription =
            self.server.router.find(id).filter(|subscription| {
                subscription.subscriber.id == subscriber.id && subscription.session == context.id
            });
        let query = subscription.map(|subscription| subscription.query());
        let name = query.as_ref().and_then(|query| query.cursor().cloned());
        let (Some(query), Some(name)) = (query, name) else {
            bail!(
                "`ack` takes the id of this session's LIVE CHANGES … CURSOR subscription. This one has ended, or has no named cursor"
            );
        };
        let at = self.server.router.locate(&cursor.into())?.versionstamp();
        let is_past = |kept: &str| {
            Cursor::parse(kept).is_ok_and(|kept| kept.epoch == executor.store.epoch() && kept.versionstamp >= at)
        };
        executor
            .transact(|transaction| cursors::acknowledge(transaction, &query.caller.place, &name, id, cursor, is_past))
            .await
            .map(drop)
    }
}
