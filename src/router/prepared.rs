//! A SYNC query or a live one in SQL, checked against one catalog and ready to be bound.

use std::sync::{Arc, Weak};

use super::bind::{BlockCall, Call, SelectCall, Viewer};
use super::query::Query;
use super::services::Services;
use crate::budget::Budget;
use crate::catalog::{Catalog, Footprint};
use crate::error::{Result, bail};
use crate::query::Inputs;
use crate::query::syntax::{Live, Select, Sql};
use crate::sql::plan::digest_of;
use crate::sql::{Reader, Request, Viewpoint};
use crate::value::digest::Digest;

pub struct Prepared {
    pub query: Arc<Query>,
    pub call: Arc<Call>,
    pub viewer: Arc<Viewer>,
    /// What a client resumes with.
    pub handle: u128,
    /// Only compared, so it does not keep an old catalog alive.
    catalog: Weak<Catalog>,
}

impl Prepared {
    pub fn new(query: Arc<Query>, catalog: &Arc<Catalog>, services: &Services) -> Result<Self> {
        let footprint = query.footprint(catalog);
        if let Some(function) = footprint.inputs.random {
            bail!(
                "SYNC cannot keep a result that calls {function}(), in the query or in a rule or computed field that it uses: it would differ each time. Store the value, or pass it as a param"
            );
        }
        let (call, viewer, handle) = match &*query.live {
            Live::Sync(select) => prepare_select(select, &query, catalog, &footprint)?,
            Live::Sql(sql) => prepare_sql(sql, &query, catalog, &footprint, &services.settings.budget())?,
            Live::Plain(_) | Live::Changes(_) => bail!("This is not a SYNC query"),
        };
        Ok(Self {
            call: call.into(),
            viewer: viewer.into(),
            handle,
            catalog: Arc::downgrade(catalog),
            query,
        })
    }

    pub fn is_for(&self, query: &Arc<Query>, catalog: &Arc<Catalog>) -> bool {
        Arc::ptr_eq(&self.query, query) && std::ptr::eq(self.catalog.as_ptr(), Arc::as_ptr(catalog))
    }
}

fn prepare_select(
    select: &Arc<Select>,
    query: &Query,
    catalog: &Catalog,
    footprint: &Footprint,
) -> Result<(Call, Viewer, u128)> {
    for bound in select.limit.iter().chain(&select.start) {
        let inputs = Inputs::of(bound, &|name| catalog.function(&query.caller.place, name));
        if inputs.records || inputs.clock {
            bail!("Under SYNC, LIMIT and START must be constants or params");
        }
    }
    let reads_other_tables = query.reads_other_tables(footprint);
    let call = SelectCall::of_query(
        select.clone(),
        query.table.clone(),
        query.vars.clone(),
        reads_other_tables,
    );
    let viewer = Viewer::user(query.caller.clone(), &footprint.identity_parts);
    Ok((call.into(), viewer, query.handle(catalog, footprint)))
}

fn prepare_sql(
    sql: &Sql,
    query: &Query,
    catalog: &Arc<Catalog>,
    footprint: &Footprint,
    budget: &Budget,
) -> Result<(Call, Viewer, u128)> {
    let caller = &query.caller;
    let viewpoint = Viewpoint::of(catalog, &caller.place, &caller.identity)?;
    let Request { block, args, shape } = viewpoint.prepare(sql, &caller.identity, budget)?;
    let viewer = match viewpoint.reader() {
        Reader::Rules => Viewer::user(caller.clone(), &footprint.identity_parts),
        // The block has the role's policies, and its arguments have all that those read of the user.
        Reader::Role(_) | Reader::System => Viewer::anyone_like(caller, Vec::new()),
    };
    let mut handle = Digest::default();
    handle.number(query.handle(catalog, footprint));
    handle.number(viewpoint.schema.lineage.into());
    handle.number(digest_of(&(&args, sql.as_arrays)));
    let call = BlockCall {
        block,
        args,
        shape: Some(shape.into()),
    };
    Ok((call.into(), viewer, handle.finish()))
}
