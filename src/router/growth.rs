//! Lets a subscription start from the result that its client holds of the same query with other values, or another LIMIT.
//!
//! The client's word gives it nothing: it could have run the earlier query too, and that is read under its own rights.

use std::sync::Arc;

use crate::error::{Result, bail};
use crate::execute::Request;
use crate::query::syntax::{Live, Select, Sql};
use crate::query::{Scope, parse_as_sync};
use crate::sql::parse::{split_prefix, without_limit};
use crate::value::{Limits, Value};

const OTHER_TEXT: &str = "`since.text` may differ from the query only in the number after LIMIT";

/// The request that `since` has the handle of, if it gives other `values` or another `text`.
pub fn earlier_request(request: &Request, limits: Limits) -> Result<Option<Request>> {
    let values = request.since.field("values");
    let text = request.since.field("text").as_text();
    if values.is_nullish() && text.is_none() {
        return Ok(None);
    }
    let (live, vars) = match &*request.live {
        Live::Sql(sql) => (Live::Sql(earlier_sql(sql, text, values)?), request.vars.clone()),
        Live::Sync(select) => {
            let vars = match values {
                Value::Object(vars) => vars.clone(),
                _ if values.is_nullish() => request.vars.clone(),
                _ => bail!("`since.values` must be an object"),
            };
            Scope::check_variables(&vars)?;
            (Live::Sync(earlier_select(select, text, limits)?), vars)
        }
        Live::Plain(_) | Live::Changes(_) => return Ok(None),
    };
    Ok(Some(Request {
        id: request.id,
        live: live.into(),
        vars,
        since: Value::None,
        caller: request.caller.clone(),
    }))
}

fn earlier_sql(sql: &Sql, text: Option<&str>, values: &Value) -> Result<Sql> {
    let mut earlier = sql.clone();
    match values {
        Value::Array(values) => earlier.values = values.to_vec(),
        _ if values.is_nullish() => {}
        _ => bail!("`since.values` must be a list"),
    }
    if let Some(text) = text {
        earlier.text = split_prefix(text)?.1.into();
        if without_limit(&earlier.text) != without_limit(&sql.text) {
            bail!("{OTHER_TEXT}");
        }
    }
    Ok(earlier)
}

fn earlier_select(select: &Arc<Select>, text: Option<&str>, limits: Limits) -> Result<Arc<Select>> {
    let Some(text) = text else {
        return Ok(select.clone());
    };
    let (Live::Sync(earlier), _) = parse_as_sync(text, limits)? else {
        bail!("{OTHER_TEXT}");
    };
    let with_new_limit = Select {
        limit: select.limit.clone(),
        ..Select::clone(&earlier)
    };
    if with_new_limit != **select {
        bail!("{OTHER_TEXT}");
    }
    Ok(earlier)
}
