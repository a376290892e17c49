//! Lets many connections that need the same node wait for one of them to load it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use ahash::AHashMap;
use tokio::sync::watch;

/// Whoever loaded a node may go on to something costly before the node is merged. Others wait no longer than this for that.
const MERGE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Idle,
    Running,
    Loaded,
    /// The node is in the main graph, or will not get there.
    Done,
}

pub struct SharedLoad(watch::Sender<Stage>);

/// The loads that someone is waiting for, by the key of their node. The tail owns it.
#[derive(Default)]
pub struct SharedLoads(AHashMap<u128, Weak<SharedLoad>>);

/// Whose turn it is to load.
pub enum Turn {
    Ours(LoadGuard),
    Theirs,
}

/// Dropping it tells those who wait to look again.
pub struct LoadGuard(Arc<SharedLoad>);

impl SharedLoads {
    pub fn of(&mut self, key: u128) -> Arc<SharedLoad> {
        let known = self.0.get(&key).and_then(Weak::upgrade);
        if let Some(load) = known.filter(|load| *load.0.borrow() != Stage::Done) {
            return load;
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, load| load.strong_count() > 0);
            let room = self.0.len();
            self.0.reserve(room);
        }
        let load = SharedLoad::unshared();
        self.0.insert(key, Arc::downgrade(&load));
        load
    }
}

impl SharedLoad {
    pub fn unshared() -> Arc<Self> {
        Arc::new(Self(watch::Sender::new(Stage::Idle)))
    }

    /// It falls to whoever gets a thread first, so that nobody waits for a connection that is itself waiting.
    pub fn begin(self: &Arc<Self>) -> Turn {
        let is_first = self.0.send_if_modified(|stage| {
            let is_idle = *stage == Stage::Idle;
            if is_idle {
                *stage = Stage::Running;
            }
            is_idle
        });
        if is_first {
            Turn::Ours(LoadGuard(self.clone()))
        } else {
            Turn::Theirs
        }
    }

    /// Waits for another connection's turn to end.
    pub async fn finished(&self) {
        let mut stage = self.0.subscribe();
        _ = stage.wait_for(|stage| *stage != Stage::Running).await;
        _ = tokio::time::timeout(MERGE_PATIENCE, stage.wait_for(|stage| *stage == Stage::Done)).await;
    }
}

impl LoadGuard {
    pub fn mark_loaded(&self) {
        self.0.0.send_replace(Stage::Loaded);
    }
}

impl Drop for LoadGuard {
    fn drop(&mut self) {
        self.0.0.send_replace(Stage::Done);
    }
}
