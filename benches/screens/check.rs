//! Compares what the users hold with what PostgreSQL gives them under its own policies. A difference is a panic.

use futures_util::future::join_all;

use crate::app::Screen;
use crate::postgres::Postgres;
use crate::rows::Row;
use crate::user::User;

/// One user in this many joins or leaves what they have open.
const TOGGLE_EVERY: usize = 5;

/// Compares every result, changes what some users may read, and compares again.
pub async fn results_and_access(postgres: &Postgres, users: &mut [User]) {
    let before = compare(postgres, users, "after the writes").await;

    // Start at the fifth, to include every tenth user. Those are not members of what they have open, so they join.
    let toggled: Vec<usize> = (TOGGLE_EVERY - 1..users.len()).step_by(TOGGLE_EVERY).collect();
    let screens: Vec<Screen> = toggled.iter().map(|&index| users[index].screen.clone()).collect();
    postgres.toggle_access(&screens);

    let after = compare(postgres, users, "after some joined or left").await;
    for index in toggled {
        assert!(
            before[index] != after[index],
            "joining or leaving changed nothing for {}",
            users[index].screen.user
        );
    }
}

/// Gives PostgreSQL's results.
async fn compare(postgres: &Postgres, users: &mut [User], when: &str) -> Vec<Vec<Vec<Row>>> {
    let screens: Vec<Screen> = users.iter().map(|user| user.screen.clone()).collect();
    let results = postgres.results(&screens);
    join_all(users.iter_mut().map(|user| user.catch_up(|_, _| {}))).await;
    for (user, results) in users.iter().zip(&results) {
        assert_eq!(results.len(), postgres.app.queries.len());
        for (query, expected) in postgres.app.queries.iter().zip(results) {
            let mut held = user.rows(query.name);
            let mut expected = expected.clone();
            if !query.is_ordered {
                held.sort();
                expected.sort();
            }
            for index in 0..held.len().max(expected.len()) {
                assert_eq!(
                    held.get(index),
                    expected.get(index),
                    "{when}, row {index} of `{}` for user {} is not PostgreSQL's (on the right)",
                    query.name,
                    user.screen.user
                );
            }
        }
    }
    results
}
