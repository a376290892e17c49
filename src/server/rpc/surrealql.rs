//! The method `query`: statements in SurrealQL, or with an option one SELECT that is kept live or read to be resumed.

use std::sync::Arc;
use std::time::Instant;

use super::client::Client;
use super::context::Context;
use super::options::Options;
use super::params::{invalid_params, object, take, text};
use super::wrong_language::advise_sql;
use crate::error::{Result, bail};
use crate::execute::WriteKey;
use crate::protocol::StatementResult;
use crate::query::syntax::{Expr, Live, Projection, Statement};
use crate::query::{Scope, parse_as_plain, parse_as_sync};
use crate::value::{Limits, Object, Value};

const USAGE: &str = "[text, variables?, {live?, since?, resumable?, key?}?]";

/// Gives the query, and the operand of its `SINCE`.
type Parse = fn(&str, Limits) -> Result<(Live, Option<Expr>)>;

impl Client {
    pub(super) async fn run_surrealql(&self, params: Vec<Value>, mut context: Context<'_>) -> Result<Value> {
        let [query, vars, mut options] = take(params, 1, USAGE)?;
        let query = text(&query, USAGE)?;
        if matches!(vars, Value::Array(_)) {
            let usage = "variables as an object. `query` runs SurrealQL: for SQL with a list of values, call `sql`";
            return Err(invalid_params(usage));
        }
        let vars = object(vars, USAGE)?;
        let mut parse: Parse = parse_as_sync;
        if let Value::Object(options) = &mut options
            && options.field("live").as_text() == Some("plain")
        {
            options.insert("live", true);
            parse = parse_as_plain;
        }
        let options = Options::read(options, &["live", "since", "resumable", "key"], USAGE)?;
        options.check()?;
        if options.live || options.resumable {
            return Box::pin(self.one_select(query, parse, vars, options, context)).await;
        }
        if let Some(key) = &options.key {
            let request = vec![query.into(), context.session.variables_with(vars.clone()).into()];
            context.key = Some(WriteKey::new(key, &context.session.caller, &request.into())?.into());
        }
        self.query(query, vars, context).await
    }

    async fn one_select(
        &self,
        text: &str,
        parse: Parse,
        vars: Object,
        options: Options,
        mut context: Context<'_>,
    ) -> Result<Value> {
        context.turn.begin().await?;
        self.check_authorized(&context.session.caller)?;
        Scope::check_variables(&vars)?;
        let (live, own_since) =
            parse(text, self.limits()).map_err(|error| advise_sql(error, text, &self.server.config))?;
        if own_since.is_some() && (options.resumable || !options.since.is_nullish()) {
            bail!("The text has SINCE, so it takes no `since` or `resumable`");
        }
        match &live {
            _ if options.since.is_nullish() => {}
            Live::Plain(_) => bail!("A plain live query cannot resume. Give `live: true`"),
            Live::Changes(changes) if changes.cursor.is_some() => bail!("Give CURSOR or `since`, not both"),
            _ => {}
        }
        let is_diff =
            matches!(&live, Live::Sync(select) | Live::Plain(select) if select.projection == Projection::Diff);
        let result = if options.live {
            let since = own_since.unwrap_or_else(|| Expr::Value(with_session_variables(options.since, &context)));
            let statement = Statement::Live(live.into(), Some(since));
            self.run(&[statement], vars, context).await?.remove(0)
        } else {
            let started = Instant::now();
            let vars = context.session.variables_with(vars);
            let result = self.read_resumable(Arc::new(live), vars, &mut context).await;
            StatementResult {
                result: result.map(Value::from),
                time: started.elapsed(),
                versionstamp: None,
                written: None,
                kind: None,
            }
        };
        let mut entry = Value::from(result);
        if is_diff && let Value::Object(entry) = &mut entry {
            entry.insert("diff", true);
        }
        Ok(vec![entry].into())
    }
}

/// The query that had `since.values` saw the session's variables too.
fn with_session_variables(mut since: Value, context: &Context) -> Value {
    if let Value::Object(since) = &mut since
        && let Value::Object(values) = since.field("values")
    {
        let values = context.session.variables_with(values.clone());
        since.insert("values", values);
    }
    since
}
