//! How a live query is found and what it has cost, for `EXPLAIN LIVE`, `INFO FOR LIVE` and the log.
//! It names fields and tables, never a constant: those may come from hidden rows.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use parking_lot::Mutex;
use uuid::Uuid;

use super::bind::BoundSelect;
use super::graph::{Graph, Node};
use super::index::IndexEntry;
use super::query::Query;
use super::services::Services;
use super::watchers::{Watcher, Watchers};
use crate::catalog::Place;
use crate::object;
use crate::plan::Selection;
use crate::plan::links::Links;
use crate::query::{Inputs, KeyRanges};
use crate::value::text::Joined;
use crate::value::{Object, Value};

/// `INFO FOR LIVE` lists this many subscriptions, and as many connections.
const MAX_LISTED: usize = 1000;
const MAX_BRANCHES_SHOWN: usize = 64;
/// Many users hold the same query, and theirs turn costly together.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// How the predicate index finds a query.
pub struct Indexing {
    /// The shapes that it is stored under, or `None` if every change of its table concerns it.
    pub shapes: Option<Value>,
    /// Why it has none.
    pub reason: &'static str,
    /// Its WHERE or its rule leaves rows out, so an index could help.
    pub narrows: bool,
}

impl Indexing {
    /// `narrowing` is its selection, unless that passes every row.
    pub fn of(entries: &[IndexEntry], narrowing: Option<&Selection>, is_sync: bool) -> Self {
        Self {
            shapes: shapes(entries.iter().map(|entry| (&entry.key_ranges, &entry.links))),
            reason: why_unindexed(narrowing, is_sync),
            narrows: narrowing.is_some(),
        }
    }

    fn of_node(node: &Node) -> Self {
        let Some(BoundSelect { selection, .. }) = node.bound.select() else {
            return Self {
                shapes: shapes(node.first_ranges().map(|ranges| (ranges, &Links::None))),
                reason: "Nothing narrows its first table: every change of that concerns it",
                narrows: false,
            };
        };
        let narrowing = selection.narrows().then_some(&**selection);
        Self::of(node.dependencies.lock().own_table(), narrowing, true)
    }

    pub fn of_watcher(watcher: &Watcher) -> Self {
        Self::of(watcher.dependencies.own_table(), watcher.narrowing(), false)
    }
}

fn shapes<'a>(entries: impl IntoIterator<Item = (&'a KeyRanges, &'a Links)>) -> Option<Value> {
    let mut shapes = BTreeSet::new();
    for (key_ranges, links) in entries {
        for terms in key_ranges.alternatives().iter().take(MAX_BRANCHES_SHOWN) {
            if terms.is_empty() {
                return None;
            }
            let follows_links = *links != Links::None && terms.iter().any(|term| term.path.len() > 1);
            shapes.insert(format!(
                "{}{}",
                Joined(terms, " AND "),
                if follows_links { " (through links)" } else { "" }
            ));
        }
    }
    Some(shapes.into_iter().map(Value::from).collect())
}

fn why_unindexed(narrowing: Option<&Selection>, is_sync: bool) -> &'static str {
    let Some(Selection { rule, filter, .. }) = narrowing else {
        return "Nothing narrows it: every change of the table concerns it";
    };
    let conditions = [&*rule.residual, filter];
    let has_tests = conditions
        .iter()
        .any(|condition| !KeyRanges::of(condition, &|_| true).is_everything());
    let reads_clock = conditions
        .iter()
        .any(|condition| Inputs::of(condition, &|_| None).clock);
    if has_tests {
        "Its tests are of computed fields, or would pass for a hidden or missing value"
    } else if reads_clock && !is_sync {
        "Nothing compares a field with a constant: time::now() counts as one only under SYNC. Use SYNC, or pass the time as a param"
    } else {
        "Neither WHERE nor the table's rule compares a field with a constant by =, IN, CONTAINS, @@, a range or string::starts_with. Under OR, every branch must"
    }
}

/// A watcher, or the node of a SYNC result.
pub struct Profile {
    /// Of one of its members.
    query: Arc<Query>,
    indexing: Indexing,
    cost: Duration,
    state_bytes: usize,
    members: Vec<Uuid>,
}

impl Profile {
    pub fn of_watcher(watcher: &Watcher) -> Self {
        Self {
            query: watcher.query.clone(),
            indexing: Indexing::of_watcher(watcher),
            cost: watcher.cost.0,
            state_bytes: watcher.charge.bytes(),
            members: watcher.members.iter().map(|member| member.id).collect(),
        }
    }

    /// `None` if nobody holds it.
    pub fn of_node(graph: &Graph, node: &Node) -> Option<Self> {
        Some(Self {
            query: graph.members_of(node.id).next()?.prepared.query.clone(),
            indexing: Indexing::of_node(node),
            cost: node.cost.0,
            state_bytes: node.charge.bytes(),
            members: graph.members_of(node.id).map(|member| member.subscription.id).collect(),
        })
    }

    fn describe(&self) -> Object {
        let Indexing { shapes, reason, .. } = &self.indexing;
        object! {
            "indexed" => shapes.is_some(),
            "reason" => shapes.is_none().then_some(*reason),
            "index" => shapes.clone(),
            "evaluation_time" => self.cost,
            "state_bytes" => self.state_bytes,
            "shared_by" => self.members.len(),
        }
    }
}

/// Warns of a query that has turned costly, if an index could have spared that.
pub fn report_if_unindexed(profile: &Profile, services: &Services) {
    static LAST_WARNING: Mutex<Option<Instant>> = Mutex::new(None);
    if profile.indexing.shapes.is_some() || !profile.indexing.narrows {
        return;
    }
    services.stats.costly_scans.inc();
    let mut last = LAST_WARNING.lock();
    if last.is_some_and(|last| last.elapsed() < BETWEEN_WARNINGS) {
        return;
    }
    *last = Some(Instant::now());
    tracing::warn!(
        time = ?profile.cost,
        identity = ?profile.query.caller.identity.actor.to_string(),
        query = ?profile.query.redacted(),
        reason = profile.indexing.reason,
        "a costly subscription is not indexed"
    );
}

/// What only the tail knows of the costliest subscriptions.
#[derive(Default)]
pub struct Costliest(pub AHashMap<Uuid, Arc<Described>>);

pub struct Described {
    pub cost: Duration,
    pub fields: Object,
}

impl Costliest {
    pub fn of(graph: &Graph, watchers: &Watchers, within: &Place) -> Self {
        let watchers = watchers
            .iter()
            .map(|(_, watcher)| watcher)
            .filter(|watcher| within.contains(&watcher.query.caller.place));
        let watchers =
            first_listed(watchers.map(|watcher| (Reverse(watcher.cost.0), watcher))).map(Profile::of_watcher);
        let nodes = graph
            .results()
            .filter(|node| within.contains(&node.bound.viewer.caller.place));
        let nodes = first_listed(nodes.map(|node| (Reverse(node.cost.0), node)))
            .filter_map(|node| Profile::of_node(graph, node));
        let profiles = first_listed(watchers.chain(nodes).map(|profile| (Reverse(profile.cost), profile)));
        let members = profiles.flat_map(|profile| {
            let described = Arc::new(Described {
                cost: profile.cost,
                fields: profile.describe(),
            });
            profile
                .members
                .into_iter()
                .map(move |member| (member, described.clone()))
        });
        Self(members.take(MAX_LISTED).collect())
    }
}

/// The items with the least keys, in order. The rest are not sorted, since the tail waits for this.
pub fn first_listed<K: Ord + Copy, T>(keyed: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = T> {
    let mut keyed: Vec<_> = keyed.collect();
    if keyed.len() > MAX_LISTED {
        keyed.select_nth_unstable_by_key(MAX_LISTED, |(key, _)| *key);
        keyed.truncate(MAX_LISTED);
    }
    keyed.sort_by_key(|(key, _)| *key);
    keyed.into_iter().map(|(_, item)| item)
}
