//! The database's own functions give PostgreSQL's rows or its SQLSTATE: guards, handlers, many branches and domains.

use serde_json::Value;

use super::app::App;
use super::seeded::referee::{self, Referee};
use super::viewer::Answer;

const SCHEMA: &str = include_str!("schema.sql");
/// One on each line.
const QUERIES: &str = include_str!("queries.sql");

const WRITES: &str = "UPDATE members SET level = 2 WHERE team = 2;
    DELETE FROM members WHERE team = 1;
    INSERT INTO members VALUES (person(2), 3, 3);
    UPDATE notes SET code = '50' WHERE id = 2;
    INSERT INTO notes VALUES (6, 3, '-', NULL)";

/// The rows in one order, or the SQLSTATE.
fn comparable(answer: Answer) -> Result<Vec<Value>, String> {
    let mut rows = answer.map_err(|refusal| refusal.code)?;
    rows.iter_mut().for_each(Value::sort_all_objects);
    rows.sort_by_key(Value::to_string);
    Ok(rows)
}

#[tokio::test]
async fn functions_answer_as_in_postgres() {
    let app = App::start(&format!("{SCHEMA} {}", referee::FUNCTIONS)).await;
    let mut referee = Referee::new(&app.database);
    let queries: Vec<&str> = QUERIES.lines().collect();
    let mut members = Vec::new();
    for number in 1..=3 {
        let mut member = app.member(number).await;
        for query in &queries {
            member.hold(query).await;
        }
        members.push(member);
    }
    for writes in ["SELECT", WRITES] {
        app.database.run(writes);
        for member in &mut members {
            member.catch_up().await;
            referee.ask(&[&member.claims], &queries);
            for (place, query) in queries.iter().enumerate() {
                let expected = comparable(referee.answer());
                assert_eq!(comparable(member.once(query, &[]).await), expected, "{query}");
                // One that has failed stays ended.
                if let live @ Ok(_) = member.results[place].answer() {
                    assert_eq!(comparable(live), expected, "LIVE {query}");
                }
            }
        }
    }
}
