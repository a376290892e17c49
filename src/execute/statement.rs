//! Runs one statement of a query, on a view or a transaction, and gives its value and what it asks of the server.

use std::sync::Arc;

use uuid::Uuid;

use super::{Caller, Runner, Settings, revocation};
use crate::catalog::{Address, Entry, Origin, Place};
use crate::error::{Cause, Error, Result, bail};
use crate::object;
use crate::query::Scope;
use crate::query::syntax::{Expr, Live, Role, Statement};
use crate::store::{Rows, Transaction, View};
use crate::value::{Object, Value};

/// What LET, USE and OPTION change, for the rest of the query.
#[derive(Clone)]
pub struct Context {
    pub caller: Caller,
    pub vars: Object,
    /// The stamp that this query gave its own user, as an export's `DEFINE USER` does. That does not stop it.
    own_stamp: Option<u64>,
}

pub struct StatementOutput {
    pub value: Value,
    /// A RETURN ended it, and so ends its transaction's statements.
    pub returned: bool,
    pub effect: Option<Effect>,
}

/// What a statement runs on.
pub enum DataSource<'a> {
    View(&'a View),
    Transaction(&'a Transaction),
}

/// One run of a statement.
pub struct Execution {
    pub output: Result<StatementOutput>,
    /// Evaluation came to a write. On a view it stopped there, and must be run again on a transaction.
    pub tried_to_write: bool,
    /// How many rows it saved, if it came to a write of rows.
    pub written: Option<usize>,
}

/// What a statement asks of the server.
pub enum Effect {
    Subscribe(Box<Request>),
    Explain(Box<Request>),
    Kill(Uuid),
    DescribeSubscriptions,
}

pub struct Request {
    pub id: Uuid,
    pub live: Arc<Live>,
    pub vars: Object,
    pub since: Value,
    pub caller: Caller,
}

impl Effect {
    pub fn weight(&self) -> usize {
        match self {
            Self::Subscribe(request) | Self::Explain(request) => request.vars.weight() + request.live.weight(),
            _ => 0,
        }
    }
}

impl Context {
    pub fn new(caller: Caller, vars: Object) -> Self {
        Self {
            caller,
            vars,
            own_stamp: None,
        }
    }

    /// Fails if the caller was revoked by a commit that `source` has.
    /// A transaction then conflicts with one that comes later.
    fn refuse_revoked(&self, statement: &Statement, source: &DataSource) -> Result<()> {
        let identity = &self.caller.identity;
        let (rows, committed): (&dyn Rows, &View) = match *source {
            DataSource::View(view) => (view, view),
            DataSource::Transaction(transaction) => (transaction, transaction.base()),
        };
        if let Some(Origin { address, stamp }) = &identity.origin {
            if let DataSource::Transaction(transaction) = source {
                transaction.depend_on(address.clone());
            }
            let is_as_signed_in = committed.definitions().at(address).and_then(Entry::stamp) == Some(*stamp);
            let is_own_change =
                || self.own_stamp.is_some() && rows.catalog().at(address).and_then(Entry::stamp) == self.own_stamp;
            if !is_as_signed_in && !is_own_change() {
                return Err(revocation::revoked());
            }
        }
        if revocation::has_lost_row(identity, rows)? {
            return Err(revocation::revoked());
        }
        // A subscription waits by itself, and the other statements read nothing.
        let may_read = matches!(statement, Statement::Expr(_) | Statement::ExplainLive(_));
        if may_read && committed.definitions().is_user_held(identity) {
            return Err(Error::held());
        }
        Ok(())
    }

    /// The context changes only if the statement succeeds.
    pub fn run(&mut self, statement: &Statement, source: DataSource, settings: &Settings) -> Execution {
        if let Err(error) = self.refuse_revoked(statement, &source) {
            return Execution {
                output: Err(error),
                tried_to_write: false,
                written: None,
            };
        }
        let mut caller = self.caller.clone();
        let budget = settings.budget_of(&caller);
        match statement {
            Statement::Use { namespace, database } => {
                caller.place.namespace = namespace.clone().unwrap_or(caller.place.namespace);
                caller.place.database = database.clone().unwrap_or(caller.place.database);
            }
            Statement::Import(importing) => caller.importing = *importing,
            _ => {}
        }
        let runner = match source {
            DataSource::View(view) => Runner::reading(view, &caller, settings, &budget),
            DataSource::Transaction(transaction) => Runner::writing(transaction, &caller, settings, &budget),
        };
        let mut execution = Execution {
            output: evaluate(statement, &runner, &self.vars),
            tried_to_write: runner.tried_to_write(),
            written: runner.written.get(),
        };
        drop(runner);
        if let Ok(output) = &mut execution.output {
            if let (DataSource::Transaction(transaction), Some(origin)) = (source, &caller.identity.origin) {
                self.own_stamp = transaction.catalog().at(&origin.address).and_then(Entry::stamp);
            }
            self.caller = caller;
            if let Statement::Expr(Expr::Let(name, _)) = statement {
                self.vars.insert(name.clone(), std::mem::take(&mut output.value));
            }
        }
        execution
    }
}

fn evaluate(statement: &Statement, runner: &Runner, vars: &Object) -> Result<StatementOutput> {
    let scope = runner.scope(vars);
    let caller = runner.caller;
    let request = |live: &Arc<Live>, since| {
        Box::new(Request {
            id: Uuid::new_v4(),
            live: live.clone(),
            vars: vars.clone(),
            since,
            caller: caller.clone(),
        })
    };
    let (value, effect) = match statement {
        Statement::Expr(Expr::Let(name, binding)) => {
            let value = scope.binding(name, binding)?;
            runner.hold(&mut vars.weight(), value.weight())?;
            (value, None)
        }
        Statement::Expr(expr) => {
            let (value, returned) = scope.eval_statement(expr)?;
            return Ok(StatementOutput {
                value,
                returned,
                effect: None,
            });
        }
        Statement::Use { .. } => (select_place(runner, &scope)?, None),
        Statement::Import(_) => {
            caller.identity.require_role(Role::Editor, &caller.place, "Option")?;
            (Value::None, None)
        }
        Statement::Live(live, since) => {
            let since = match since {
                Some(since) => scope.eval(since)?,
                None => Value::None,
            };
            let request = request(live, since);
            (request.id.into(), Some(Effect::Subscribe(request)))
        }
        Statement::ExplainLive(live) => (Value::None, Some(Effect::Explain(request(live, Value::None)))),
        Statement::InfoLive => (Value::None, Some(Effect::DescribeSubscriptions)),
        Statement::Kill(id) => (Value::None, Some(Effect::Kill(live_id(&scope.eval(id)?)?))),
        Statement::Begin => bail!("A transaction is already open"),
        Statement::Commit | Statement::Cancel => bail!("There is no BEGIN in this query for this to end"),
    };
    Ok(StatementOutput {
        value,
        returned: false,
        effect,
    })
}

/// Defines what has been selected, as far as the caller may, and says what that is.
fn select_place(runner: &Runner, scope: &Scope) -> Result<Value> {
    let Caller { identity, place, .. } = runner.caller;
    if place.namespace.is_empty() && !place.database.is_empty() {
        return Err(Error::new(
            Cause::NoNamespace,
            "Specify a namespace to use before a database",
        ));
    }
    let mut selection = object! { "namespace" => place.selected_namespace(), "database" => place.selected_database() };
    if runner.caller.use_only_selects {
        if identity.has_role(Role::Viewer, place)
            && let Some(missing) = missing_part(runner, place)
        {
            selection.insert("missing", missing.not_found().message());
        }
    } else if place
        .own_address()
        .is_some_and(|address| identity.has_role(Role::Editor, &address.place))
    {
        runner.ensure_place(place, scope)?;
    }
    Ok(selection.into())
}

/// The namespace of `place` if that is not defined, or else its database if that is not.
fn missing_part(runner: &Runner, place: &Place) -> Option<Address> {
    let address = place.own_address()?;
    if runner.entry(address.clone()).is_some() {
        return None;
    }
    missing_part(runner, &address.place).or(Some(address))
}

fn live_id(value: &Value) -> Result<Uuid> {
    value
        .as_uuid()
        .ok_or_else(|| Error::invalid(format_args!("{} is not the id of a live query", value.brief())))
}
