//! Mixed load in rounds, through crashes and without them. After each round, every guarantee's checker
//! judges what the clients saw.
//!
//! Here the runs are short; `scripts/soak` makes them long. `SOAK_SEED` fixes what each client asks and
//! which faults come, not the timing. `SOAK_CRASHES` and `SOAK_SECONDS` are the lengths.

mod checkers;
mod clients;
mod doctored;
mod history;
mod level;
mod world;

use std::iter::StepBy;
use std::ops::RangeFrom;
use std::time::{Duration, Instant};

use checkers::{CHECKERS, elements, longest_delay};
use clients::{Phase, Round, Subscriber};
use futures_util::future::join_all;
use history::{History, Kind, Survey, Truth};
use level::Usage;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use tokio::time::sleep;
use world::Transaction;

use crate::cli_support::folder;
use crate::support::{Client, Daemon, eventually, setting};

/// Short, so that trimming meets resuming and crashing all the time.
const RETENTION: Duration = Duration::from_secs(2);
const WRITERS: usize = 4;
/// A shorter run is over before the caches are full.
const LEVEL_AFTER: Duration = Duration::from_secs(600);

/// How a round ends.
#[derive(Clone, Copy, Debug)]
enum End {
    /// The writers stop, and every subscriber reads to the last commit.
    Calm(Duration),
    /// With the signal of this name.
    Signal(&'static str, Duration),
    /// The daemon was started to die at one.
    Failpoint,
}

#[derive(Debug, Default)]
struct Totals {
    commits: usize,
    /// Writes whose reply never came, and how many of those were committed all the same.
    unanswered: usize,
    unanswered_but_kept: usize,
    reads: usize,
    subscriptions: usize,
    resumes: usize,
    resets: usize,
    frames: usize,
    longest_delay: Duration,
}

struct Soak {
    seed: u64,
    random: StdRng,
    daemon: Daemon,
    truth: Truth,
    /// Each with the ids for its transactions.
    writers: Vec<(StdRng, StepBy<RangeFrom<u64>>)>,
    subscribers: Vec<Subscriber>,
    stalled: Option<Client>,
    totals: Totals,
}

impl Soak {
    async fn start(seed: u64) -> Self {
        // With so little memory, files turn over quickly, and connections are parked.
        let config = format!(
            "events.retention = '{RETENTION:?}'\nstorage.cache = '8MiB'\nlimits.outbox = '4KiB'\nserver.heartbeat = '500ms'\nserver.stall_timeout = '2m'"
        );
        let daemon = Daemon::in_folder(folder(&[("config.toml", &config)])).await;
        let (mut root, mut random) = (daemon.root().await, StdRng::seed_from_u64(seed));
        root.run(&world::schema()).await;
        let at = root.entry("CREATE clock:1", json!({})).await["versionstamp"]
            .as_u64()
            .unwrap()
            + 1;
        root.run(&format!("UPDATE clock:1 SET at = {at}")).await;
        let mut fork = || StdRng::from_rng(&mut random);
        let writers = (1..=WRITERS as u64)
            .map(|first| (fork(), (first..).step_by(WRITERS)))
            .collect();
        let stays = [
            Duration::from_millis(700),
            Duration::from_secs(5),
            Duration::from_hours(1),
        ];
        let each = stays
            .into_iter()
            .flat_map(|stay| [Kind::Plain, Kind::Filter, Kind::Window, Kind::Feed].map(|kind| (kind, stay)));
        let subscribers = each.map(|(kind, stay)| Subscriber::new(fork(), kind, stay)).collect();
        let truth = Truth::starting_at(at);
        Self {
            seed,
            random,
            daemon,
            truth,
            writers,
            subscribers,
            stalled: None,
            totals: Totals::default(),
        }
    }

    /// Gives what the clients saw, with no survey yet. Writers pause for up to `pace`.
    async fn load(&mut self, end: End, pace: Duration) -> History {
        let Self {
            daemon,
            writers,
            subscribers,
            stalled,
            ..
        } = self;
        let (address, acknowledged) = (daemon.address.clone(), self.truth.head().into());
        let round = Round {
            address,
            phase: tokio::sync::watch::Sender::new(Phase::Writing),
            acknowledged,
        };
        let writing = async {
            let each = writers.iter_mut().map(|(random, ids)| round.write(random, ids, pace));
            let mut writes = join_all(each).await.concat();
            if let End::Calm(_) = end {
                assert!(
                    writes.iter().all(|write| write.reply.is_some()),
                    "a writer lost its connection"
                );
                let mut root = round.sign_in(None).await.expect("the daemon lives");
                writes.push(
                    round
                        .commit(&mut root, Transaction::closing(writers[0].1.next().unwrap()))
                        .await,
                );
                round.phase.send_replace(Phase::Closed(round.acknowledged.get()));
            }
            writes
        };
        let ending = async {
            if stalled.is_none() {
                *stalled = round.stall().await;
            }
            match end {
                End::Calm(length) => {
                    sleep(length).await;
                    round.phase.send_replace(Phase::Stopping);
                    return;
                }
                End::Signal(name, length) => {
                    sleep(length).await;
                    assert!(!daemon.has_exited(), "the daemon died by itself");
                    daemon.signal(name);
                    assert_eq!(daemon.exited().await.success(), name == "TERM");
                }
                End::Failpoint => daemon.died_at_failpoint().await,
            }
            *stalled = None;
            round.phase.send_replace(Phase::Dead);
        };
        let watching = join_all(subscribers.iter_mut().map(|subscriber| subscriber.attend(&round)));
        let (writes, reads, watches, ()) = tokio::join!(writing, round.read(pace), watching, ending);
        History {
            writes,
            reads,
            watches: watches.concat(),
            survey: Survey::default(),
        }
    }

    async fn survey(&self) -> Survey {
        let query =
            "RETURN [clock:1.at, (SELECT at, by FROM ledger WHERE at > $head ORDER BY at), [(SELECT * FROM item),
            (SELECT * FROM item WHERE n >= 0 ORDER BY id), (SELECT * FROM item WHERE stamp >= 0 ORDER BY id),
            (SELECT * FROM item WHERE room >= 0 ORDER BY id)]]";
        let read = self
            .daemon
            .root()
            .await
            .run_with(query, json!({ "head": self.truth.head() }))
            .await;
        let number = |value: &serde_json::Value| value.as_u64().unwrap();
        Survey {
            clock: number(&read[0]),
            ledger: elements(&read[1])
                .iter()
                .map(|row| (number(&row["at"]), number(&row["by"])))
                .collect(),
            items: elements(&read[2]).iter().map(|rows| elements(rows).to_vec()).collect(),
        }
    }

    /// Learns what the daemon has kept of a round, and runs every checker.
    async fn judge(&mut self, mut history: History, round: &str) -> History {
        history.survey = self.survey().await;
        let mut root = self.daemon.root().await;
        assert_eq!(root.assert_views_equal_their_queries().await, 1);
        let counts = root.run("[census:1.items ?? 0, count(SELECT id FROM item)]").await;
        assert_eq!(counts[0], counts[1], "the event's count, seed {}, {round}", self.seed);
        self.truth.extend(&history);
        for (guarantee, check) in CHECKERS {
            if let Err(fault) = check(&history, &self.truth) {
                panic!("{guarantee}: {fault}\nseed {}, {round}", self.seed);
            }
        }
        self.totals.add(&history);
        history
    }

    /// Crashes the daemon under load in one of several ways, starts it again, and judges.
    async fn crash(&mut self, number: u64) {
        let length = Duration::from_millis(self.random.random_range(50..500));
        let failpoint = match number % 8 {
            1 => Some(format!("sync:{}", self.random.random_range(1..40))),
            3 => Some(format!("publish:{}", self.random.random_range(1..40))),
            5 => Some(["trim:1", "trim-files:1"][number as usize / 8 % 2].into()),
            _ => None,
        };
        let end = if failpoint.is_some() {
            End::Failpoint
        } else {
            End::Signal("KILL", length)
        };
        let mut is_listening = true;
        if let Some(failpoint) = &failpoint {
            // What is connected must first hear of the restart.
            self.interrupt("TERM", length).await;
            is_listening = self.daemon.restart_to_die_at(failpoint).await;
        }
        let history = if is_listening {
            self.load(end, Duration::from_millis(40)).await
        } else {
            History::default()
        };
        if number % 8 == 4 {
            // Once more, while it recovers.
            self.daemon.respawn(Daemon::command(&self.daemon.path("")));
            sleep(length / 5).await;
        }
        self.daemon.restart().await;
        self.judge(history, &format!("crash {number}: {end:?} {failpoint:?}"))
            .await;
    }

    async fn interrupt(&mut self, signal: &'static str, after: Duration) {
        let history = self.load(End::Signal(signal, after), Duration::from_millis(40)).await;
        self.daemon.restart().await;
        self.judge(history, signal).await;
    }

    async fn calm(&mut self, length: Duration) -> History {
        let history = self.load(End::Calm(length), Duration::from_millis(300)).await;
        self.judge(history, "with no crash").await
    }
}

impl Totals {
    fn add(&mut self, history: &History) {
        let History {
            writes,
            reads,
            watches,
            survey,
        } = history;
        let unanswered = || writes.iter().filter(|write| write.reply.is_none());
        let openings = || watches.iter().filter_map(|watch| watch.opening.as_ref());
        let frames = || watches.iter().flat_map(|watch| &watch.frames);
        self.commits += survey.ledger.len();
        self.unanswered += unanswered().count();
        self.unanswered_but_kept += unanswered()
            .filter(|write| survey.ledger.iter().any(|(_, id)| *id == write.transaction.id))
            .count();
        self.reads += reads.len();
        self.subscriptions += openings().count();
        self.resumes += watches.iter().filter(|watch| watch.is_resumed).count();
        self.resets += frames().filter(|(_, frame)| frame["action"] == "RESET").count()
            + openings().filter(|opening| opening.start.is_err()).count();
        self.frames += frames().count();
        self.longest_delay = self.longest_delay.max(longest_delay(history));
    }
}

fn length() -> Duration {
    Duration::from_secs(setting("SOAK_SECONDS", 4))
}

/// Prints what was measured, and judges it if the run was long enough for that.
fn conclude(run: &str, soak: &Soak, usage: &Usage, started: Instant) {
    let (totals, time) = (&soak.totals, started.elapsed());
    println!(
        "{run}, seed {}, in {time:.0?}: nothing lost. {totals:?}\n{}",
        soak.seed,
        usage.report()
    );
    assert!(
        totals.commits > 0 && totals.resumes > 0 && totals.frames > 0,
        "too tame a run"
    );
    if time >= LEVEL_AFTER {
        usage.check().unwrap_or_else(|fault| panic!("{run}: {fault}"));
        println!("{run}: memory, disk and descriptors are level");
    }
}

#[tokio::test]
async fn every_guarantee_holds_through_crashes() {
    let (mut soak, crashes) = (Soak::start(setting("SOAK_SEED", 1)).await, setting("SOAK_CRASHES", 6));
    let (started, mut usage) = (Instant::now(), Usage::default());
    for number in 1..=crashes {
        soak.crash(number - 1).await;
        usage.sample(&soak.daemon);
        // Crashes come in bursts, so that clients can resume across them, spread over the run.
        if number % 10 == 0 {
            println!("{number} crashes: {:?}", soak.totals);
            soak.calm(RETENTION).await;
            sleep(
                length()
                    .mul_f64(number as f64 / crashes as f64)
                    .saturating_sub(started.elapsed()),
            )
            .await;
        }
    }
    soak.calm(Duration::from_secs(1)).await;
    conclude(&format!("{crashes} crashes"), &soak, &usage, started);
}

#[tokio::test]
async fn every_guarantee_holds_and_nothing_piles_up_while_clients_come_and_go() {
    let mut soak = Soak::start(setting("SOAK_SEED", 1)).await;
    let (started, mut usage) = (Instant::now(), Usage::default());
    for round in 1.. {
        soak.calm((length() / 4).min(Duration::from_secs(3))).await;
        usage.sample(&soak.daemon);
        if round % 10 == 0 {
            soak.stalled = None;
        }
        if round % 20 == 0 {
            println!(
                "{:.0?} of mixed load: {:?}; {}",
                started.elapsed(),
                soak.totals,
                usage.report()
            );
        }
        if round >= 4 && started.elapsed() >= length() {
            break;
        }
    }
    (soak.subscribers, soak.stalled) = Default::default();
    for gauge in [
        "connections",
        "subscriptions",
        "flows",
        "index_entries",
        "flow_state_bytes",
        "outbox_bytes",
    ] {
        eventually(&format!("{gauge} falls to 0"), async || {
            soak.daemon.metric(gauge).await == 0.0
        })
        .await;
    }
    conclude("mixed load", &soak, &usage, started);
}
