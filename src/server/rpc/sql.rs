//! The method `sql`: a query in PostgreSQL's SQL, answered once, kept live or explained.

use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use super::client::Client;
use super::context::Context;
use super::params::{invalid_params, object, take, text};
use crate::catalog::Place;
use crate::error::{Result, bail};
use crate::execute::{self, Caller, Effect, Request, revocation};
use crate::object;
use crate::query::syntax::{Live, Sql};
use crate::sql::error::{FEATURE_NOT_SUPPORTED, error};
use crate::sql::parse::{Prefix, split_prefix, without_constants};
use crate::value::Value;

const USAGE: &str = "[text, values?, {live?, since?, arrays?}?]";

/// The method's params.
struct Params {
    prefix: Prefix,
    sql: Sql,
    since: Value,
}

impl Params {
    fn read(params: Vec<Value>) -> Result<Self> {
        let [query, values, options] = take(params, 1, USAGE)?;
        let values = match values {
            Value::Array(values) => values.to_vec(),
            Value::None | Value::Null => Vec::new(),
            _ => return Err(invalid_params(USAGE)),
        };
        let options = object(options, USAGE)?;
        if options
            .iter()
            .any(|(name, _)| !matches!(name.as_str(), "live" | "since" | "arrays"))
        {
            return Err(invalid_params(USAGE));
        }
        let flag = |name| match options.field(name) {
            Value::Bool(flag) => Ok(*flag),
            Value::None | Value::Null => Ok(false),
            _ => Err(invalid_params(USAGE)),
        };
        let (mut prefix, text) = split_prefix(text(&query, USAGE)?)?;
        if flag("live")? && prefix == Prefix::None {
            prefix = Prefix::Live;
        }
        let since = options.field("since").clone();
        if prefix == Prefix::None && !since.is_nullish() {
            bail!("`since` resumes a live query. Put LIVE before this one, or give `live: true`");
        }
        let sql = Sql {
            text: text.into(),
            values,
            as_arrays: flag("arrays")?,
        };
        Ok(Self { prefix, sql, since })
    }
}

impl Client {
    pub(super) async fn run_sql(&self, params: Vec<Value>, mut context: Context<'_>) -> Result<Value> {
        let Params { prefix, sql, since } = Params::read(params)?;
        context.turn.take().await;
        self.check_authorized(&context.session.caller)?;
        if context.transaction.is_some() {
            bail!("SQL cannot run in an interactive transaction");
        }
        let caller = Caller::new(context.session.caller.identity.clone(), self.place_of_mirrors()?);
        if prefix == Prefix::None {
            return self.query_once(&sql, &caller, &mut context).await;
        }
        let request = Box::new(Request {
            id: Uuid::new_v4(),
            live: Arc::new(Live::Sql(sql)),
            vars: Default::default(),
            since,
            caller,
        });
        let mut at = None;
        if prefix == Prefix::Explain {
            return self.apply_effect(Effect::Explain(request), &mut at, &mut context).await;
        }
        let id = self
            .apply_effect(Effect::Subscribe(request), &mut at, &mut context)
            .await?;
        let columns = context
            .subscriptions
            .last_mut()
            .and_then(|pending| pending.columns.take());
        Ok(object! { "id" => id, "columns" => columns, "versionstamp" => at }.into())
    }

    /// SQL needs no `use`, since the mirrors are all in one database.
    fn place_of_mirrors(&self) -> Result<Place> {
        if self.server.follower.is_none() {
            let message = "SQL reads the tables of a followed PostgreSQL, and this server follows none. Set `follow.url`, or use SurrealQL";
            return Err(error(FEATURE_NOT_SUPPORTED, message));
        }
        let schema = &self.server.config.schema;
        Ok(Place::new(&schema.namespace, &schema.database))
    }

    async fn query_once(&self, sql: &Sql, caller: &Caller, context: &mut Context<'_>) -> Result<Value> {
        let executor = &self.server.executor;
        loop {
            let view = executor.store.durable();
            if revocation::is_revoked(&caller.identity, &view)? {
                return Err(revocation::revoked());
            }
            let started = Instant::now();
            let result = execute::sql::query(sql, &view, caller, &executor.settings);
            let time = started.elapsed();
            if time > self.server.config.log.slow_query {
                self.report_slow(without_constants(&sql.text), time, caller);
            }
            let result = Value::from(result?);
            let weight = result.weight();
            if context.turn.results.try_grow_to(weight) {
                return Ok(result);
            }
            drop(result);
            self.wait_for_room(weight, context).await?;
        }
    }
}
