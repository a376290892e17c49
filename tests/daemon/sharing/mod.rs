//! What results cost when many users hold them under rules that read other tables. Work is counted, never timed.

mod chat;
mod edges;
mod explain;
mod fairness;
mod functions;
mod groups;
mod links;
mod memberships;
mod messages;
mod opening;
mod parked;
mod reshuffles;
mod room;
mod unread;
mod work;

use std::fmt::Debug;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

/// Runs the test for each case, also after one has failed, and then names all that failed.
async fn for_each<Case: Debug>(cases: impl IntoIterator<Item = Case>, test: impl AsyncFn(&Case)) {
    let mut failed = String::new();
    for case in cases {
        println!("{case:?}");
        if AssertUnwindSafe(test(&case)).catch_unwind().await.is_err() {
            failed += &format!("\n{case:?}");
        }
    }
    assert!(failed.is_empty(), "these cases failed:{failed}");
}
