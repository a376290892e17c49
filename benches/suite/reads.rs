//! What a read by id or by index costs on 100,000 rows and on 1,000,000.

use std::time::Instant;

use lqrouter::bench::{Connection, fill};
use serde_json::json;

use crate::servers::{Kind, Server};
use crate::{Result, block_on, median};

const SIZES: [u32; 2] = [100_000, 1_000_000];
const READS: usize = 5000;
/// Each with the number of rows that it gives.
const QUERIES: [(&str, &str, usize); 4] = [
    ("by id", "SELECT * FROM type::record('item', $n)", 1),
    ("by a unique index", "SELECT * FROM item WHERE code = $n * 7", 1),
    (
        "a range of an index",
        "SELECT * FROM item WHERE code >= $n * 7 AND code < $n * 7 + 70",
        10,
    ),
    (
        "the top 10 of an index",
        "SELECT * FROM item WHERE room = $n % 1000 ORDER BY code DESC LIMIT 10",
        10,
    ),
];

pub fn run() -> Result<()> {
    block_on(async {
        // A server each, so that the small table is not read through the large one's files.
        let servers = [Server::start(Kind::Lqrouter)?, Server::start(Kind::Lqrouter)?];
        for (server, size) in servers.iter().zip(SIZES) {
            let (mut root, _) = Connection::root(&server.target, "reads").await?;
            root.query(
                "DEFINE INDEX by_code ON item FIELDS code UNIQUE; DEFINE INDEX by_room ON item FIELDS room, code",
                json!({}),
            )
            .await?;
            fill(
                &mut root,
                "item",
                size,
                |n| json!({ "id": n, "code": n * 7, "room": n % 1000, "text": format!("{n:0120}") }),
            )
            .await?;
        }
        let mut roots = [
            Connection::root(&servers[0].target, "reads").await?.0,
            Connection::root(&servers[1].target, "reads").await?.0,
        ];
        println!(
            "| Read of random rows | Median µs on {} rows | On {} rows | Ratio |\n|---|---|---|---|",
            SIZES[0], SIZES[1]
        );
        for (name, query, rows) in QUERIES {
            let mut times = [Vec::new(), Vec::new()];
            for which in (0..2).cycle().take(2 * READS) {
                let started = Instant::now();
                let result = roots[which]
                    .query(query, json!({ "n": rand::random_range(0..SIZES[which] - 10) }))
                    .await?;
                times[which].push(started.elapsed().as_secs_f64() * 1e6);
                if result.as_array().map(Vec::len) != Some(rows) {
                    return Err(format!("{query} gave {result}").into());
                }
            }
            let [small, large] = times.map(median);
            println!("| {name} | {small:.0} | {large:.0} | {:.2} |", large / small);
        }
        Ok(())
    })
}
