//! Random transactions against users who hold random SYNC queries, read lazily, disconnect and outlive crashes.
//!
//! Each checkpoint makes a claim: these results are those of this versionstamp and time. A second daemon, with no
//! ordinary index and no subscriber, is fed the same transactions one by one, and its SELECTs judge the claims. There,
//! `time::now()` is a param that is set to the claim's time.
//!
//! `MODEL_SEED` picks the history, `MODEL_CHANGES` how many row changes it has, and `MODEL_SWEEPS` how
//! often a large transaction may write every item. The seed fixes what is written and asked, not the timing.

mod checker;
mod rights;
mod templates;
mod world;

use std::collections::BTreeMap;

use futures_util::FutureExt;
use jiff::Timestamp;
use lqrouter::router::Cursor;
use serde_json::{Value, json};
use world::{SIGNED_IN, World};

use crate::support::replica::{Held, Replica};
use crate::support::{Client, Daemon, setting};

const QUERIES_EACH: usize = 6;
const WRITERS: usize = 3;
/// Bursts of writes between two times that all claims are judged.
const BURSTS: usize = 8;
/// How often one reshuffle moves every user.
const DEALS: usize = 6;

/// What `time::now()` was taken to be at a checkpoint.
fn time_of(checkpoint: &Value) -> Timestamp {
    Timestamp::from_nanosecond(
        Cursor::parse(checkpoint["cursor"].as_str().unwrap())
            .unwrap()
            .time
            .into(),
    )
    .unwrap()
}

/// A statement as the second daemon runs it.
fn stopped(text: &str) -> String {
    text.replace("time::now()", "$clock")
}

/// The last user is root.
async fn sign_in(daemon: &Daemon, user: usize) -> Client {
    if user == SIGNED_IN {
        return daemon.root().await;
    }
    daemon
        .with_claims(json!({ "id": format!("user:{user}"), "level": user / 2 }))
        .await
}

#[derive(Default)]
struct User {
    client: Option<Client>,
    replica: Replica,
    /// Its results, while it is not connected.
    away: Vec<Held>,
}

#[derive(Debug, Default)]
struct Totals {
    changes: u64,
    commits: u64,
    slices: u64,
    parkings: u64,
    resets: u64,
    restarts: u64,
    resumes: u64,
    claims: u64,
    claims_on_the_clock: u64,
    /// Times that a result was seen to be shared with another user.
    shared: u64,
}

struct Model {
    seed: u64,
    world: World,
    daemon: Daemon,
    writers: Vec<Client>,
    users: Vec<User>,
    /// The second daemon's connections, by user.
    judges: Vec<Client>,
    /// Transactions that the second daemon has yet to run, by versionstamp.
    log: BTreeMap<u64, String>,
    /// Users' results, by versionstamp and time.
    claims: BTreeMap<(u64, Timestamp), Vec<(usize, Held)>>,
    last_commit: u64,
    last_redefinition: u64,
    totals: Totals,
}

/// Whether it defines or removes an ordinary index. A FULLTEXT index is part of what a search means.
fn changes_no_result(transaction: &str) -> bool {
    transaction.contains(" INDEX ") && !transaction.contains(" FULLTEXT ")
}

impl Model {
    /// Sends transactions at once, lets `meanwhile` users act, and then learns the order that they took.
    async fn commit(&mut self, transactions: Vec<String>, meanwhile: usize) {
        let mut sent = Vec::new();
        for (writer, statements) in self.writers.iter_mut().zip(transactions) {
            // The last write makes sure that there is a commit.
            let text = format!("BEGIN; {statements}; UPSERT writer:{} SET n += 1; COMMIT", sent.len());
            writer.send(json!({ "method": "query", "params": [text] })).await;
            sent.push(text);
        }
        if sent
            .iter()
            .any(|text| text.contains("DEFINE ") && !changes_no_result(text))
        {
            self.last_redefinition = u64::MAX;
        }
        for _ in 0..meanwhile {
            self.act().await;
        }
        for (writer, text) in self.writers.iter_mut().zip(sent) {
            let reply = writer.frame().await.unwrap();
            let entries = reply["result"].as_array().unwrap_or_else(|| panic!("{text}: {reply}"));
            assert!(entries.iter().all(|entry| entry["status"] == "OK"), "{text}: {reply}");
            let at = entries
                .iter()
                .filter_map(|entry| entry["versionstamp"].as_u64())
                .max()
                .unwrap();
            self.last_commit = self.last_commit.max(at);
            self.totals.commits += 1;
            self.log.extend((!changes_no_result(&text)).then_some((at, text)));
        }
        self.last_redefinition = self.last_redefinition.min(self.last_commit);
    }

    async fn burst(&mut self, sweeps: usize) {
        let count = 1 + self.world.below(WRITERS);
        let transactions = (0..count).map(|at| match self.world.below(20) {
            0 if at == 0 => format!("{}; {}", self.world.transaction(1), self.world.redefinition()),
            1 if at == 0 => self.world.index_change(),
            _ => self.world.transaction(sweeps),
        });
        let transactions = transactions.collect();
        self.commit(transactions, 3).await;
    }

    /// Moves all users between rooms while their connections are live, so that they take one another's results.
    async fn reshuffle(&mut self) {
        let rule = self.world.rule_by_room();
        self.commit(vec![rule], 0).await;
        for _ in 0..DEALS {
            self.catch_up().await;
            let deal = self.world.deal();
            self.commit(vec![deal], 0).await;
        }
        self.catch_up().await;
    }

    /// One user does one thing.
    async fn act(&mut self) {
        let (at, choice, frames, query) = (
            self.world.below(self.users.len()),
            self.world.below(10),
            self.world.below(30),
            self.world.query(),
        );
        let user = &mut self.users[at];
        match (&mut user.client, choice) {
            (None, 0..4) => self.connect(at).await,
            (None, _) => {}
            (Some(_), 0) => self.disconnect(at),
            (Some(client), 1 | 2) => {
                let oldest = user.replica.results.keys().next().cloned().unwrap();
                client.run(&format!("KILL u'{oldest}'")).await;
                user.replica.subscribe(client, Held::new(&query)).await;
                while self.users[at].replica.results.contains_key(&oldest) {
                    self.read(at).await;
                }
            }
            (Some(_), _) => _ = (0..frames).try_for_each(|_| self.read(at).now_or_never()),
        }
    }

    async fn connect(&mut self, at: usize) {
        let (user, mut client) = (&mut self.users[at], sign_in(&self.daemon, at).await);
        client.hello().await;
        for mut held in std::mem::take(&mut user.away) {
            let resumes = !held.since.is_null();
            held.may_reset = (resumes && held.versionstamp < self.last_redefinition).then_some("CHANGED");
            self.totals.resumes += u64::from(resumes);
            user.replica.subscribe(&mut client, held).await;
        }
        user.client = Some(client);
    }

    fn disconnect(&mut self, at: usize) {
        let user = &mut self.users[at];
        user.client = None;
        user.away.extend(user.replica.disconnect());
    }

    async fn read(&mut self, at: usize) {
        let User { client, replica, .. } = &mut self.users[at];
        let frame = client.as_mut().unwrap().notification().await;
        if replica
            .take(&frame)
            .unwrap_or_else(|fault| panic!("seed {}, user {at}: {fault}", self.seed))
        {
            let ready = replica.results.values().filter(|held| held.is_ready());
            let claims = self.claims.entry((replica.checkpoint, time_of(&frame))).or_default();
            claims.extend(ready.map(|held| (at, held.clone())));
        }
    }

    /// Brings every connection to the last commit, so that no later claim is about an earlier one.
    async fn catch_up(&mut self) {
        for at in 0..self.users.len() {
            let Some(client) = &mut self.users[at].client else {
                continue;
            };
            let asked = Timestamp::now();
            client.must("wait", json!([self.last_commit])).await;
            let answer = client.inbox.iter().rfind(|frame| frame["action"] == "CHECKPOINT");
            assert!(
                answer.is_some_and(|frame| time_of(frame) >= asked),
                "Exact: the clock stands still: {answer:?}"
            );
            while !self.users[at].replica.has_reached(self.last_commit) {
                self.read(at).await;
            }
        }
    }

    async fn judge(&mut self) {
        self.catch_up().await;
        self.count_shared().await;
        assert!(self.writers[0].assert_views_equal_their_queries().await >= 3);
        self.claims.entry((self.last_commit, Timestamp::now())).or_default();
        let mut latest = String::new();
        for ((versionstamp, time), claims) in std::mem::take(&mut self.claims) {
            while let Some(next) = self.log.first_entry().filter(|next| *next.key() <= versionstamp) {
                latest = next.remove();
                self.judges[SIGNED_IN].run(&stopped(&latest)).await;
            }
            self.judges[SIGNED_IN]
                .run(&format!("DEFINE PARAM OVERWRITE $clock VALUE d'{time}'"))
                .await;
            let mut selected = BTreeMap::new();
            for (user, held) in claims {
                let key = (user, stopped(&held.select()));
                if !selected.contains_key(&key) {
                    selected.insert(key.clone(), self.judges[user].run(&key.1).await);
                }
                if let Err(fault) = held.check(&selected[&key]) {
                    let tables = ["item", "note", "room", "member", "user", "likes"]
                        .map(|name| format!("(INFO FOR TABLE {name})"));
                    let definitions = self.writers[0]
                        .run(&format!("[(INFO FOR DB), {}]", tables.join(", ")))
                        .await;
                    panic!(
                        "seed {}, user {user}: {fault}\nafter {latest}\nlatest definitions: {definitions}",
                        self.seed
                    );
                }
                self.totals.claims += 1;
                self.totals.claims_on_the_clock += u64::from(held.query.contains("time::now()"));
            }
        }
    }

    async fn count_shared(&mut self) {
        let info = self.writers[0].run("INFO FOR LIVE").await;
        let all = info["subscriptions"].as_array().unwrap();
        for one in all {
            let is_twin = |other: &&Value| other["connection"] == one["connection"] && other["query"] == one["query"];
            let own = all.iter().filter(is_twin).count() as u64;
            self.totals.shared += u64::from(one["shared_by"].as_u64().is_some_and(|count| count > own));
        }
    }

    /// `kill -9`, and a start with an outbox of this size.
    async fn restart(&mut self, outbox: &str) {
        (0..self.users.len()).for_each(|at| self.disconnect(at));
        let totals = &mut self.totals;
        for (total, name) in [
            (&mut totals.changes, "changes_total"),
            (&mut totals.slices, "delivery_seconds_count"),
            (&mut totals.parkings, "parkings_total"),
            (&mut totals.resets, "resets_total"),
        ] {
            *total += self.daemon.metric(name).await as u64;
        }
        totals.restarts += 1;
        std::fs::write(self.daemon.path("config.toml"), format!("limits.outbox = '{outbox}'")).unwrap();
        self.daemon.restart().await;
        self.writers.clear();
        for _ in 0..WRITERS {
            self.writers.push(self.daemon.root().await);
        }
    }
}

#[tokio::test]
async fn every_result_equals_its_select_at_every_checkpoint() {
    run(World::new).await;
}

#[tokio::test]
async fn users_who_share_results_each_get_their_own_select() {
    let totals = run(World::crowded).await;
    assert!(totals.shared > 0, "nothing was shared: {totals:?}");
}

async fn run(world: fn(u64) -> World) -> Totals {
    let seed = setting("MODEL_SEED", 1);
    let changes = setting("MODEL_CHANGES", 1000);
    let sweeps = setting("MODEL_SWEEPS", 2);
    let daemon = Daemon::start().await;
    let second = Daemon::with_config("storage.sync = false").await;
    let mut world = world(seed);
    let user = |_| User {
        away: (0..QUERIES_EACH).map(|_| Held::new(&world.query())).collect(),
        ..User::default()
    };
    let (users, mut judges) = ((0..=SIGNED_IN).map(user).collect(), Vec::new());
    for at in 0..=SIGNED_IN {
        judges.push(sign_in(&second, at).await);
    }
    let (log, claims, last_commit, last_redefinition, totals) = Default::default();
    let writers = vec![daemon.root().await];
    let mut model = Model {
        seed,
        world,
        daemon,
        writers,
        users,
        judges,
        log,
        claims,
        last_commit,
        last_redefinition,
        totals,
    };
    let beginning = model.world.beginning();
    model.commit(vec![beginning], 0).await;
    for _ in 0..9 {
        let index = model.world.index_change();
        model.commit(vec![index], 0).await;
    }
    // With the small outboxes, connections are parked all the time.
    for outbox in ["4MiB", "2KiB", "4MiB", "12KiB"].into_iter().cycle() {
        model.restart(outbox).await;
        if model.totals.changes >= changes && model.totals.restarts > 2 {
            break;
        }
        for at in 0..model.users.len() {
            model.connect(at).await;
        }
        if model.world.is_crowded() {
            model.reshuffle().await;
        }
        for _ in 0..(changes / 2000).clamp(3, 30) {
            model.judge().await;
            for _ in 0..BURSTS {
                model.burst(sweeps as usize).await;
            }
        }
        println!("{:?}", model.totals);
    }
    for at in 0..model.users.len() {
        model.connect(at).await;
    }
    model.judge().await;
    let totals = &model.totals;
    println!("seed {seed} passed: {totals:?}");
    let is_varied = totals.parkings > 0 && totals.resumes > 0 && totals.claims_on_the_clock > 0;
    assert!(
        is_varied && totals.claims > totals.commits,
        "too tame a run: {totals:?}"
    );
    model.totals
}
