//! Tails the commits up to the watermark and tells each subscription what it may see of them.
//!
//! | Module | Its job |
//! |---|---|
//! | `bind` | Turns a query and a user into a plan that other users can share |
//! | `result` | What one plan keeps of its result, and how a change moves that |
//! | `stages` | The same for a plan in SQL |
//! | `graph` | The SYNC results and their subqueries, as shared nodes |
//! | `watchers` | Plain live queries and commit feeds |
//! | `index` | The predicate index, which finds the few of those that a change concerns |
//! | `tail` | The one thread that takes them through each slice of commits |
//! | `deliver` | Hands the frames to the connections |
//! | `progress`, `catch_up`, `task` | Bring a new, resumed or slow subscription to the tail |
//! | `account`, `pace` | Budgets of time and state |

mod account;
mod bind;
mod catch_up;
mod cursor;
mod deliver;
mod dependencies;
mod explain;
mod graph;
mod growth;
mod handle;
mod inbox;
pub mod index;
mod inspect;
mod pace;
mod prefetch;
mod prepared;
mod profile;
mod progress;
mod query;
mod read;
mod reason;
mod result;
mod row_frames;
mod services;
mod slice;
mod snapshot;
mod stages;
mod stats;
mod subscribe;
mod subscriber;
mod subscriptions;
mod tail;
mod task;
mod watchers;

pub use cursor::Cursor;
pub use handle::{Router, load_threads};
pub use inspect::Connected;
pub use reason::Reason;
pub use services::Options;
pub use slice::Moment;
pub use subscribe::Pending;
pub use subscriber::{Outlet, Subscriber, Subscription};
