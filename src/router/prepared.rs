//! A SYNC query, checked against one catalog and ready to be bound.

use std::sync::{Arc, Weak};

use super::bind::{Call, Viewer};
use super::query::Query;
use crate::catalog::Catalog;
use crate::error::{Result, bail};
use crate::query::Inputs;
use crate::query::syntax::Live;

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
    pub fn new(query: Arc<Query>, catalog: &Arc<Catalog>) -> Result<Self> {
        let Live::Sync(select) = &*query.live else {
            bail!("This is not a SYNC query")
        };
        let footprint = query.footprint(catalog);
        if let Some(function) = footprint.inputs.random {
            bail!(
                "SYNC cannot keep a result that calls {function}(), in the query or in a rule or computed field that it uses: it would differ each time. Store the value, or pass it as a param"
            );
        }
        for bound in select.limit.iter().chain(&select.start) {
            let inputs = Inputs::of(bound, &|name| catalog.function(&query.caller.place, name));
            if inputs.records || inputs.clock {
                bail!("Under SYNC, LIMIT and START must be constants or params");
            }
        }
        let call = Call::of_query(
            select.clone(),
            query.table.clone(),
            query.vars.clone(),
            query.reads_other_tables(&footprint),
        );
        Ok(Self {
            call: call.into(),
            viewer: Viewer::user(query.caller.clone(), &footprint.identity_parts).into(),
            handle: query.handle(catalog, &footprint),
            catalog: Arc::downgrade(catalog),
            query,
        })
    }

    pub fn is_for(&self, query: &Arc<Query>, catalog: &Arc<Catalog>) -> bool {
        Arc::ptr_eq(&self.query, query) && std::ptr::eq(self.catalog.as_ptr(), Arc::as_ptr(catalog))
    }
}
