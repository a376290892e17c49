//! A table that is used as a queue: how fast it is at first, and after many rows have been deleted from its front.

use std::time::Instant;

use lqrouter::bench::Connection;
use serde_json::{Value, json};

use crate::rates::at_most;
use crate::servers::{Kind, Server};
use crate::{Result, block_on, median, setting};

/// The queue always holds this many rows. Between the timings, they are replaced all at once.
const LENGTH: u32 = 1000;
const TIMED_STEPS: u32 = 1000;

/// Medians, in microseconds.
struct Times {
    /// An insert, a read of the first row and its delete. The two writes each wait for a sync.
    step: f64,
    /// The read alone.
    read: f64,
}

struct Queue {
    connection: Connection,
    /// The ids of its rows are `front..front + LENGTH`.
    front: u32,
}

pub fn run() -> Result<()> {
    let deletes = setting("DELETES")?.unwrap_or(1_000_000);
    let server = Server::start(Kind::Lqrouter)?;
    block_on(async {
        let (connection, _) = Connection::root(&server.target, "queue").await?;
        let mut queue = Queue { connection, front: 0 };
        queue.insert(0..LENGTH).await?;
        let first = queue.time_steps().await?;
        while queue.front < deletes {
            queue.replace_all().await?;
        }
        let deleted = queue.front;
        let last = queue.time_steps().await?;

        println!("| Rows deleted before | Median µs for a step | For its read alone |\n|---|---|---|");
        println!("| 0 | {:.0} | {:.0} |", first.step, first.read);
        println!("| {deleted} | {:.0} | {:.0} |\n", last.step, last.read);
        at_most("a step's time over that at first", last.step / first.step, 2.0);
        at_most("a read's time over that at first", last.read / first.read, 2.0);
        Ok(())
    })
}

impl Queue {
    async fn time_steps(&mut self) -> Result<Times> {
        let microseconds_since = |start: Instant| start.elapsed().as_secs_f64() * 1e6;
        let mut steps = Vec::new();
        let mut reads = Vec::new();
        for _ in 0..TIMED_STEPS {
            let step_started = Instant::now();
            let end = self.front + LENGTH;
            self.insert(end..end + 1).await?;

            let read_started = Instant::now();
            let select = "SELECT * FROM job ORDER BY id LIMIT 1";
            let first = self.connection.query(select, json!({})).await?;
            reads.push(microseconds_since(read_started));
            if first[0]["id"] != format!("job:{}", self.front) {
                return Err(format!("after {} deletes, the first row is {first}", self.front).into());
            }

            let delete = "DELETE type::record('job', $n)";
            self.connection.query(delete, json!({ "n": self.front })).await?;
            self.front += 1;
            steps.push(microseconds_since(step_started));
        }
        Ok(Times {
            step: median(steps),
            read: median(reads),
        })
    }

    /// As many steps as the queue is long, in two commits.
    async fn replace_all(&mut self) -> Result<()> {
        let end = self.front + LENGTH;
        self.insert(end..end + LENGTH).await?;
        let delete = format!("DELETE (SELECT VALUE id FROM job ORDER BY id LIMIT {LENGTH})");
        self.connection.query(&delete, json!({})).await?;
        self.front = end;
        Ok(())
    }

    async fn insert(&mut self, ids: std::ops::Range<u32>) -> Result<()> {
        let rows: Vec<Value> = ids
            .map(|id| json!({ "id": id, "text": format!("{id:0180}") }))
            .collect();
        let insert = "INSERT INTO job $rows RETURN NONE";
        self.connection.query(insert, json!({ "rows": rows })).await?;
        Ok(())
    }
}
