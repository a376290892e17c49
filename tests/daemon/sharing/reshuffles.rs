//! One commit changes many users' rights, so that some come to a result that others are leaving.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::chat::{IN_ARRAY, IN_FUNCTION, IN_SUBQUERY, Schema};
use super::for_each;
use crate::support::setting;

const USERS: usize = 5;
const ROOMS: usize = 6;

const QUERIES: [&str; 4] = [
    "id, body FROM message",
    "id, at FROM message ORDER BY at DESC LIMIT 3",
    "room, count() AS messages FROM message GROUP BY room",
    "id, (SELECT VALUE id FROM message WHERE room.public = $parent.public ORDER BY id) AS readable FROM room",
];

/// Puts each user in a room or two, and writes a message.
fn reshuffle(random: &mut StdRng, round: usize) -> String {
    let mut statements = String::from("DELETE member; UPDATE room SET members = [];");
    for user in 0..USERS {
        for _ in 0..if random.random_ratio(1, 5) { 2 } else { 1 } {
            let room = random.random_range(0..ROOMS);
            statements += &format!("CREATE member SET user = user:{user}, room = room:{room};");
            statements += &format!("UPDATE room:{room} SET members += user:{user};");
        }
    }
    let room = random.random_range(0..ROOMS);
    statements
        + &format!(
            "CREATE message SET room = room:{room}, author = user:author, body = 'new', at = {}",
            1000 + round
        )
}

#[tokio::test]
async fn users_who_take_one_anothers_rights_each_get_their_own_rows() {
    let schemas = [IN_SUBQUERY, IN_FUNCTION, IN_ARRAY].map(Schema::declared);
    for_each(schemas, async |schema| {
        let mut random = StdRng::seed_from_u64(setting("SEED", 1));
        let mut app = schema.start().await;
        for room in 0..ROOMS {
            app.post(room, 2).await;
        }
        for user in 0..USERS {
            app.open(user, &QUERIES).await;
        }
        for round in 0..setting("ROUNDS", 15) as usize {
            app.write(&reshuffle(&mut random, round)).await;
            app.verify().await;
        }
    })
    .await;
}
