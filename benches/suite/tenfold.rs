//! What a write costs under a live graph query, a chain of views and a live search, at one size and at ten times the data.
//!
//! Both sizes have the same subscriptions and get the same writes, one at a time. Each write changes a live result.

use std::time::{Duration, Instant};

use lqrouter::bench::Connection;
use serde_json::json;

use crate::live::LiveResults;
use crate::rates::at_most;
use crate::servers::{Kind, Server};
use crate::{Result, block_on, median};

const NAMESPACE: &str = "tenfold";
const ROUNDS: u32 = 10;
/// How often one round goes through a load's writes.
const CYCLES: u32 = 100;
/// The values of `$n` that one transaction of the fill takes.
const BATCH: u32 = 500;

struct Load {
    name: &'static str,
    schema: &'static str,
    /// It runs for each `$n` below the size.
    fill: &'static str,
    size: u32,
    /// What the size counts.
    unit: &'static str,
    subscriptions: u32,
    select: fn(u32) -> String,
    /// They run in turn with the same `$n`, which then rises. Together they add no row.
    writes: &'static [&'static str],
}

/// Everyone follows five of the first 1,000 people, so each person on a subscriber's path has ten times the edges.
const GRAPH: Load = Load {
    name: "two hops",
    schema: "DEFINE TABLE person; DEFINE TABLE post;
        DEFINE TABLE follows TYPE RELATION IN person OUT person; DEFINE TABLE wrote TYPE RELATION IN person OUT post",
    fill: "LET $person = type::record('person', $n);
        LET $post = type::record('post', $n);
        CREATE $person;
        CREATE $post SET title = 'Post ' + <string> $n;
        RELATE $person->wrote->$post;
        FOR $k IN 1..=5 { RELATE $person->follows->(type::record('person', ($n + $k * 131) % 1000)) }",
    size: 2500,
    unit: "people with 6 edges each",
    subscriptions: 200,
    select: |n| format!("SELECT id, ->follows->person->wrote->post.title AS feed FROM person WHERE id = person:{n}"),
    writes: &[
        "RELATE (type::record('person', $n % 200))->(type::record('follows', $n))->(type::record('person', $n % 200 + 700))",
        "RELATE (type::record('person', $n % 200 + 131))->(type::record('wrote', $n))->(type::record('post', $n % 2500))",
        "DELETE type::record('follows', $n)",
        "DELETE type::record('wrote', $n)",
    ],
};

/// There are always 200 shops in 50 cities, so each group has ten times the sales.
const VIEWS: Load = Load {
    name: "three views",
    schema: "DEFINE TABLE sale;
        DEFINE TABLE paid AS SELECT shop, shop % 50 AS city, price FROM sale WHERE price > 0;
        DEFINE TABLE by_shop AS SELECT city, shop, count() AS sales, math::sum(price) AS total, math::max(price) AS most
            FROM paid GROUP BY city, shop;
        DEFINE TABLE by_city AS SELECT city, math::sum(sales) AS sales, math::sum(total) AS total, math::max(most) AS most
            FROM by_shop GROUP BY city",
    fill: "CREATE type::record('sale', $n) SET shop = $n % 200, price = 1 + $n * 7919 % 100003",
    size: 5000,
    unit: "sales",
    subscriptions: 50,
    select: |n| format!("SELECT * FROM by_city WHERE city = {n}"),
    writes: &[
        // It is the greatest of its shop and its city, so both must find the next greatest when it goes.
        "CREATE type::record('sale', -1 - $n) SET shop = $n % 200, price = 200000",
        "UPDATE type::record('sale', $n * 37 % 5000) SET price += 1",
        "DELETE type::record('sale', -1 - $n)",
    ],
};

/// The words are always the same, so each is in ten times the documents, and each search has ten times the matches.
const SEARCH: Load = Load {
    name: "search",
    schema: "DEFINE ANALYZER words TOKENIZERS blank FILTERS lowercase;
        DEFINE INDEX by_words ON document FIELDS body FULLTEXT ANALYZER words BM25;
        DEFINE FUNCTION fn::body($topic: int, $tag: int) {
            'A note on topic' + <string> ($topic % 200) + ' with tag' + <string> ($tag % 10)
        }",
    fill: "CREATE type::record('document', $n) SET body = fn::body($n, math::floor($n / 200))",
    size: 10_000,
    unit: "documents",
    subscriptions: 200,
    select: |n| {
        format!(
            "SELECT id, body FROM document WHERE body @@ 'note topic{n} tag{}'",
            n % 10
        )
    },
    writes: &[
        "CREATE type::record('document', -1 - $n) SET body = fn::body($n, $n)",
        "UPDATE type::record('document', -1 - $n) SET body = fn::body($n + 1, $n + 1)",
        "DELETE type::record('document', -1 - $n)",
    ],
};

pub fn run() -> Result<()> {
    println!("| Load | Data | CPU µs for a write | Median delay in ms | CPU µs in each round |\n|---|---|---|---|---|");
    let mut ratios = Vec::new();
    for load in [GRAPH, VIEWS, SEARCH] {
        ratios.push((load.name, block_on(compare(&load))?));
    }
    println!();
    for (name, ratio) in ratios {
        at_most(
            &format!("{name}, CPU for a write at ten times the data"),
            ratio.cpu,
            1.25,
        );
        println!("- {name}, delay at ten times the data: {:.2}", ratio.delay);
    }
    Ok(())
}

/// Of one write.
struct Cost {
    cpu: f64,
    delay: f64,
}

/// Prints the cost at each size, and gives their ratio.
async fn compare(load: &Load) -> Result<Cost> {
    let mut small = Run::start(load, load.size).await?;
    let mut large = Run::start(load, load.size * 10).await?;
    small.server.until_idle();
    large.server.until_idle();
    for round in 0..ROUNDS {
        small.round(round).await?;
        large.round(round).await?;
    }
    let small = small.finish().await?;
    let large = large.finish().await?;
    Ok(Cost {
        cpu: large.cpu / small.cpu,
        delay: large.delay / small.delay,
    })
}

/// One load at one size, on a server of its own.
struct Run<'a> {
    load: &'a Load,
    size: u32,
    server: Server,
    writer: Connection,
    live: LiveResults,
    /// The server's, in each round.
    cpu: Vec<Duration>,
    /// From sending each write until its checkpoint, in milliseconds.
    delays: Vec<f64>,
}

impl<'a> Run<'a> {
    async fn start(load: &'a Load, size: u32) -> Result<Self> {
        let server = Server::start(Kind::Lqrouter)?;
        let (mut writer, _) = Connection::root(&server.target, NAMESPACE).await?;
        writer.query(load.schema, json!({})).await?;
        for first in (0..size).step_by(BATCH as usize) {
            let end = size.min(first + BATCH);
            let fill = format!("FOR $n IN {first}..{end} {{ {} }}", load.fill);
            writer.query(&fill, json!({})).await?;
        }
        drop(writer);
        // RocksDB puts off some of the fill's compaction until its snapshots are gone, which would be within the rounds.
        server.terminate()?;
        let server = server.succeed()?;
        let (writer, _) = Connection::root(&server.target, NAMESPACE).await?;
        let selects = (0..load.subscriptions).map(load.select).collect();
        let live = LiveResults::open(&server.target, NAMESPACE, selects).await?;
        Ok(Self {
            load,
            size,
            server,
            writer,
            live,
            cpu: Vec::new(),
            delays: Vec::new(),
        })
    }

    async fn round(&mut self, round: u32) -> Result<()> {
        let cpu_before = self.server.cpu();
        for n in round * CYCLES..(round + 1) * CYCLES {
            for write in self.load.writes {
                let sent = Instant::now();
                self.writer.query(write, json!({ "n": n })).await?;
                self.live.next_change().await?;
                self.delays.push(sent.elapsed().as_secs_f64() * 1e3);
            }
        }
        self.cpu.push(self.server.cpu().saturating_sub(cpu_before));
        Ok(())
    }

    /// Checks the results, and prints and gives the cost.
    async fn finish(mut self) -> Result<Cost> {
        // So that no result ends as it began, which it would also do if it missed every change.
        for n in ROUNDS * CYCLES..ROUNDS * CYCLES + self.load.subscriptions {
            self.writer.query(self.load.writes[0], json!({ "n": n })).await?;
            self.live.next_change().await?;
        }
        self.live.check(&mut self.writer).await?;

        let writes_in_round = f64::from(CYCLES) * self.load.writes.len() as f64;
        let for_a_write = |cpu: &Duration| cpu.as_secs_f64() * 1e6 / writes_in_round;
        let rounds: Vec<f64> = self.cpu.iter().map(for_a_write).collect();
        // The mean, since one round has too few ticks of the CPU's clock.
        let cpu = rounds.iter().sum::<f64>() / f64::from(ROUNDS);
        let delay = median(self.delays);
        let Load { name, unit, .. } = self.load;
        println!(
            "| {name} | {} {unit} | {cpu:.0} | {delay:.2} | {rounds:.0?} |",
            self.size
        );
        Ok(Cost { cpu, delay })
    }
}
