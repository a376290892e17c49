//! Checks each method's params and calls what does its work.

use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use futures_util::FutureExt;
use uuid::Uuid;

use super::answer::{Answer, EarlyReply, ReadyReply, bug};
use super::client::Client;
use super::context::Context;
use super::crud;
use super::params::{invalid_params, object, take, text, uuid};
use super::query::weight_of;
use super::session::Session;
use super::sign_in::whoami;
use crate::catalog::Place;
use crate::config::Permissions;
use crate::error::{Error, Result, bail};
use crate::execute::{Caller, Export};
use crate::object;
use crate::protocol::{FRAMES_VERSION, Format, Method, Reply, Request, SERVER_VERSION};
use crate::query::Scope;
use crate::query::syntax::{Expr, Level, Role, Statement};
use crate::sql::parse::starts_with_live;
use crate::value::{Object, Text, Value};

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
    pub fn is_reconnecting(&self) -> bool {
        let Request { method, params, .. } = &self.request;
        let is_live = || params.first().and_then(Value::as_text).is_some_and(starts_with_live);
        match method {
            Method::Query | Method::Sql | Method::Named => {
                is_live() || params.get(2).is_some_and(|options| options.field("live").is_truthy())
            }
            Method::Version
            | Method::Hello
            | Method::Use
            | Method::Signin
            | Method::Authenticate
            | Method::Whoami
            | Method::Live => true,
            _ => false,
        }
    }

    /// Whether later requests must wait for this one, since they may rely on it.
    pub fn is_in_order(&self) -> bool {
        let changes_session = matches!(
            self.request.method,
            Method::Use
                | Method::Signin
                | Method::Signup
                | Method::Authenticate
                | Method::Invalidate
                | Method::Reset
                | Method::Let
                | Method::Set
                | Method::Unset
                | Method::Attach
                | Method::Detach
                | Method::Hello
        );
        changes_session || self.request.transaction.is_some()
    }
}

impl Client {
    /// Notes the request's session, in the order that requests are read.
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
        let id = request.id.take();
        let session_id = request.session;
        let mut subscriptions = Vec::new();
        let mut turn = self.turn(session.as_ref().ok());
        let mut unsynced = None;
        let result = match session {
            // It names a session that does not exist yet.
            _ if request.method == Method::Attach => self.attach(session_id),
            Ok(session) => {
                let context = Context {
                    session,
                    id: session_id,
                    transaction: request.transaction,
                    subscriptions: &mut subscriptions,
                    key: None,
                    named: None,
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
        if weight_of(&result) > LARGE_REPLY {
            turn.take().await;
        }
        let tags_regex = format == Format::Cbor && self.state.lock().tags_regex;
        let reply = Reply {
            id: id.clone(),
            session: session_id,
            result,
        };
        let encoded = if tags_regex {
            reply.encode_exact(format)
        } else {
            reply.encode(format)
        };
        let frame = turn.results.exchange(encoded);
        let Some(unsynced) = unsynced else {
            return Answer::Now(ReadyReply {
                frame,
                subscriptions,
                _turn: turn,
            });
        };
        let is_query = request.method == Method::Query;
        Answer::Early(EarlyReply {
            frame,
            unsynced,
            id,
            session: session_id,
            format,
            is_query,
        })
    }

    /// `POST /rpc`. It blocks, so it belongs on the pool.
    pub async fn respond(&self, request: Request, format: Format) -> Bytes {
        let answer = self.answer(self.admit(request), format).await;
        Bytes::from_owner(answer.frame(&self.server.executor.store).await)
    }

    /// `POST /sql`
    pub async fn sql(&self, text: &str, vars: Object, format: Format) -> Result<Bytes> {
        self.sql_with(text, vars, format, Ok).await
    }

    /// `POST /import`. It stops for no failure, and then names the first.
    pub async fn import(&self, text: &str, format: Format) -> Result<Bytes> {
        self.caller_with_role(Role::Editor)?;
        let without_entries = |entries: Value| {
            let entries = entries.elements().iter().zip(1..);
            let mut failed = entries.filter(|(entry, _)| entry.field("status").as_text() != Some("OK"));
            let Some((entry, number)) = failed.next() else {
                return Ok(Vec::new().into());
            };
            let (why, more) = (entry.field("result").to_text(), failed.count());
            bail!("Statement {number} failed, and {more} more; the others ran. {why}")
        };
        self.sql_with(text, Object::default(), format, without_entries).await
    }

    /// `GET /live/NAME`. The frames go to the outlet from here on.
    pub async fn subscribe_by_name(&self, name: &str, values: Value, since: Value) -> Result<()> {
        self.server.metrics.requests.inc();
        let session = self.change(None, |session| session.clone())?;
        let turn = &mut self.turn(Some(&session));
        let mut subscriptions = Vec::new();
        let options = object! { "live" => true, "since" => since };
        let params = vec![name.into(), values, options.into()];
        self.run_named(params, Context::over_http(session, &mut subscriptions, turn))
            .await?;
        self.activate(subscriptions);
        Ok(())
    }

    /// `GET /export`
    pub fn export(&self) -> Result<Export> {
        Export::of(
            self.server.executor.store.durable(),
            &self.caller_with_role(Role::Viewer)?,
        )
    }

    /// The caller, if they have this role in the database that they have selected.
    fn caller_with_role(&self, least: Role) -> Result<Caller> {
        let caller = self.change(None, |session| session.caller.clone())?;
        self.check_authorized(&caller)?;
        caller.place.require(Level::Database)?;
        caller.identity.require_role(least, &caller.place, "Database")?;
        Ok(caller)
    }

    /// `finish` makes the body of the entries.
    async fn sql_with(
        &self,
        text: &str,
        vars: Object,
        format: Format,
        finish: fn(Value) -> Result<Value>,
    ) -> Result<Bytes> {
        self.server.metrics.requests.inc();
        let session = self.change(None, |session| session.clone())?;
        self.check_method(&Method::Query, &session.caller)?;
        let turn = &mut self.turn(Some(&session));
        let subscriptions = &mut Vec::new();
        let context = Context::over_http(session, subscriptions, turn);
        let results = finish(self.query(text, vars, context).await?)?;
        let mut body = Vec::new();
        format.write(&results, &mut body);
        Ok(Bytes::from_owner(turn.results.exchange(body)))
    }

    async fn call(&self, method: &Method, params: Vec<Value>, context: Context<'_>) -> Result<Value> {
        self.check_method(method, &context.session.caller)?;
        if *method == Method::Query {
            return self.run_surrealql(params, context).await;
        }
        // The others are rare, and their futures are large.
        Box::pin(self.call_other(method, params, context)).await
    }

    async fn call_other(&self, method: &Method, params: Vec<Value>, context: Context<'_>) -> Result<Value> {
        let session = context.id;
        match method {
            Method::Ping => Ok(Value::None),
            Method::Version => Ok(SERVER_VERSION.into()),
            Method::Hello => self.hello(&params),
            Method::Use => self.use_place(params, context).await,
            Method::Signin | Method::Signup => {
                const USAGE: &str = "[{user, pass}], or [{ns, db, ac, …}]";
                let [credentials] = take(params, 1, USAGE)?;
                let credentials = object(credentials, USAGE)?;
                self.sign_in(session, &credentials, *method == Method::Signup).await
            }
            Method::Authenticate => {
                const USAGE: &str = "[token]";
                let [token] = take(params, 1, USAGE)?;
                // The token may also come as `{access: token}`.
                let token = if token.depth() > 0 {
                    token.field("access")
                } else {
                    &token
                };
                self.authenticate(session, text(token, USAGE)?).await?;
                Ok(Value::None)
            }
            Method::Token => {
                const USAGE: &str =
                    "[record id, {access?, duration?, claims?}?], or [null, {role, duration?, claims?}]";
                let [record, options] = take(params, 1, USAGE)?;
                let record = match &record {
                    Value::Record(record, _) => Some(record),
                    Value::None | Value::Null => None,
                    _ => return Err(invalid_params(USAGE)),
                };
                let options = object(options, USAGE)?;
                let caller = &context.session.caller;
                self.check_authorized(caller)?;
                let token = self.server.auth.mint(&self.server.executor, caller, record, &options)?;
                Ok(token.into())
            }
            Method::Invalidate | Method::Reset => {
                self.invalidate(session, *method == Method::Invalidate)?;
                Ok(Value::None)
            }
            Method::Let | Method::Set | Method::Unset => self.set_variable(session, params, *method == Method::Unset),
            Method::Sessions => Ok(self.state.lock().attached.keys().map(|id| Value::from(*id)).collect()),
            Method::Detach => self.detach(session),
            Method::Sql => self.run_sql(params, context).await,
            Method::Named => self.run_named(params, context).await,
            Method::Generate => self.generate(params, context).await,
            Method::Whoami => Ok(whoami(&context.session.caller.identity)),
            Method::Backup => self.backup(params, &context),
            Method::Begin => self.begin(&context),
            Method::Snapshot => self.snapshot(&context),
            Method::Commit | Method::Cancel => {
                const USAGE: &str = "[the id from begin]";
                let [id] = take(params, 1, USAGE)?;
                let id = uuid(&id, USAGE)?;
                if *method == Method::Commit {
                    self.commit(id, context).await?;
                } else {
                    self.cancel(id, session).await?;
                }
                Ok(Value::None)
            }
            Method::Kill => {
                let [id] = take(params, 1, "[live query id]")?;
                self.single(Statement::Kill(Expr::Value(id)), context).await
            }
            Method::Wait => {
                let [position] = take(params, 0, "[position?]")?;
                self.wait(position, &context).await?;
                Ok(Value::None)
            }
            Method::Ack => {
                const USAGE: &str = "[subscription id, cursor]";
                let [id, cursor] = take(params, 2, USAGE)?;
                self.acknowledge(uuid(&id, USAGE)?, text(&cursor, USAGE)?, &context)
                    .await?;
                Ok(Value::None)
            }
            _ => self.single(crud::statement(method, params)?, context).await,
        }
    }

    fn attach(&self, session: Option<Uuid>) -> Result<Value> {
        self.socket()?;
        let id = session.ok_or_else(|| invalid_params("a `session` field"))?;
        let guest = Session::new(self.server.auth.guest(&self.peer));
        self.state.lock().attach(id, guest)?;
        Ok(Value::None)
    }

    fn detach(&self, session: Option<Uuid>) -> Result<Value> {
        let id = session.ok_or_else(|| invalid_params("a `session` field"))?;
        self.state.lock().attached.remove(&id);
        self.end_session(session, None);
        Ok(Value::None)
    }

    fn hello(&self, params: &[Value]) -> Result<Value> {
        if !params.contains(&Value::Int(FRAMES_VERSION)) {
            return Err(invalid_params(
                "[1]: this server speaks version 1 of the SYNC and CHANGES frames",
            ));
        }
        self.socket()?.greeted.store(true, std::sync::atomic::Ordering::Relaxed);
        if params.contains(&"held".into()) {
            self.socket()?
                .takes_held
                .store(true, std::sync::atomic::Ordering::Relaxed);
        }
        self.state.lock().tags_regex = params.contains(&"regex".into());
        let heartbeat = self.server.config.server.heartbeat.as_millis() as u64;
        let language = match self.server.config.follow.permissions {
            Permissions::Postgres => "sql",
            Permissions::Rules => "surrealql",
        };
        Ok(Value::Object(object! {
            "protocol" => FRAMES_VERSION,
            "version" => env!("CARGO_PKG_VERSION"),
            "heartbeat_ms" => heartbeat,
            "language" => language,
        }))
    }

    /// NONE keeps what is selected, and null clears it.
    async fn use_place(&self, params: Vec<Value>, mut context: Context<'_>) -> Result<Value> {
        const USAGE: &str = "[namespace, database]";
        let [namespace, database] = take(params, 0, USAGE)?;
        let selected = &context.session.caller.place;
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
        if self.check_authorized(&context.session.caller).is_err() {
            context.session.caller.identity = Default::default();
        }
        let session = context.id;
        let statement = Statement::Use {
            namespace: Some(place.namespace.clone()),
            database: Some(place.database.clone()),
        };
        context.turn.skip_crowds();
        context.transaction = None;
        context.unsynced = None;
        let mut results = self.run(&[statement], Object::default(), context).await?;
        let selection = results.remove(0).result?;
        self.change(session, |session| session.caller.place = place)?;
        Ok(selection)
    }

    fn set_variable(&self, session: Option<Uuid>, params: Vec<Value>, unsets: bool) -> Result<Value> {
        let usage = if unsets { "[name]" } else { "[name, value]" };
        let [name, value] = take(params, 1, usage)?;
        let name = text(&name, usage)?;
        Scope::check_variables(&object! { name => true })?;
        // Anyone can set variables, so those of all sessions together are held to the size of one message.
        let most = self.server.config.limits.message_size;
        let held = self.state.lock().variables_weight();
        self.change(session, |session| {
            let mut vars = session.vars.clone();
            if unsets || value.is_none() {
                vars.remove(name);
            } else {
                vars.insert(name, value);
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
