//! SYNC results, as a graph of shared nodes that all stand at one position.
//!
//! ```text
//!  Ann's subscription ─ binding ─┐                          ┌─ binding ─ node: reactions of message 1
//!                          │     ├─ node: channel 7's last 50
//!  Bob's subscription ─ binding ─┘                          └─ binding ─ node: reactions of message 2
//!                          └─ binding ─ node: Bob's channels
//! ```
//!
//! A *node* keeps the result of one bound plan. A *binding* is one query for one user, and points to
//! the node that it was bound to. Both listen for what they have read: rows, the clock and the
//! results of subqueries. When what a binding read changes, it is bound again, and may move to
//! another node.
//!
//! A graph has no thread and does no I/O of its own. The tail steps the main one. A connection loads
//! what the main one lacks into a graph of its own, which is then merged.

mod binding;
mod change;
mod loader;
mod members;
mod node;
mod own_table;
mod registry;
mod select_state;
mod settle;
mod states;
mod step;

pub use binding::Member;
pub use members::Lookup;
pub use node::Node;
pub use own_table::Listening;
pub use registry::Graph;
pub use states::SharedStates;
pub use step::Outcome;
