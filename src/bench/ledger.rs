//! Every write of a run, and who has yet to hear of it.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use hdrhistogram::Histogram;

use super::workload::WINDOW;
use super::{Load, Report, Workload};
use crate::error::{Error, Result, bail};

/// Writers pause while this many writes are undelivered, so that a rate is one that can be kept up.
pub const MOST_UNDELIVERED: usize = 256;

pub struct Ledger {
    load: Load,
    /// From the oldest that is not done. That one's number is `first`.
    open: VecDeque<Write>,
    first: usize,
    undelivered: usize,
    measured: Range<Instant>,
    /// The writes delivered since measuring began, and when the last of them was.
    delivered: u64,
    last_delivery: Instant,
    delays: Histogram<u64>,
}

struct Write {
    target: u32,
    due: Instant,
    is_acknowledged: bool,
    awaited: u32,
    /// For a broadcast: one bit for each subscriber that has heard of it.
    heard: Vec<u64>,
}

impl Ledger {
    pub fn new(load: &Load, start: Instant) -> Result<Self> {
        let measured = start + load.warmup..start + load.warmup + load.duration;
        Ok(Self {
            load: load.clone(),
            open: VecDeque::new(),
            first: 0,
            undelivered: 0,
            measured,
            delivered: 0,
            last_delivery: start,
            delays: Histogram::new(3).map_err(Error::invalid)?,
        })
    }

    pub fn end(&self) -> Instant {
        self.measured.end
    }

    pub fn undelivered(&self) -> usize {
        self.undelivered
    }

    pub fn is_full(&self) -> bool {
        // A row that a window of newer ones of its room overtake rightly never enters the window.
        let is_crowded = self.load.workload == Workload::Window && self.load.subscriptions < 100;
        self.undelivered >= MOST_UNDELIVERED || (is_crowded && self.open.len() >= WINDOW)
    }

    /// Gives the new write's number, and the subscription that it is for.
    pub fn open(&mut self, due: Instant) -> (usize, u32) {
        let Load {
            workload,
            subscriptions,
            ..
        } = self.load;
        let heard = vec![
            0;
            if workload == Workload::Broadcast {
                subscriptions.div_ceil(64) as usize
            } else {
                0
            }
        ];
        let target = rand::random_range(0..subscriptions);
        self.open.push_back(Write {
            target,
            due,
            is_acknowledged: false,
            awaited: workload.matches(subscriptions),
            heard,
        });
        self.undelivered += 1;
        (self.first + self.open.len() - 1, target)
    }

    fn write(&mut self, seq: usize) -> Option<&mut Write> {
        self.open.get_mut(seq.checked_sub(self.first)?)
    }

    pub fn acknowledge(&mut self, seq: usize) {
        let is_unwatched = self.load.workload == Workload::None;
        if let Some(write) = self.write(seq) {
            write.is_acknowledged = true;
            // With no subscribers, a write counts as delivered once it is acknowledged.
            let delivered = if is_unwatched { Some(write.due) } else { None };
            self.settle(delivered);
        }
    }

    pub fn notify(&mut self, seq: usize, subscription: u32) -> Result<()> {
        let Some(write) = self.write(seq).filter(|write| write.awaited > 0) else {
            bail!("Subscription {subscription} heard of write {seq}, which was never made or was already delivered");
        };
        match write.heard.get_mut(subscription as usize / 64) {
            Some(bits) if *bits & 1 << (subscription % 64) != 0 => {
                bail!("Subscription {subscription} heard of write {seq} twice")
            }
            Some(bits) => *bits |= 1 << (subscription % 64),
            None if write.target != subscription => {
                bail!(
                    "Write {seq} was for subscription {}, and went to {subscription}",
                    write.target
                )
            }
            None => {}
        }
        write.awaited -= 1;
        let delivered = if write.awaited == 0 { Some(write.due) } else { None };
        self.settle(delivered);
        Ok(())
    }

    /// `delivered` is when a write was due that has just been delivered.
    fn settle(&mut self, delivered: Option<Instant>) {
        if let Some(due) = delivered {
            let now = Instant::now();
            self.undelivered -= 1;
            self.delivered += u64::from(now >= self.measured.start);
            self.last_delivery = now;
            if self.measured.contains(&due) {
                _ = self.delays.record((now - due).as_micros() as u64);
            }
        }
        while self
            .open
            .pop_front_if(|write| write.is_acknowledged && write.awaited == 0)
            .is_some()
        {
            self.first += 1;
        }
    }

    pub fn report(&self) -> Result<Report> {
        let Load {
            workload,
            subscriptions,
            ..
        } = self.load;
        if self.undelivered > 0 {
            bail!(
                "{} writes were acknowledged but never reached all their subscribers, the first being write {}",
                self.undelivered,
                self.first
            );
        }
        if self.delays.is_empty() {
            bail!("No write was made while measuring. Give a longer --duration, or a shorter --warmup");
        }
        // Up to the last delivery, since a slow server delivers in bursts that may all miss the measured time.
        let time = self.measured.end.max(self.last_delivery) - self.measured.start;
        let rate = self.delivered as f64 / time.as_secs_f64();
        let delay = |quantile| self.delays.value_at_quantile(quantile) as f64 / 1e3;
        Ok(Report {
            workload,
            subscriptions: if workload == Workload::None { 0 } else { subscriptions },
            writes_checked: self.first as u64,
            writes_per_second: rate,
            notifications_per_second: rate * f64::from(workload.matches(subscriptions)),
            delay_p50_ms: delay(0.5),
            delay_p99_ms: delay(0.99),
            delay_max_ms: delay(1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn ledger(workload: Workload, start: Instant) -> Ledger {
        let load = Load {
            nodes: Vec::new(),
            workload,
            subscriptions: 2,
            connections: 1,
            writers: 1,
            rate: None,
            rows: 0,
            duration: Duration::from_secs(1),
            warmup: Duration::ZERO,
        };
        Ledger::new(&load, start).unwrap()
    }

    #[test]
    fn a_missing_misrouted_or_repeated_notification_voids_the_run() {
        let start = Instant::now();
        let mut keyed = ledger(Workload::Keyed, start);
        let (seq, target) = keyed.open(start);
        keyed.acknowledge(seq);
        assert!(keyed.report().unwrap_err().message().contains("never reached"));
        assert!(keyed.notify(seq, 1 - target).unwrap_err().message().contains("went to"));
        keyed.notify(seq, target).unwrap();
        assert_eq!(keyed.report().unwrap().writes_checked, 1);
        assert!(
            keyed
                .notify(seq, target)
                .unwrap_err()
                .message()
                .contains("already delivered")
        );

        let mut broadcast = ledger(Workload::Broadcast, start);
        let (seq, _) = broadcast.open(start);
        broadcast.notify(seq, 0).unwrap();
        assert!(broadcast.notify(seq, 0).unwrap_err().message().contains("twice"));
        assert!(broadcast.report().is_err());
    }

    #[test]
    fn a_late_delivery_counts_over_the_time_that_it_took() {
        let start = Instant::now() - Duration::from_secs(10);
        let mut keyed = ledger(Workload::Keyed, start);
        let (seq, target) = keyed.open(start);
        keyed.acknowledge(seq);
        keyed.notify(seq, target).unwrap();
        let rate = keyed.report().unwrap().writes_per_second;
        assert!((1.0 / start.elapsed().as_secs_f64()..=0.1).contains(&rate), "{rate}");
    }
}
