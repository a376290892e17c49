//! One random database, with users who hold random queries while it changes.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::dice::Dice;
use super::query::Query;
use super::referee::{FUNCTIONS, Referee};
use super::schema::Schema;
use super::tally::{Tally, Verdict, describe};
use super::{rights, writes};
use crate::sql::app::{App, person};
use crate::sql::viewer::{Answer, Live, Viewer};
use crate::support::eventually;
use crate::support::postgres::Cluster;

/// Each user holds them all.
const QUERIES: usize = 12;
const NEW_QUERIES_PER_STEP: usize = 2;
/// How often a query that has no rows is put back for another.
const REDRAWS: usize = 2;

pub struct Round<'a> {
    seed: u64,
    dice: Dice,
    schema: Schema,
    app: App,
    referee: Referee,
    users: Vec<User>,
    queries: Vec<Query>,
    /// The places of queries that were refused or wrong, and are not compared again.
    spent: Vec<usize>,
    /// All that was run after the schema was made.
    history: Vec<String>,
    /// How much of it came before this step.
    earlier: usize,
    differences: usize,
    pub tally: &'a mut Tally,
}

struct User {
    viewer: Viewer,
    /// A definition has changed since its results were last compared, so they may be reset or ended.
    may_be_interrupted: bool,
}

fn users() -> Vec<User> {
    let claims = [
        json!({ "role": "member", "sub": person(1), "team": 1 }),
        json!({ "role": "member", "sub": person(2), "team": 2 }),
        json!({ "role": "staff", "sub": person(3), "team": 1 }),
        json!({ "role": "visitor" }),
    ];
    let user = |claims| User {
        viewer: Viewer::new(claims),
        may_be_interrupted: false,
    };
    claims.map(user).into()
}

/// Most random queries have no rows, and show little. So it favours those that have some for one of the users.
fn draw_query(dice: &Dice, schema: &Schema, users: &[User], referee: &mut Referee) -> Query {
    let claims = &dice.pick(users).viewer.claims;
    for _ in 0..REDRAWS {
        let query = draw_small_query(dice, schema, claims, referee);
        referee.ask(&[claims], &[&query.literal]);
        if referee.answer() != Ok(Vec::new()) {
            return query;
        }
    }
    draw_small_query(dice, schema, claims, referee)
}

/// Now and then a query joins so many tables that it has millions of rows, and takes PostgreSQL minutes.
fn draw_small_query(dice: &Dice, schema: &Schema, claims: &Value, referee: &mut Referee) -> Query {
    let mut queries = std::iter::repeat_with(|| Query::random(dice, schema));
    queries.find(|query| referee.is_small(claims, &query.literal)).unwrap()
}

impl<'a> Round<'a> {
    pub async fn start(cluster: &Arc<Cluster>, seed: u64, tally: &'a mut Tally) -> Self {
        let dice = Dice::new(seed);
        let schema = Schema::new(&dice);
        // Roles outlast a round, and the one before may have parted these two.
        let script = format!("GRANT member TO staff; {FUNCTIONS}; {}", schema.statements.join(";\n"));
        let app = App::in_cluster(cluster, &script).await;
        let mut referee = Referee::new(&app.database);
        let mut users = users();
        let draw = |_| draw_query(&dice, &schema, &users, &mut referee);
        let queries: Vec<Query> = (0..QUERIES).map(draw).collect();
        tally.queries += QUERIES as u64;
        for User { viewer, .. } in &mut users {
            viewer.results = queries
                .iter()
                .map(|query| Live::new(&query.text, &query.values))
                .collect();
            viewer.connect(&app.daemon).await;
        }
        let mut round = Self {
            seed,
            dice,
            schema,
            referee,
            app,
            users,
            queries,
            spent: Vec::new(),
            history: Vec::new(),
            earlier: 0,
            differences: 0,
            tally,
        };
        round.compare().await;
        round
    }

    /// Even a short run has a change of definitions, and a restart.
    pub async fn step(&mut self, number: usize) {
        self.earlier = self.history.len();
        let new_queries = self.draw_new_queries();
        let is_restarted = number == 5 || self.dice.chance(2);
        for User { viewer, .. } in &mut self.users {
            if is_restarted || self.dice.chance(10) {
                viewer.disconnect();
            }
        }
        if is_restarted {
            self.stop_daemon().await;
        }
        self.write();
        if number == 3 || self.dice.chance(15) {
            self.redefine();
            self.write();
        }
        if is_restarted {
            self.app.daemon.restart().await;
            self.tally.restarts += 1;
        }
        // Nobody has waited for the writes, so these race with them.
        self.replace_queries(new_queries).await;
        for User { viewer, .. } in &mut self.users {
            if !viewer.is_connected() && self.dice.chance(60) {
                viewer.connect(&self.app.daemon).await;
                self.tally.resumes += 1;
            }
        }
        self.compare().await;
    }

    async fn stop_daemon(&mut self) {
        self.app.daemon.kill();
        let is_let_go = async || !self.app.database.slots("active").contains('t');
        eventually("the slot is let go", is_let_go).await;
    }

    fn run(&mut self, sql: String) {
        self.referee.run(&sql);
        self.history.push(sql);
    }

    fn write(&mut self) {
        for _ in 0..self.dice.between(1, 3) {
            self.run(writes::random_transaction(&self.dice, &self.schema));
        }
    }

    fn redefine(&mut self) {
        self.run(rights::change(&self.dice, &self.schema));
        self.tally.redefinitions += 1;
        for user in &mut self.users {
            user.may_be_interrupted = true;
        }
    }

    /// Each with the place that it is to take.
    fn draw_new_queries(&mut self) -> Vec<(usize, Query)> {
        // With dice of their own, a change of the grammar leaves the round's writes as they were.
        let dice = Dice::new(self.dice.below(usize::MAX) as u64);
        let draw = |_| {
            let place = dice.below(QUERIES);
            (place, draw_query(&dice, &self.schema, &self.users, &mut self.referee))
        };
        (0..NEW_QUERIES_PER_STEP).map(draw).collect()
    }

    async fn replace_queries(&mut self, new_queries: Vec<(usize, Query)>) {
        for (place, query) in new_queries {
            for User { viewer, .. } in &mut self.users {
                viewer.replace(place, Live::new(&query.text, &query.values)).await;
            }
            self.queries[place] = query;
            self.spent.retain(|spent| *spent != place);
            self.tally.queries += 1;
        }
    }

    async fn compare(&mut self) {
        let is_present = |user: &usize| self.users[*user].viewer.is_connected();
        let present: Vec<usize> = (0..self.users.len()).filter(is_present).collect();
        let claims: Vec<&Value> = present.iter().map(|user| &self.users[*user].viewer.claims).collect();
        let texts: Vec<&str> = self.queries.iter().map(|query| query.literal.as_str()).collect();
        self.referee.ask(&claims, &texts);
        for &user in &present {
            let viewer = &mut self.users[user].viewer;
            viewer.catch_up().await;
            if viewer.retry().await {
                viewer.catch_up().await;
            }
        }
        for user in present {
            for place in 0..QUERIES {
                let theirs = self.referee.answer();
                let is_also_run_once = self.dice.chance(8);
                if !self.spent.contains(&place) {
                    self.compare_live(user, place, &theirs);
                }
                if is_also_run_once && !self.spent.contains(&place) {
                    let query = &self.queries[place];
                    let ours = self.users[user].viewer.once(&query.text, &query.values).await;
                    self.judge(user, place, "once", &ours, &theirs);
                }
            }
            self.users[user].may_be_interrupted = false;
        }
    }

    fn compare_live(&mut self, user: usize, place: usize, theirs: &Answer) {
        let may_be_interrupted = self.users[user].may_be_interrupted;
        let live = &mut self.users[user].viewer.results[place];
        self.tally.changes += std::mem::take(&mut live.changes).len();
        let is_needless = |frame: &Value| {
            let is_for_definitions = frame["reason"] == "CHANGED" || frame["reason"] == "REVOKED";
            !(may_be_interrupted && is_for_definitions)
        };
        let needless = std::mem::take(&mut live.interruptions).into_iter().find(is_needless);
        let fault = live
            .fault
            .take()
            .or(needless.map(|frame| format!("a needless {frame}")));
        let ours = live.answer();
        match fault {
            Some(fault) => self.note_difference(user, place, &fault),
            None => self.judge(user, place, "live", &ours, theirs),
        }
    }

    fn judge(&mut self, user: usize, place: usize, how: &str, ours: &Answer, theirs: &Answer) {
        let query = &self.queries[place];
        match self.tally.judge(ours, theirs, query) {
            Verdict::Same => {}
            Verdict::Void => self.spent.push(place),
            Verdict::Different => {
                let [ours, theirs] = [ours, theirs].map(|answer| describe(answer, query.is_ordered));
                self.note_difference(user, place, &format!("{how}: {ours}\nPostgreSQL: {theirs}"));
            }
        }
    }

    fn note_difference(&mut self, user: usize, place: usize, what: &str) {
        self.spent.push(place);
        let query = &self.queries[place];
        self.differences += 1;
        eprintln!(
            "\nQuery: {}\nValues: {}\nUser: {}\n{what}\nAfter {} transactions, of which the last were:\n{}",
            query.text,
            json!(query.values),
            self.users[user].viewer.claims,
            self.history.len(),
            self.history[self.earlier..].join(";\n"),
        );
    }

    /// It fails only now, since a later difference often has a much shorter query than the first.
    pub async fn finish(mut self) {
        if self.differences > 0 {
            self.fail();
        }
        // The cluster has only so many slots.
        self.stop_daemon().await;
        self.app.database.slots("pg_drop_replication_slot(slot_name)");
    }

    fn fail(&self) {
        let numbered = |(place, sql)| format!("-- {}\n{sql}", place + 1);
        let history: Vec<String> = self.history.iter().enumerate().map(numbered).collect();
        let script = [&self.schema.statements[..], &history].concat();
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("seed-{}.sql", self.seed));
        std::fs::write(&path, script.join(";\n")).unwrap();
        let definitions = script.into_iter().filter(|sql| !sql.contains("referee.attempt"));
        panic!(
            "Exact: SEED={} has the {} differences above. All its statements are in {}. Its definitions:\n{}",
            self.seed,
            self.differences,
            path.display(),
            definitions.collect::<Vec<_>>().join(";\n"),
        );
    }
}
