//! The soak's clients. They record what they see and judge nothing, and the daemon may die under them at any time.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use super::checkers::{MOST_DELAY, elements, is_ending, position};
use super::history::{Acknowledgement, Kind, Opening, Watch, Write};
use super::world::{Asker, ROOT, Transaction, USERS};
use crate::support::replica::{Held, Replica};
use crate::support::{Client, PASSWORD, token};

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Writing,
    /// Writers finish what they have sent.
    Stopping,
    /// This was the round's last commit.
    Closed(u64),
    Dead,
}

/// What the clients of one round share.
pub struct Round {
    pub address: String,
    pub phase: watch::Sender<Phase>,
    /// The latest commit that a writer was told of.
    pub acknowledged: Cell<u64>,
}

impl Round {
    /// False if the writing ends meanwhile.
    async fn pause(&self, time: Duration) -> bool {
        let mut phase = self.phase.subscribe();
        tokio::time::timeout(time, phase.wait_for(|phase| *phase != Phase::Writing))
            .await
            .is_err()
    }

    /// `None` is root.
    pub async fn sign_in(&self, user: Option<u8>) -> Option<Client> {
        let signing_in = match user {
            None => ("signin", json!([{ "user": "root", "pass": PASSWORD }])),
            Some(user) => ("authenticate", json!([token(json!({ "id": format!("user:{user}") }))])),
        };
        Client::try_greeted(&self.address, signing_in).await
    }

    pub async fn commit(&self, client: &mut Client, transaction: Transaction) -> Write {
        let sent = Instant::now();
        let reply = query(client, &transaction.text(), json!({})).await.map(|entries| {
            let acknowledged = entries.map(|entries| Acknowledgement {
                versionstamp: entries.last().and_then(position).unwrap_or(0),
                clock: entries[1]["result"].as_u64().unwrap_or(0),
            });
            let at = acknowledged
                .as_ref()
                .map_or(0, |acknowledged| acknowledged.versionstamp);
            self.acknowledged.set(self.acknowledged.get().max(at));
            (Instant::now(), acknowledged)
        });
        Write {
            transaction,
            sent,
            reply,
        }
    }

    /// Pauses for up to `pace` before each transaction. `ids` are its own.
    pub async fn write(&self, random: &mut StdRng, ids: &mut impl Iterator<Item = u64>, pace: Duration) -> Vec<Write> {
        let mut writes: Vec<Write> = Vec::new();
        let Some(mut client) = self.sign_in(None).await else {
            return writes;
        };
        while writes.last().is_none_or(|write| write.reply.is_some()) && self.pause(pace.mul_f32(random.random())).await
        {
            writes.push(
                self.commit(&mut client, Transaction::random(ids.next().unwrap(), random))
                    .await,
            );
        }
        writes
    }

    pub async fn read(&self, pace: Duration) -> Vec<(u64, Vec<Value>)> {
        let mut reads = Vec::new();
        let Some(mut client) = self.sign_in(None).await else {
            return reads;
        };
        while self.pause(pace).await
            && let Some(entries) = query(&mut client, "RETURN [clock:1.at, (SELECT * FROM item)]", json!({})).await
        {
            let read = &entries.unwrap()[0]["result"];
            reads.push((read[0].as_u64().unwrap(), elements(&read[1]).to_vec()));
        }
        reads
    }

    /// A bad neighbour: it asks for every bulky row several times over, and never reads.
    pub async fn stall(&self) -> Option<Client> {
        let mut client = self.sign_in(None).await?;
        let queries = "LIVE SELECT * FROM bulk; LIVE CHANGES FOR DATABASE; LIVE SELECT * FROM bulk SYNC;".repeat(2);
        query(&mut client, &queries, json!({})).await?.unwrap();
        Some(client)
    }
}

/// The entries if all succeeded, and else the reply. `None` if the daemon died.
async fn query(client: &mut Client, text: &str, vars: Value) -> Option<Result<Vec<Value>, String>> {
    let reply = client
        .try_request(json!({ "method": "query", "params": [text, vars] }))
        .await?;
    let entries = reply["result"]
        .as_array()
        .filter(|entries| entries.iter().all(|entry| entry["status"] == "OK"));
    Some(entries.cloned().ok_or_else(|| reply.to_string()))
}

/// Holds one subscription at a time. It comes and goes, and resumes if its kind can.
pub struct Subscriber {
    random: StdRng,
    kind: Kind,
    /// It stays connected for up to this long.
    stay: Duration,
    asker: Asker,
    /// Its socket, its subscription's id, and when it leaves.
    connection: Option<(Client, Value, Instant)>,
    returns: Instant,
    replica: Replica,
    /// For SYNC, while it is away.
    held: Held,
    /// It has everything up to this commit.
    at: u64,
    /// For a feed.
    cursor: Value,
}

impl Subscriber {
    pub fn new(random: StdRng, kind: Kind, stay: Duration) -> Self {
        let (connection, replica, held, at, cursor) = Default::default();
        Self {
            random,
            kind,
            stay,
            asker: ROOT,
            connection,
            returns: Instant::now(),
            replica,
            held,
            at,
            cursor,
        }
    }

    pub async fn attend(&mut self, round: &Round) -> Vec<Watch> {
        let mut watches = Vec::new();
        loop {
            let mut watch = match &self.connection {
                Some((_, id, _)) => self.watch(id.clone()),
                None if !round.pause(self.returns.duration_since(Instant::now())).await => return watches,
                None => match self.subscribe(round).await {
                    Some(watch) => watch,
                    None => return watches,
                },
            };
            let is_over = self.listen(round, &mut watch).await;
            watches.push(watch);
            if is_over {
                return watches;
            }
        }
    }

    fn watch(&self, id: Value) -> Watch {
        let held = self.replica.results.values().next().unwrap_or(&self.held).clone();
        let Self {
            kind, asker, at: from, ..
        } = *self;
        Watch {
            kind,
            asker,
            id,
            opening: None,
            from,
            is_resumed: false,
            held,
            frames: Vec::new(),
            stayed: false,
        }
    }

    async fn subscribe(&mut self, round: &Round) -> Option<Watch> {
        if self.kind != Kind::Feed && (self.held.since.is_null() || self.random.random_bool(0.2)) {
            let user = self.random.random_range(0..=USERS);
            self.asker = Asker {
                user: (user < USERS).then_some(user),
                least: self.random.random_range(0..60),
            };
            self.held = Held::new(&self.kind.query(self.asker));
        }
        let (text, since) = match self.kind.query(self.asker) {
            query if self.kind.is_sync() => (
                format!("LIVE SELECT {query} SYNC SINCE $since"),
                self.held.since.clone(),
            ),
            query => (query, self.cursor.clone()),
        };
        let mut client = round.sign_in(self.asker.user).await?;
        let (known, is_resumed) = (round.acknowledged.get(), !since.is_null());
        let entries = query(&mut client, &text, json!({ "since": since })).await?;
        let id = entries
            .as_ref()
            .map_or(Value::Null, |entries| entries[0]["result"].clone());
        let start = entries
            .map(|entries| position(&entries[0]).unwrap_or(0))
            .map_err(|why| (Instant::now(), why));
        let early = client.inbox.drain(..).collect();
        if let Ok(start) = start {
            self.at = if is_resumed { self.at } else { start };
            self.replica
                .results
                .insert(id.as_str().unwrap().into(), self.held.clone());
            self.connection = Some((
                client,
                id.clone(),
                Instant::now() + self.stay.mul_f32(self.random.random()),
            ));
        } else {
            self.cursor = Value::Null;
        }
        Some(Watch {
            opening: Some(Opening { known, start, early }),
            is_resumed,
            ..self.watch(id)
        })
    }

    /// Reads until it leaves, or else until the round is over, which it says.
    async fn listen(&mut self, round: &Round, watch: &mut Watch) -> bool {
        let (mut phases, mut closed) = (round.phase.subscribe(), None);
        while let Some((client, _, leaves)) = &mut self.connection {
            if let Phase::Closed(last) = *phases.borrow_and_update() {
                let has_all = if self.kind.is_sync() {
                    self.replica.has_reached(last)
                } else {
                    self.at >= last
                };
                if has_all || closed.get_or_insert_with(Instant::now).elapsed() > MOST_DELAY {
                    watch.stayed = true;
                    return true;
                }
            }
            let frame = tokio::select! {
                frame = client.frame() => frame,
                _ = phases.changed() => continue,
                () = sleep(leaves.duration_since(Instant::now())) => break,
            };
            let frame = match frame {
                Ok(mut frame) => frame["result"].take(),
                // If the daemon lives, it has dropped a subscriber that did no wrong.
                Err(_) => {
                    let ended = phases
                        .wait_for(|phase| matches!(phase, Phase::Closed(_) | Phase::Dead))
                        .await;
                    watch.stayed = *ended.unwrap() != Phase::Dead;
                    self.leave();
                    return true;
                }
            };
            let goes_on = self.take(&frame);
            watch.frames.push((Instant::now(), frame));
            if !goes_on {
                break;
            }
        }
        self.leave();
        false
    }

    /// False if the subscription is over.
    fn take(&mut self, frame: &Value) -> bool {
        if is_ending(frame) {
            self.cursor = Value::Null;
            return false;
        }
        if self.kind.is_sync() {
            self.replica
                .results
                .values_mut()
                .for_each(|held| held.may_reset = Some("TRUNCATED"));
            let fits = self.replica.take(frame).is_ok();
            self.at = self
                .replica
                .results
                .values()
                .map(|held| held.versionstamp)
                .fold(self.at, u64::max);
            return fits;
        }
        if frame["action"] != "CHECKPOINT" {
            (self.at, self.cursor) = (position(frame).unwrap_or(0), frame["cursor"].clone());
        }
        true
    }

    /// With no goodbye. Now and then it stays away until retention has passed its cursor.
    fn leave(&mut self) {
        self.connection = None;
        self.held = self.replica.disconnect().pop().unwrap_or_else(|| self.held.clone());
        let longest = if self.random.random_bool(0.1) {
            3 * super::RETENTION
        } else {
            Duration::from_millis(300)
        };
        self.returns = Instant::now() + longest.mul_f32(self.random.random());
    }
}
