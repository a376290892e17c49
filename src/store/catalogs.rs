//! The catalogs that were last parsed from stored rows. After a restart or a migration, thousands of
//! clients resume from commits that have the same one.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::catalog::{Address, Catalog};
use crate::error::Result;
use crate::value::cbor;

const KEPT: usize = 4;

type Rows = Vec<Vec<u8>>;

#[derive(Default)]
pub struct Catalogs(Mutex<VecDeque<(Rows, Arc<Catalog>)>>);

impl Catalogs {
    pub fn parsed(&self, rows: Rows) -> Result<Arc<Catalog>> {
        if let Some((_, catalog)) = self.0.lock().iter().find(|(kept, _)| *kept == rows) {
            return Ok(catalog.clone());
        }
        let mut catalog = Catalog::default();
        for row in &rows {
            let row = cbor::load(row)?;
            catalog.apply(&Address::of(&row)?, Some(&row))?;
        }
        let (catalog, mut kept) = (Arc::new(catalog), self.0.lock());
        kept.truncate(KEPT - 1);
        kept.push_front((rows, catalog.clone()));
        Ok(catalog)
    }
}
