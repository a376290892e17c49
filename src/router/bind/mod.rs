//! Turns "this SELECT, for this user" into a plan that says nothing about the user, where it can.
//!
//! A [`Call`] is a SELECT, in either language, with its inputs. Binding it for a [`Viewer`] answers every question that does
//! not depend on the row, such as "is this user in channel 7?", and gives a [`BoundPlan`]. Users whose
//! answers are the same get bound plans with the same key, and so share one node.
//!
//! A shared plan is evaluated with no identity at all. If it turns out to need one, evaluation fails
//! with `Cause::NeedsIdentity`, and the subscription is bound again with its identity in the key. So a
//! wrong guess about sharing costs time, and cannot show one user another's rows.

mod bound;
mod call;
mod lower;
mod select_call;
mod sharing;
mod viewer;

pub use bound::{Binder, Bound, BoundBlock, BoundPlan, BoundSelect, Sharing};
pub use call::{BlockCall, Call, CallForm};
pub use lower::{check, with_semi_joins};
pub use select_call::SelectCall;
pub use sharing::answers;
pub use viewer::{Viewer, add_selection};
