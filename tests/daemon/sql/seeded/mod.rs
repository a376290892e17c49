//! Random schemas, policies, queries and writes. After each step, every user's live results must be what
//! PostgreSQL answers for that user, through resumes, restarts and changes of policies, grants and functions.
//!
//! A *round* has a database and a daemon of its own. `SEED` is that of the first round, and each later one has the next
//! number, so a round that fails can be run alone. `COMPARISONS` says how long to go on.

mod dice;
mod expression;
mod from;
mod query;
pub(super) mod referee;
mod rights;
mod round;
mod schema;
mod tally;
mod values;
mod writes;

use self::round::Round;
use self::tally::Tally;
use super::app::cluster;
use crate::support::setting;

const STEPS_PER_ROUND: usize = 20;

#[tokio::test]
async fn every_users_live_results_are_postgresqls() {
    let comparisons = setting("COMPARISONS", 300);
    let cluster = cluster();
    let mut tally = Tally::default();
    let mut seed = setting("SEED", 1);
    while tally.comparisons < comparisons {
        let mut round = Round::start(&cluster, seed, &mut tally).await;
        for number in 1..=STEPS_PER_ROUND {
            round.step(number).await;
            if round.tally.comparisons >= comparisons {
                break;
            }
        }
        round.finish().await;
        seed += 1;
    }
    println!("{} comparisons with no difference: {tally:#?}", tally.comparisons);
    tally.assert_thorough();
}
