//! Compares a list of queries with PostgreSQL: they must give its rows or its SQLSTATE.

use serde_json::Value;

use super::app::App;
use super::seeded::referee::{self, Referee};
use super::viewer::Answer;

/// The rows in one order, or the SQLSTATE.
pub fn comparable(answer: Answer) -> Result<Vec<Value>, String> {
    let mut rows = answer.map_err(|refusal| refusal.code)?;
    rows.iter_mut().for_each(Value::sort_all_objects);
    rows.sort_by_key(Value::to_string);
    Ok(rows)
}

/// `queries` has one on each line. Three members run each once and live, before the changes and after them.
pub async fn assert_answers_as_postgres(schema: &str, queries: &str, changes: &str) {
    let app = App::start(&format!("{schema} {}", referee::FUNCTIONS)).await;
    let mut referee = Referee::new(&app.database);
    let queries: Vec<&str> = queries.lines().collect();
    let mut members = Vec::new();
    for number in 1..=3 {
        let mut member = app.member(number).await;
        for query in &queries {
            member.hold(query).await;
        }
        members.push(member);
    }
    for sql in ["SELECT", changes] {
        app.database.run(sql);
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
