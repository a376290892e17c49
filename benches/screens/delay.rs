//! The delay from writing a row, such as a message, to each screen that shows it.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use crate::app::TimedRows;
use crate::postgres::Postgres;
use crate::user::User;

/// Has the users apply the frames that the writes brought, and gives every delay, the shortest first.
///
/// A daemon that is behind may skip a message and send only a later one. The skipped one counts as arriving with it.
pub async fn collect(postgres: &Postgres, users: &mut [User]) -> Vec<Duration> {
    let timed = &postgres.app.timed_rows;
    let mut written: BTreeMap<String, Vec<Timestamp>> = BTreeMap::new();
    for row in postgres.rows(timed.written) {
        written
            .entry(row[timed.key].clone())
            .or_default()
            .push(row[timed.time].parse().unwrap());
    }

    let of_users = join_all(users.iter_mut().map(|user| delays_of(user, timed, &written))).await;
    let mut delays = of_users.concat();
    delays.sort();
    delays
}

async fn delays_of(user: &mut User, timed: &TimedRows, written: &BTreeMap<String, Vec<Timestamp>>) -> Vec<Duration> {
    let mut delays = Vec::new();
    let mut before = times_shown(timed, user);
    let on_checkpoint = |user: &User, arrived: Timestamp| {
        let after = times_shown(timed, user);
        for (key, newest) in &after {
            // A key that is new to the screen is a channel just joined. Its messages were not on their way.
            let Some(previous) = before.get(key) else { continue };
            for time in written.get(key).into_iter().flatten() {
                if previous < time && time <= newest {
                    delays.push(arrived.duration_since(*time).unsigned_abs());
                }
            }
        }
        before = after;
    };
    user.catch_up(on_checkpoint).await;
    delays
}

/// The time that the user's screen shows for each key.
fn times_shown(timed: &TimedRows, user: &User) -> BTreeMap<String, Timestamp> {
    let mut times = BTreeMap::new();
    for row in user.rows(timed.query) {
        let time = row.get(timed.time).map_or(Timestamp::MIN, |text| text.parse().unwrap());
        times.insert(row[timed.key].clone(), time);
    }
    times
}
