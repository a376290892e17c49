//! The catalogs that were last parsed from stored rows. After a restart or a migration, thousands of
//! clients resume from commits that have the same one.

use std::sync::Arc;

use quick_cache::sync::Cache;

use crate::catalog::{Address, Catalog};
use crate::error::Result;
use crate::value::cbor;

const CAPACITY: usize = 4;

type EncodedRows = Vec<Vec<u8>>;

pub struct CatalogCache(Cache<EncodedRows, Arc<Catalog>>);

impl Default for CatalogCache {
    fn default() -> Self {
        Self(Cache::new(CAPACITY))
    }
}

impl CatalogCache {
    pub fn parsed(&self, rows: EncodedRows) -> Result<Arc<Catalog>> {
        if let Some(catalog) = self.0.get(&rows) {
            return Ok(catalog);
        }
        let mut catalog = Catalog::default();
        for row in &rows {
            let row = cbor::load(row)?;
            catalog.apply(&Address::of(&row)?, Some(&row))?;
        }
        let catalog = Arc::new(catalog);
        self.0.insert(rows, catalog.clone());
        Ok(catalog)
    }
}
