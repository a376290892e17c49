//! The method `sql`: a query in PostgreSQL's SQL, answered once, kept live or explained.

use std::sync::Arc;
use std::time::Instant;

use super::client::Client;
use super::context::Context;
use super::held::Patience;
use super::live::request;
use super::options::Options;
use super::params::{invalid_params, take, text};
use super::wrong_language::advise_surrealql;
use crate::catalog::Place;
use crate::error::{Error, Result, bail};
use crate::execute::{self, Caller, Effect, revocation};
use crate::query::syntax::{Live, Sql};
use crate::sql::error::{FEATURE_NOT_SUPPORTED, error};
use crate::sql::parse::{Prefix, split_prefix, without_constants};
use crate::value::{Object, Value};

const USAGE: &str = "[text, values?, {live?, since?, arrays?, resumable?}?]";

impl Client {
    pub(super) async fn run_sql(&self, params: Vec<Value>, context: Context<'_>) -> Result<Value> {
        let [query, values, options] = take(params, 1, USAGE)?;
        let query = text(&query, USAGE)?;
        let values = match values {
            Value::Array(values) => values.to_vec(),
            Value::None | Value::Null => Vec::new(),
            Value::Object(_) => {
                let usage = "values as a list. `sql` runs SQL: for SurrealQL with named variables, call `query`";
                return Err(invalid_params(usage));
            }
            _ => return Err(invalid_params(USAGE)),
        };
        let mut options = Options::read(options, &["live", "since", "arrays", "resumable"], USAGE)?;
        let (mut prefix, text) = split_prefix(query)?;
        if options.live && prefix == Prefix::None {
            prefix = Prefix::Live;
        }
        options.live = prefix != Prefix::None;
        options.check()?;
        let sql = Sql {
            text: text.into(),
            values,
            as_arrays: options.arrays,
        };
        let answer = self.answer_sql(sql, prefix, options, context).await;
        answer.map_err(|error| advise_surrealql(error, query, &self.server.config))
    }

    pub(super) async fn answer_sql(
        &self,
        sql: Sql,
        prefix: Prefix,
        options: Options,
        mut context: Context<'_>,
    ) -> Result<Value> {
        context.turn.begin().await?;
        self.check_authorized(&context.session.caller)?;
        if context.transaction.is_some() {
            bail!("SQL cannot run in an interactive transaction");
        }
        let caller = Caller::new(context.session.caller.identity.clone(), self.place_of_mirrors()?);
        if prefix == Prefix::None && !options.resumable {
            return self.query_once(&sql, &caller, &mut context).await;
        }
        context.session.caller = caller;
        let live = Arc::new(Live::Sql(sql));
        let vars = Object::default();
        match prefix {
            Prefix::None => self.read_resumable(live, vars, &mut context).await.map(Value::from),
            Prefix::Live => self
                .subscribe(live, vars, options.since, &mut context)
                .await
                .map(Value::from),
            Prefix::Explain => {
                let effect = Effect::Explain(request(live, vars, Value::None, &context));
                self.apply_effect(effect, &mut None, &mut context).await
            }
        }
    }

    /// SQL needs no `use`, since the mirrors are all in one database.
    fn place_of_mirrors(&self) -> Result<Place> {
        if self.server.follower.is_none() {
            let message = "SQL reads the tables of a followed PostgreSQL, and this server follows none. Set `follow.url`, or use SurrealQL, with the method `query`";
            return Err(error(FEATURE_NOT_SUPPORTED, message));
        }
        Ok(self.server.config.place())
    }

    async fn query_once(&self, sql: &Sql, caller: &Caller, context: &mut Context<'_>) -> Result<Value> {
        let executor = &self.server.executor;
        let mut patience = Patience::default();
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
            if result.as_ref().is_err_and(Error::is_held) && self.wait_for_copy(&mut patience, context).await {
                context.turn.take().await;
                self.check_authorized(caller)?;
                continue;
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
