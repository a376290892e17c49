//! What each method of the protocol does, and the sessions that it runs in.
//!
//! [`Client`] is one connection. Its methods are in these files, and each file calls only those above it.
//!
//! | File | Its job |
//! |---|---|
//! | `client` | Whether a session may run statements, and when it ends |
//! | `sign_in` | Changes who a session is |
//! | `live` | Starts and ends subscriptions |
//! | `interactive` | Begins and ends the transactions that span requests |
//! | `query` | Runs statements |
//! | `surrealql`, `sql`, `named` | Read the params and options of `query`, `sql` and `named`, and run them |
//! | `only_named` | Which methods users may call |
//! | `backup` | Hands out a backup |
//! | `methods` | Checks each method's params, and calls the above |

mod answer;
mod backup;
mod client;
mod context;
mod crud;
mod held;
mod interactive;
mod live;
mod methods;
mod named;
mod only_named;
mod options;
mod params;
mod query;
mod roster;
mod session;
mod sign_in;
mod sql;
mod state;
mod surrealql;
mod transaction;
mod turn;
mod wrong_language;

pub use answer::{Answer, EarlyReply, bug};
pub use client::Client;
pub use roster::Roster;
pub use turn::Slots;
