//! Checks each method's params and calls what does its work.

use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use futures_util::FutureExt;
use uuid::Uuid;

use super::query::Context;
use super::reply::{Answer, EarlyReply, Reply};
use super::session::Session;
use super::{Client, Request, bug, crud};
use crate::catalog::Place;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::protocol::Format;
use crate::protocol::envelope;
use crate::query::Scope;
use crate::query::syntax::{Expr, Statement};
use crate::server::VERSION;
use crate::value::{Object, Text, Value};

/// The version of the frames that `hello` agrees on.
const PROTOCOL: i64 = 1;
/// A heavier reply is encoded only once there is room in the outbox.
const LARGE_REPLY: usize = 64 << 10;
/// No namespace or database can have a longer name.
const LONGEST_NAME: usize = 1024;

/// A request, with its session as it was when the request was read.
pub struct Admitted {
    request: Request,
    session: Result<Session>,
}

impl Admitted {
    /// Whether it is one of those that every client sends when it comes back after a restart.
    pub fn is_arrival(&self) -> bool {
        let Request { method, params, .. } = &self.request;
        let is_live = |text: &str| {
            text.trim_start()
                .get(..4)
                .is_some_and(|word| word.eq_ignore_ascii_case("live"))
        };
        match method.as_str() {
            "query" => params.first().and_then(Value::as_text).is_some_and(is_live),
            method => matches!(method, "version" | "hello" | "use" | "signin" | "authenticate" | "live"),
        }
    }

    /// Whether later requests must wait for this one, since they may rely on it.
    pub fn is_in_order(&self) -> bool {
        let method = self.request.method.as_str();
        self.request.transaction.is_some()
            || matches!(
                method,
                "use"
                    | "signin"
                    | "signup"
                    | "authenticate"
                    | "invalidate"
                    | "reset"
                    | "let"
                    | "set"
                    | "unset"
                    | "attach"
                    | "detach"
                    | "hello"
            )
    }
}

pub(super) fn invalid_params(usage: &str) -> Error {
    Error::new(Cause::InvalidParams, format_args!("Invalid params: expected {usage}"))
}

/// Between `least` and `N` params, filled up with NONE.
pub(super) fn take<const N: usize>(mut params: Vec<Value>, least: usize, usage: &str) -> Result<[Value; N]> {
    if params.len() < least || params.len() > N {
        return Err(invalid_params(usage));
    }
    params.resize(N, Value::None);
    params.try_into().map_err(|_| invalid_params(usage))
}

fn text<'a>(param: &'a Value, usage: &str) -> Result<&'a str> {
    param.as_text().ok_or_else(|| invalid_params(usage))
}

fn object(param: Value, usage: &str) -> Result<Object> {
    match param {
        Value::Object(object) => Ok(object),
        Value::None | Value::Null => Ok(Object::default()),
        _ => Err(invalid_params(usage)),
    }
}

fn uuid(param: &Value, usage: &str) -> Result<Uuid> {
    param.as_uuid().ok_or_else(|| invalid_params(usage))
}

impl Client {
    pub fn admit(&self, request: Request) -> Admitted {
        self.server.metrics.requests.inc();
        let mut state = self.state.lock();
        let mut session = state.session(request.session).cloned();
        if let Ok(session) = &mut session {
            session.caller.use_only_selects = state.use_only_selects;
        }
        Admitted { session, request }
    }

    /// It blocks, so it belongs on the pool. A panic fails this request alone.
    pub async fn answer(&self, Admitted { mut request, session }: Admitted, format: Format) -> Answer {
        let (id, session_id, mut subscriptions) = (request.id.take(), request.session, Vec::new());
        let (mut turn, mut unsynced) = (self.turn(session.as_ref().ok()), None);
        let result = match session {
            _ if request.method == "attach" => self
                .socket()
                .and(session_id.ok_or_else(|| invalid_params("a `session` field")))
                .and_then(|id| self.attach(id))
                .map(|()| Value::None),
            Ok(session) => {
                let context = Context {
                    session,
                    id: session_id,
                    transaction: request.transaction,
                    subscriptions: &mut subscriptions,
                    turn: &mut turn,
                    unsynced: Some(&mut unsynced),
                };
                AssertUnwindSafe(self.call(&request.method, request.params, context))
                    .catch_unwind()
                    .await
                    .unwrap_or_else(|_| Err(bug()))
            }
            Err(error) => Err(error),
        };
        if result
            .as_ref()
            .map_or_else(|error| error.message().len(), Value::weight)
            > LARGE_REPLY
        {
            turn.take().await;
        }
        let tags_regex = format == Format::Cbor && self.state.lock().tags_regex;
        let frame = turn
            .results
            .exchange(envelope::reply(id.clone(), session_id, result, format, tags_regex));
        let Some(unsynced) = unsynced else {
            return Answer::Now(Reply {
                frame,
                subscriptions,
                _turn: turn,
            });
        };
        let is_query = request.method == "query";
        Answer::Early(EarlyReply {
            frame,
            unsynced,
            id,
            session: session_id,
            format,
            is_query,
        })
    }

    /// `POST /sql`
    pub async fn sql(&self, text: &str, vars: Object, format: Format) -> Result<Bytes> {
        self.server.metrics.requests.inc();
        let session = self.change(None, |session| session.clone())?;
        let (turn, subscriptions) = (&mut self.turn(Some(&session)), &mut Vec::new());
        let context = Context {
            session,
            id: None,
            transaction: None,
            subscriptions,
            turn,
            unsynced: None,
        };
        let results = self.query(text, vars, context).await?;
        let mut body = Vec::new();
        format.write(&results, &mut body);
        Ok(Bytes::from_owner(turn.results.exchange(body)))
    }

    async fn call(&self, method: &str, params: Vec<Value>, context: Context<'_>) -> Result<Value> {
        if method == "query" {
            const USAGE: &str = "[text, variables?]";
            let [query, vars] = take(params, 1, USAGE)?;
            return self.query(text(&query, USAGE)?, object(vars, USAGE)?, context).await;
        }
        // The others are rare, and their futures are large.
        Box::pin(self.call_other(method, params, context)).await
    }

    async fn call_other(&self, method: &str, params: Vec<Value>, context: Context<'_>) -> Result<Value> {
        let (session, none) = (context.id, |()| Value::None);
        match method {
            "ping" => Ok(Value::None),
            "version" => Ok(VERSION.into()),
            "hello" => self.hello(&params),
            "use" => self.use_place(params, context).await,
            "signin" | "signup" => {
                const USAGE: &str = "[{user, pass}], or [{ns, db, ac, …}]";
                let [credentials] = take(params, 1, USAGE)?;
                self.sign_in(session, &object(credentials, USAGE)?, method == "signup")
                    .await
            }
            "authenticate" => {
                let [token] = take(params, 1, "[token]")?;
                self.authenticate(
                    session,
                    text(
                        if token.depth() > 0 {
                            token.field("access")
                        } else {
                            &token
                        },
                        "[token]",
                    )?,
                )
                .await
                .map(none)
            }
            "token" => {
                const USAGE: &str = "[record id, {access?, duration?, claims?}?]";
                let [Value::Record(record, _), options] = take(params, 1, USAGE)? else {
                    return Err(invalid_params(USAGE));
                };
                self.check_standing(&context.session.caller)?;
                self.server
                    .auth
                    .mint(
                        &self.server.executor,
                        &context.session.caller,
                        &record,
                        &object(options, USAGE)?,
                    )
                    .map(Value::from)
            }
            "invalidate" | "reset" => self.invalidate(session, method == "invalidate").map(none),
            "let" | "set" | "unset" => self.set_variable(session, params, method == "unset"),
            "sessions" => Ok(self.state.lock().attached.keys().map(|id| Value::from(*id)).collect()),
            "detach" => {
                self.state
                    .lock()
                    .attached
                    .remove(&session.ok_or_else(|| invalid_params("a `session` field"))?);
                self.end_session(session, None);
                Ok(Value::None)
            }
            "backup" => self.backup(params, &context),
            "begin" => self.begin(&context),
            "snapshot" => self.snapshot(&context),
            "commit" | "cancel" => {
                const USAGE: &str = "[the id from begin]";
                let [id] = take(params, 1, USAGE)?;
                self.finish(uuid(&id, USAGE)?, method == "commit", context)
                    .await
                    .map(none)
            }
            "kill" => {
                let [id] = take(params, 1, "[live query id]")?;
                self.single(Statement::Kill(Expr::Value(id)), context).await
            }
            "wait" => self
                .wait(take::<1>(params, 0, "[position?]")?, &context)
                .await
                .map(none),
            "ack" => {
                const USAGE: &str = "[subscription id, cursor]";
                let [id, cursor] = take(params, 2, USAGE)?;
                self.acknowledge(uuid(&id, USAGE)?, text(&cursor, USAGE)?, &context)
                    .await
                    .map(none)
            }
            _ => self.single(crud::statement(method, params)?, context).await,
        }
    }

    fn hello(&self, params: &[Value]) -> Result<Value> {
        if !params.contains(&Value::Int(PROTOCOL)) {
            return Err(invalid_params(
                "[1]: this server speaks version 1 of the SYNC and CHANGES frames",
            ));
        }
        self.socket()?.greeted.store(true, std::sync::atomic::Ordering::Relaxed);
        self.state.lock().tags_regex = params.contains(&"regex".into());
        let heartbeat = self.server.config.server.heartbeat.as_millis() as u64;
        Ok(
            object! { "protocol" => PROTOCOL, "version" => env!("CARGO_PKG_VERSION"), "heartbeat_ms" => heartbeat }
                .into(),
        )
    }

    /// NONE keeps what is selected, and null clears it.
    async fn use_place(&self, params: Vec<Value>, mut context: Context<'_>) -> Result<Value> {
        const USAGE: &str = "[namespace, database]";
        let ([namespace, database], selected) = (take(params, 0, USAGE)?, &context.session.caller.place);
        let name = |param: &Value, selected: &Text| match param {
            Value::None => Ok(selected.clone()),
            Value::Null => Ok(Text::default()),
            name => match text(name, USAGE)? {
                name if name.len() > LONGEST_NAME => Err(invalid_params("names of at most 1024 bytes")),
                name => Ok(name.into()),
            },
        };
        let place = Place {
            database: if namespace == Value::Null && database.is_none() {
                Text::default()
            } else {
                name(&database, &selected.database)?
            },
            namespace: name(&namespace, &selected.namespace)?,
        };
        // Selecting needs no sign-in, and defines nothing for a session that has ended.
        if self.check_standing(&context.session.caller).is_err() {
            context.session.caller.identity = Default::default();
        }
        let (session, statement) = (
            context.id,
            Statement::Use {
                namespace: Some(place.namespace.clone()),
                database: Some(place.database.clone()),
            },
        );
        let selection = self
            .run(
                &[statement],
                Object::default(),
                Context {
                    transaction: None,
                    unsynced: None,
                    ..context
                },
            )
            .await?
            .remove(0)
            .0
            .result?;
        self.change(session, |session| session.caller.place = place)
            .map(|()| selection)
    }

    fn set_variable(&self, session: Option<Uuid>, params: Vec<Value>, unsets: bool) -> Result<Value> {
        let usage = if unsets { "[name]" } else { "[name, value]" };
        let [name, value] = take(params, 1, usage)?;
        let name = text(&name, usage)?;
        Scope::check_variables(&object! { name => true })?;
        // Anyone can set variables, so those of all sessions together are held to the size of one message.
        let (most, held) = (self.server.config.limits.message_size, self.state.lock().variables());
        self.change(session, |session| {
            let mut vars = session.vars.clone();
            if unsets || value.is_none() {
                drop(vars.remove(name))
            } else {
                vars.insert(name, value)
            }
            if !unsets && (held + vars.weight()).saturating_sub(session.vars.weight()) as u64 > most.0 {
                return Err(Error::limit(
                    format_args!("The connection's variables would take more than {most}"),
                    "limits.message_size",
                ));
            }
            session.vars = vars;
            Ok(Value::Null)
        })?
    }
}
