//! Compares what the users hold with what PostgreSQL gives them under its own policies. A difference is a panic.

use crate::app::Screen;
use crate::postgres::Postgres;
use crate::system::{Results, System};

/// One user in this many joins or leaves what they have open.
const TOGGLE_EVERY: usize = 5;

/// Compares every result, changes what some users may read, and compares again.
pub async fn results_and_access(postgres: &Postgres, system: &mut impl System, screens: &[Screen]) {
    let before = compare(postgres, system, screens, "after the writes").await;

    // Start at the fifth, to include every tenth user. Those are not members of what they have open.
    let toggled: Vec<usize> = (TOGGLE_EVERY - 1..screens.len()).step_by(TOGGLE_EVERY).collect();
    postgres.toggle_access(toggled.iter().map(|&index| &screens[index]));

    let after = compare(postgres, system, screens, "after some joined or left").await;
    for index in toggled {
        assert!(
            before[index] != after[index],
            "joining or leaving changed nothing for {}",
            screens[index].user
        );
    }
}

/// Gives PostgreSQL's results.
async fn compare<S: System>(postgres: &Postgres, system: &mut S, screens: &[Screen], when: &str) -> Results {
    let app = postgres.app;
    let results = postgres.results(screens);
    let held = system.results().await;
    assert_eq!(held.len(), screens.len());
    for ((screen, held), results) in screens.iter().zip(held).zip(&results) {
        assert_eq!(held.len(), app.queries.len());
        assert_eq!(results.len(), app.queries.len());
        for ((query, mut held), expected) in app.queries.iter().zip(held).zip(results) {
            let mut expected = expected.clone();
            expected.iter_mut().for_each(|row| S::adapt(app, row));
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
                    screen.user
                );
            }
        }
    }
    results
}
