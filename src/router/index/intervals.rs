//! Finds the ranges that contain a value: a treap ordered by start, in which each node knows the
//! furthest end below it.
//!
//! Each bound carries the first bytes of its key form, so that most comparisons touch only the node.

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use super::listener::Listener;
use crate::value::{Range, Value, key};

#[derive(Default)]
pub struct Intervals(Tree);

type Tree = Option<Box<Node>>;

struct Node {
    start: u64,
    own: End,
    furthest: End,
    /// The prefix of the furthest end on the left, kept here so that a search need not go there to turn back.
    left_reach: u64,
    listener: Listener,
    priority: u32,
    below: [Tree; 2],
}

#[derive(Clone)]
struct End {
    prefix: u64,
    range: Arc<Range>,
}

fn prefix(value: &Value) -> u64 {
    let mut bytes = Vec::with_capacity(32);
    key::write(value, &mut bytes);
    bytes.resize(8, 0);
    bytes.iter().fold(0, |prefix, byte| prefix << 8 | u64::from(*byte))
}

fn limit(bound: &Bound<Value>) -> Option<&Value> {
    match bound {
        Bound::Included(value) | Bound::Excluded(value) => Some(value),
        Bound::Unbounded => None,
    }
}

impl End {
    fn exceeds(&self, other: &Self) -> bool {
        self.prefix
            .cmp(&other.prefix)
            .then_with(|| limit(&self.range.end).cmp(&limit(&other.range.end)))
            .is_gt()
    }

    fn reaches(&self, (prefix, value): (u64, &Value)) -> bool {
        self.prefix > prefix || (self.prefix == prefix && limit(&self.range.end).is_none_or(|end| end >= value))
    }
}

impl Node {
    fn new(range: &Arc<Range>, listener: Listener) -> Self {
        let own = End {
            prefix: limit(&range.end).map_or(u64::MAX, prefix),
            range: range.clone(),
        };
        Self {
            start: limit(&range.start).map_or(0, prefix),
            furthest: own.clone(),
            left_reach: 0,
            own,
            listener,
            priority: rand::random(),
            below: [None, None],
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        let (own, others) = (&self.own.range, &other.own.range);
        let whole = || Value::Range(own.clone()).cmp(&Value::Range(others.clone()));
        self.start
            .cmp(&other.start)
            .then_with(whole)
            .then(self.listener.cmp(&other.listener))
    }

    fn refresh(&mut self) {
        self.left_reach = self.below[0].as_ref().map_or(0, |left| left.furthest.prefix);
        let ends = self.below.iter().flatten().map(|child| &child.furthest);
        self.furthest = ends
            .fold(&self.own, |best, end| if end.exceeds(best) { end } else { best })
            .clone();
    }
}

impl Intervals {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// False if it was there.
    pub fn insert(&mut self, range: &Arc<Range>, listener: Listener) -> bool {
        insert(&mut self.0, Box::new(Node::new(range, listener)))
    }

    pub fn remove(&mut self, range: &Arc<Range>, listener: Listener) -> bool {
        remove(&mut self.0, &Node::new(range, listener))
    }

    /// An unknown value is in every range.
    pub fn containing(&self, value: Option<&Value>, found: &mut Vec<Listener>) {
        collect(&self.0, value.map(|value| (prefix(value), value)), found);
    }
}

fn insert(tree: &mut Tree, new: Box<Node>) -> bool {
    let Some(node) = tree else {
        *tree = Some(new);
        return true;
    };
    let order = new.compare(node);
    let side = usize::from(order.is_gt());
    if order.is_eq() || !insert(&mut node.below[side], new) {
        return false;
    }
    let priority = node.priority;
    if let Some(mut child) = node.below[side].take_if(|child| child.priority > priority) {
        node.below[side] = child.below[1 - side].take();
        node.refresh();
        std::mem::swap(node, &mut child);
        node.below[1 - side] = Some(child);
    }
    node.refresh();
    true
}

fn remove(tree: &mut Tree, old: &Node) -> bool {
    let Some(node) = tree else { return false };
    let order = old.compare(node);
    if order.is_eq() {
        *tree = join(node.below[0].take(), node.below[1].take());
        return true;
    }
    let removed = remove(&mut node.below[usize::from(order.is_gt())], old);
    node.refresh();
    removed
}

fn join(low: Tree, high: Tree) -> Tree {
    let mut top = match (low, high) {
        (Some(mut low), Some(high)) if low.priority > high.priority => {
            low.below[1] = join(low.below[1].take(), Some(high));
            low
        }
        (low, Some(mut high)) => {
            high.below[0] = join(low, high.below[0].take());
            high
        }
        (low, None) => return low,
    };
    top.refresh();
    Some(top)
}

fn collect(tree: &Tree, point: Option<(u64, &Value)>, found: &mut Vec<Listener>) {
    let Some(node) = tree
        .as_ref()
        .filter(|node| point.is_none_or(|point| node.furthest.reaches(point)))
    else {
        return;
    };
    if point.is_none_or(|(prefix, _)| prefix <= node.left_reach) {
        collect(&node.below[0], point, found);
    }
    let has_started = |(prefix, value): (u64, &Value)| {
        node.start < prefix || (node.start == prefix && limit(&node.own.range.start).is_none_or(|start| start <= value))
    };
    if point.is_none_or(has_started) {
        if point.is_none_or(|point| node.own.reaches(point) && node.own.range.contains(point.1)) {
            found.push(node.listener);
        }
        collect(&node.below[1], point, found);
    }
}
