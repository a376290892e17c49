//! Lets a connection that is loading take a subquery's state from whoever has read it already.
//!
//! Two users' lists of channels are different results, but both count the messages of channel 7. The
//! second is loaded apart from the main graph, and would read that channel again. Only a node that
//! depends on nothing but its own table is passed on, since its state is then all there is to it.

use ahash::AHashMap;
use parking_lot::RwLock;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::error::{Error, Result};
use crate::router::result::ResultState;
use crate::store::Versionstamp;

/// About what a load has to read to cost more than keeping its result for others does.
pub const COSTLY_ROWS: u64 = 64;

/// A larger state is not worth copying each time that it changes.
const MAX_WEIGHT: usize = 16 << 10;
const CAPACITY: u64 = 16 << 20;
const EXPECTED_STATES: usize = 4096;
const ENTRY_WEIGHT: usize = 512;

/// A node's key, and a commit.
type Key = (u128, Versionstamp);

pub struct SharedStates {
    /// Of the main graph's nodes, by key. Each holds from its commit up to the tail's position.
    of_main_graph: RwLock<AHashMap<u128, (Versionstamp, ResultState)>>,
    /// What connections have loaded lately. Each holds only at its commit.
    loaded: Cache<Key, Loaded, StateWeights>,
}

#[derive(Clone)]
pub struct Loaded {
    pub state: ResultState,
    /// Reading it took many rows.
    pub was_costly: bool,
}

#[derive(Clone)]
struct StateWeights;

impl Weighter<Key, Loaded> for StateWeights {
    fn weight(&self, _: &Key, loaded: &Loaded) -> u64 {
        (ENTRY_WEIGHT + loaded.state.weight()) as u64
    }
}

/// Why a load was not put into the cache.
enum Uncached {
    TooHeavy(Loaded),
    Failed(Error),
}

impl Default for SharedStates {
    fn default() -> Self {
        Self {
            of_main_graph: RwLock::default(),
            loaded: Cache::with_weighter(EXPECTED_STATES, CAPACITY, StateWeights),
        }
    }
}

impl SharedStates {
    /// Says what a node of the main graph keeps from this commit on. False if that is too large to offer.
    pub fn offer(&self, key: u128, since: Versionstamp, state: &ResultState) -> bool {
        let is_light = state.weight() <= MAX_WEIGHT;
        if is_light {
            self.of_main_graph.write().insert(key, (since, state.clone()));
        }
        is_light
    }

    pub fn withdraw(&self, key: u128) {
        self.of_main_graph.write().remove(&key);
    }

    pub fn withdraw_all(&self) {
        self.of_main_graph.write().clear();
    }

    /// The state of a node at a commit that the tail has reached. It waits if another connection is
    /// loading the same, so it must not be called on the tail.
    pub fn get_or_load(&self, key: u128, at: Versionstamp, load: impl FnOnce() -> Result<Loaded>) -> Result<Loaded> {
        if let Some((since, state)) = self.of_main_graph.read().get(&key)
            && *since <= at
        {
            return Ok(Loaded {
                state: state.clone(),
                was_costly: true,
            });
        }
        let cached = self.loaded.get_or_insert_with(&(key, at), || match load() {
            Ok(loaded) if loaded.state.weight() > MAX_WEIGHT => Err(Uncached::TooHeavy(loaded)),
            loaded => loaded.map_err(Uncached::Failed),
        });
        match cached {
            Ok(loaded) | Err(Uncached::TooHeavy(loaded)) => Ok(loaded),
            Err(Uncached::Failed(error)) => Err(error),
        }
    }
}
