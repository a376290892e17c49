//! Transfers between accounts on three nodes, while nodes are killed, emptied and frozen and PostgreSQL is
//! restarted. `SEED` picks the faults and the transfers, and `ROUNDS` says how often each fault comes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::{join_all, join3};
use rand::prelude::*;
use serde_json::{Value, json};

use super::{hold, nodes};
use crate::support::postgres::{Cluster, Database};
use crate::support::replica::{Held, Replica};
use crate::support::{Client, Daemon, column, eventually, setting};

const NODES: usize = 3;
const ACCOUNTS: usize = 12;
const OPENING: i64 = 1000;
const TRANSFER: &str = "BEGIN; UPDATE type::record('account', $from) SET n -= $amount;
    UPDATE type::record('account', $to) SET n += $amount;
    CREATE type::record('transfer', $number) SET number = $number, source = $from, target = $to, amount = $amount; COMMIT";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    /// A kill that also loses the data folder.
    Wipe,
    Freeze,
    /// Of PostgreSQL, in this mode of `pg_ctl`.
    Restart(&'static str),
}

#[derive(Default)]
struct Run {
    /// `None` while a node is down.
    addresses: RefCell<[Option<String>; NODES]>,
    token: Value,
    is_over: Cell<bool>,
    sent: Cell<u64>,
    acknowledged: RefCell<BTreeSet<u64>>,
    refused: RefCell<BTreeSet<u64>>,
    /// The balances that any node showed at each checkpoint.
    checkpoints: RefCell<BTreeMap<u64, Vec<Value>>>,
    /// For each node: the transfers that it acknowledged, and the results that resumed on it from another.
    served: RefCell<[[usize; 2]; NODES]>,
}

#[tokio::test]
async fn no_acknowledged_transfer_is_lost_the_total_holds_and_clients_move_with_no_reset() {
    let (seed, database) = (setting("SEED", 1), Cluster::start().database("").for_log());
    let mut nodes = nodes::<NODES>(&database, "").await;
    let mut root = nodes[0].root().await;
    let open = format!("FOR $n IN 0..{ACCOUNTS} {{ CREATE type::record('account', $n) SET n = {OPENING} }}");
    root.run(&format!("DEFINE TABLE transfer; {open}")).await;
    let token = root
        .must("signin", json!([{ "user": "root", "pass": crate::support::PASSWORD }]))
        .await;
    let addresses = nodes.each_ref().map(|node| Some(node.address.clone())).into();
    let (run, mut random) = (
        Run {
            addresses,
            token,
            ..Run::default()
        },
        StdRng::seed_from_u64(seed),
    );
    let writers = join_all((0..2 * NODES).map(|at| run.write(at % NODES, StdRng::from_rng(&mut random))));
    let readers = join_all((0..NODES).map(|at| run.read(at, StdRng::from_rng(&mut random))));
    let (held, ..) = join3(readers, writers, run.disturb(&mut nodes, &database, random)).await;

    for (node, held) in nodes.iter().zip(held) {
        let transfers = node.root().await.run("SELECT * FROM transfer").await;
        let (mut balances, mut numbers) = ([OPENING; ACCOUNTS], BTreeSet::new());
        for transfer in transfers.as_array().unwrap() {
            let field = |name: &str| transfer[name].as_i64().unwrap();
            balances[field("source") as usize] -= field("amount");
            balances[field("target") as usize] += field("amount");
            numbers.insert(field("number") as u64);
        }
        assert!(numbers.is_superset(&run.acknowledged.borrow()), "Durable, seed {seed}");
        assert!(
            numbers.is_disjoint(&run.refused.borrow()),
            "a refused transfer was written, seed {seed}"
        );
        assert_eq!(
            column(&hold(node, held).await.0.values(), "n"),
            json!(balances),
            "Serializable, seed {seed}"
        );
    }
}

impl Run {
    async fn disturb(&self, nodes: &mut [Daemon; NODES], database: &Database, mut random: StdRng) {
        let each = [
            Fault::Kill,
            Fault::Wipe,
            Fault::Freeze,
            Fault::Restart("fast"),
            Fault::Restart("immediate"),
        ];
        let mut faults = each.repeat(setting("ROUNDS", 1) as usize);
        faults.shuffle(&mut random);
        self.progress(None).await;
        for fault in faults {
            let at = random.random_range(0..NODES);
            let node = &mut nodes[at];
            eprintln!("{fault:?}, node {at}");
            match fault {
                Fault::Kill | Fault::Wipe => {
                    self.addresses.borrow_mut()[at] = None;
                    node.kill();
                    if let Fault::Wipe = fault {
                        std::fs::remove_dir_all(node.path("data")).unwrap();
                    }
                    self.progress(Some(at)).await;
                    node.restart().await;
                    self.addresses.borrow_mut()[at] = Some(node.address.clone());
                }
                Fault::Freeze => {
                    node.freeze().await;
                    self.progress(Some(at)).await;
                    node.signal("CONT");
                }
                Fault::Restart(mode) => {
                    let server = database.cluster.clone();
                    tokio::task::spawn_blocking(move || server.must(&["restart", "-m", mode]))
                        .await
                        .unwrap();
                }
            }
            self.progress(None).await;
        }
        self.is_over.set(true);
    }

    /// Waits until each node has acknowledged more transfers and, if none is `excused`, taken over a result.
    async fn progress(&self, excused: Option<usize>) {
        let before = *self.served.borrow();
        let has_served = |at: usize| {
            let ([transfers, resumes], [transfers_before, resumes_before]) = (self.served.borrow()[at], before[at]);
            excused == Some(at)
                || (transfers >= transfers_before + 10 && (excused.is_some() || resumes > resumes_before))
        };
        eventually("every node serves", async || (0..NODES).all(has_served)).await;
    }

    async fn connect(&self, node: usize) -> Option<Client> {
        let connected = async {
            let address = self.addresses.borrow()[node].clone()?;
            Client::try_greeted(&address, ("authenticate", json!([self.token]))).await
        };
        let client = connected.await;
        if client.is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        client
    }

    async fn write(&self, node: usize, mut random: StdRng) {
        while !self.is_over.get() {
            let Some(mut client) = self.connect(node).await else {
                continue;
            };
            while !self.is_over.get() {
                let (number, amount) = (self.sent.replace(self.sent.get() + 1), random.random_range(1..100));
                let [from, to] = [(); 2].map(|()| random.random_range(0..ACCOUNTS));
                let vars = json!({ "number": number, "from": from, "to": to, "amount": amount });
                let request = json!({ "method": "query", "params": [TRANSFER, vars] });
                let Some(reply) = client.try_request(request).await else {
                    break;
                };
                let commit = &reply["result"][4];
                if commit["status"] == "OK" {
                    self.acknowledged.borrow_mut().insert(number);
                    self.served.borrow_mut()[node][0] += 1;
                } else if commit["retryable"] == true {
                    self.refused.borrow_mut().insert(number);
                } else {
                    assert_eq!(commit["details"]["kind"], "OutcomeUnknown", "{reply}");
                }
            }
        }
    }

    /// Holds the balances, and moves on to the next node after some checkpoints or when its own is gone.
    async fn read(&self, mut node: usize, mut random: StdRng) -> Held {
        let mut held = Held::new("id, n FROM account ORDER BY id");
        while !self.is_over.get() {
            node = (node + 1) % NODES;
            let Some(mut client) = self.connect(node).await else {
                continue;
            };
            let params = json!([format!("LIVE SELECT {} SYNC SINCE $since", held.query), { "since": held.since }]);
            let Some(reply) = client.try_request(json!({ "method": "query", "params": params })).await else {
                continue;
            };
            let (entry, mut replica) = (&reply["result"][0], Replica::default());
            if entry["retryable"] == true {
                continue;
            }
            assert_eq!(entry["status"], "OK", "{reply}");
            let (id, mut left) = (entry["result"].as_str().unwrap(), random.random_range(1..20));
            self.served.borrow_mut()[node][1] += usize::from(!held.since.is_null());
            replica.results.insert(id.into(), held);
            while left > 0 && !self.is_over.get() {
                let Ok(frame) = tokio::time::timeout(Duration::from_millis(200), client.frame()).await else {
                    continue;
                };
                let Ok(frame) = frame else { break };
                let is_checkpoint = replica.take(&frame["result"]).unwrap_or_else(|fault| panic!("{fault}"));
                if is_checkpoint && replica.results[id].is_ready() {
                    self.check(replica.checkpoint, replica.results[id].values());
                    left -= 1;
                }
            }
            held = replica.disconnect().remove(0);
        }
        held
    }

    fn check(&self, versionstamp: u64, balances: Vec<Value>) {
        let total: i64 = balances.iter().map(|balance| balance["n"].as_i64().unwrap()).sum();
        assert_eq!(total, OPENING * ACCOUNTS as i64, "Exact: the total at {versionstamp}");
        let mut checkpoints = self.checkpoints.borrow_mut();
        assert_eq!(
            *checkpoints.entry(versionstamp).or_insert(balances.clone()),
            balances,
            "nodes differ at {versionstamp}"
        );
    }
}
