//! The method `named`, which runs a file of `queries.folder`, and the method `generate`, which gives their types.

use std::sync::Arc;

use super::client::Client;
use super::context::Context;
use super::options::Options;
use super::params::{invalid_params, take, text};
use crate::error::{Cause, Error, Result, bail};
use crate::execute::{Caller, WriteKey};
use crate::named::{self, Body, Database, File, NamedQuery, Queries, SurrealQl};
use crate::object;
use crate::protocol::StatementResult;
use crate::query::syntax::{Live, Role, Sql};
use crate::sql::parse::Prefix;
use crate::store::Versionstamp;
use crate::value::{Object, Value};

const USAGE: &str = "[name, values?, {live?, since?, arrays?, resumable?, key?}?]";

impl Client {
    pub(super) async fn run_named(&self, params: Vec<Value>, mut context: Context<'_>) -> Result<Value> {
        let [name, values, options] = take(params, 1, USAGE)?;
        let name = text(&name, USAGE)?;
        let options = Options::read(options, &["live", "since", "arrays", "resumable", "key"], USAGE)?;
        options.check()?;
        context.turn.begin().await?;
        self.check_authorized(&context.session.caller)?;
        if context.transaction.is_some() {
            bail!("A named query cannot run in an interactive transaction");
        }
        if !options.since.field("text").is_nullish() {
            return Err(invalid_params("no `since.text`: a named query's text is its file's"));
        }
        let query = self.server.queries.borrow().get(name).cloned();
        let query = query.ok_or_else(|| Error::not_found("Named query", &format!("{name:.100}")))?;

        // Nothing of the session but its identity may change what the file means.
        let identity = context.session.caller.identity.clone();
        context.session.caller = Caller::new(identity, self.server.config.place());
        context.session.vars = Object::default();
        context.named = Some(query.clone());
        let mut reply = match &query.body {
            Body::Sql(text) => {
                let sql = Sql {
                    text: text.clone(),
                    values: as_list(&values, &query)?,
                    as_arrays: options.arrays,
                };
                let prefix = if options.live { Prefix::Live } else { Prefix::None };
                self.answer_sql(sql, prefix, options, context).await?
            }
            Body::SurrealQl(script) => self
                .named_surrealql(&query, script, values, options, context)
                .await?
                .into(),
        };
        if let Value::Object(reply) = &mut reply {
            reply.insert("language", query.language());
        }
        Ok(reply)
    }

    async fn named_surrealql(
        &self,
        query: &NamedQuery,
        script: &SurrealQl,
        values: Value,
        mut options: Options,
        mut context: Context<'_>,
    ) -> Result<Object> {
        if options.arrays {
            bail!("`arrays` is for SQL, and '{}' is in SurrealQL", query.name);
        }
        let catalog = self.server.executor.store.durable().definitions().clone();
        let position = self.server.executor.store.durable().versionstamp();
        let place = self.server.config.place();
        let database = Database {
            catalog: &catalog,
            place: &place,
        };
        let variables = |values: &Value| {
            let vars = as_object(values, query)?;
            script.check_values(&vars, database).map(|()| vars)
        };
        let vars = variables(&values)?;
        if !options.live && !options.resumable {
            if let Some(key) = &options.key {
                // A text of `query` stands first in its request, so the two cannot be confused.
                let request = vec![vars.clone().into(), query.name.clone().into()];
                context.key = Some(WriteKey::new(key, &context.session.caller, &request.into())?.into());
            }
            let mut reply = reply_of(self.run(&script.statements, vars, context).await?, position)?;
            // It may have returned before it came to its write.
            if reply.get("written").is_none() && script.inputs(database).writes {
                reply.insert("written", 0_i64);
            }
            return Ok(reply);
        }

        if script.inputs(database).writes {
            bail!("The query '{}' writes, so it cannot be live", query.name);
        }
        let Some(select) = &script.select else {
            bail!(
                "The query '{}' cannot be live: it is not one SELECT that SYNC can keep",
                query.name
            );
        };
        // The earlier values are run too, so they are held to the same.
        if let Value::Object(since) = &mut options.since
            && !since.field("values").is_nullish()
        {
            match variables(since.field("values")) {
                Ok(earlier) => since.insert("values", earlier),
                // The file may have had other parameters then. With no handle, the result is sent afresh.
                Err(_) => *since = Object::default(),
            }
        }
        let live = Arc::new(Live::Sync(select.clone()));
        if options.resumable {
            self.read_resumable(live, vars, &mut context).await
        } else {
            self.subscribe(live, vars, options.since, &mut context).await
        }
    }

    /// `[files?]`, each as `[name, text]`. With none, it is about those that have been loaded.
    pub(super) async fn generate(&self, params: Vec<Value>, context: Context<'_>) -> Result<Value> {
        const USAGE: &str = "[[[file's name, text], …]?]";
        let [files] = take(params, 0, USAGE)?;
        let caller = &context.session.caller;
        let place = self.server.config.place();
        self.check_authorized(caller)?;
        caller.identity.require_role(Role::Viewer, &place, "Database")?;
        self.server.catch_up_with_postgres().await;
        context.turn.take().await;
        let file = |file: &Value| match file.elements() {
            [name, content] => Ok(File {
                name: text(name, USAGE)?.into(),
                text: text(content, USAGE)?.into(),
            }),
            _ => Err(invalid_params(USAGE)),
        };
        let queries = if files.is_nullish() {
            self.server.queries.borrow().clone()
        } else {
            let files = files.elements().iter().map(file).collect::<Result<_>>()?;
            Arc::new(Queries::parse(files, self.limits())?)
        };
        let catalog = self.server.executor.store.durable().definitions().clone();
        let database = Database {
            catalog: &catalog,
            place: &place,
        };
        named::typescript(&queries, database, self.limits()).map(Value::from)
    }
}

/// A client need not know a query's language to give it no values.
fn is_empty(values: &Value) -> bool {
    match values {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => values.is_nullish(),
    }
}

fn as_list(values: &Value, query: &NamedQuery) -> Result<Vec<Value>> {
    match values {
        Value::Array(values) => Ok(values.to_vec()),
        _ if is_empty(values) => Ok(Vec::new()),
        _ => Err(invalid_params(&format!(
            "a list of values, since '{}' is in SQL",
            query.name
        ))),
    }
}

fn as_object(values: &Value, query: &NamedQuery) -> Result<Object> {
    match values {
        Value::Object(values) => Ok(values.clone()),
        _ if is_empty(values) => Ok(Object::default()),
        _ => Err(invalid_params(&format!(
            "an object of values, since '{}' is in SurrealQL",
            query.name
        ))),
    }
}

/// `{rows, versionstamp}`, and for a write `written`. `position` is a commit that the statements have seen.
fn reply_of(mut results: Vec<StatementResult>, position: Versionstamp) -> Result<Object> {
    let errors = || results.iter().filter_map(|own| own.result.as_ref().err());
    let is_cause = |error: &&Error| !matches!(error.cause(), Cause::NotExecuted | Cause::Cancelled);
    if let Some(error) = errors().find(is_cause).or(errors().next()) {
        return Err(error.clone());
    }
    let versionstamp = results.iter().filter_map(|own| own.versionstamp).max();
    let mut reply = object! { "versionstamp" => versionstamp.unwrap_or(position) };
    if let Some(written) = results.iter().filter_map(|own| own.written).reduce(|a, b| a + b) {
        reply.insert("written", written);
    }
    // Several statements end in a COMMIT.
    if results.len() > 1 {
        results.pop();
    }
    let rows = match results.pop().map(|last| last.result).transpose()? {
        Some(rows @ Value::Array(_)) => rows,
        Some(one) if !one.is_none() => vec![one].into(),
        _ => Vec::new().into(),
    };
    reply.insert("rows", rows);
    Ok(reply)
}
