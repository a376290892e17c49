//! LIMIT and OFFSET. Where the order starts with columns of the first scan, only the first of its rows are joined.

use std::collections::BTreeMap;

use super::machine::{Each, Flow, Machine, extract, load, until_stop};
use super::scan::OpenScan;
use crate::error::Result;
use crate::plan::access::SortColumn;
use crate::plan::order::Next;
use crate::sql::error::fail;
use crate::sql::eval::Environment;
use crate::sql::plan::{Bound, Expr, Limit, Row, Scan, SortKey, Source, Step, Tree};
use crate::sql::scalar::Datum;
use crate::value::Object;

/// When the rows that were read do not fill the limit, so many times more are read next.
pub const GROWTH: usize = 4;

/// How far a scan has been read, in the order of its [`Bound`].
#[derive(Clone, PartialEq, PartialOrd)]
pub enum Horizon {
    Start,
    /// All rows whose key is no greater.
    Through(Vec<u8>),
    End,
}

impl Horizon {
    pub fn includes(&self, key: &[u8]) -> bool {
        match self {
            Self::Start => false,
            Self::Through(last) => key <= &last[..],
            Self::End => true,
        }
    }
}

/// Stored rows by their keys, and the horizon that they reach.
pub struct Stretch {
    pub rows: BTreeMap<Vec<u8>, Vec<Object>>,
    pub horizon: Horizon,
}

/// The order, for the choice of an index.
fn sort_columns(scan: &Scan, bound: &Bound) -> Vec<SortColumn> {
    let mut columns = Vec::new();
    for (key, value) in &bound.0 {
        let own = scan.column_in(value);
        let field = own.and_then(|own| match &own.stored {
            _ if own.source == Source::RowKey => Some("id".into()),
            Some(stored) if own.serves_order(&key.comparator) => Some(stored.field.clone()),
            _ => None,
        });
        let is_last = field.as_ref().is_none_or(|field| field == "id");
        columns.push(SortColumn {
            path: field.map(|field| vec![field]),
            descending: key.descending,
            nulls_are_greatest: key.nulls_first == key.descending && !own.is_some_and(|own| own.is_not_null),
        });
        if is_last {
            break;
        }
    }
    columns
}

impl Machine<'_> {
    /// The places of the rows that a limit keeps.
    pub fn kept_places(&self, limit: &Limit, frame: &mut [Datum]) -> Result<std::ops::Range<usize>> {
        let mut number = |expr: &Expr, clause: &str, sqlstate: &str| match expr.eval(frame, self)? {
            Datum::Null => Ok(None),
            number => match usize::try_from(number.int()?) {
                Ok(number) => Ok(Some(number)),
                Err(_) => fail!(sqlstate, "{clause} must not be negative"),
            },
        };
        let offset = number(&limit.offset, "OFFSET", "2201X")?.unwrap_or(0);
        let count = number(&limit.count, "LIMIT", "2201W")?.unwrap_or(usize::MAX);
        Ok(offset..offset.saturating_add(count))
    }

    /// A stored row's key, and how many bytes stand for its first `parts`.
    pub fn bound_key(
        &self,
        scan: &Scan,
        bound: &Bound,
        stored: &Object,
        parts: usize,
        frame: &mut [Datum],
    ) -> Result<(Vec<u8>, usize)> {
        let mut bytes = Vec::with_capacity(48);
        let mut length = 0;
        for (place, (key, value)) in bound.0.iter().enumerate() {
            let datum = match scan.column_in(value) {
                Some(own) => own.read(stored, stored, self.budget())?,
                None => {
                    self.fill(scan, stored, stored, frame)?;
                    value.eval(frame, self)?
                }
            };
            key.write(&datum, &mut bytes)?;
            if place < parts {
                length = bytes.len();
            }
        }
        Ok((bytes, length))
    }

    /// The first `count` rows after a horizon, with those that tie with the last. `steps` follow the scan: a row
    /// that fails the first of them by itself does not count.
    pub fn next_stretch(
        &self,
        (scan, open, steps): (&Scan, &OpenScan, &[Step]),
        bound: &Bound,
        after: &Horizon,
        count: usize,
        frame: &mut [Datum],
    ) -> Result<Stretch> {
        let is_local_filter = |step: &&Step| matches!(step, Step::Filter(condition) if !condition.reads_rows());
        let filters = scan
            .is_local()
            .then(|| &steps[..steps.iter().take_while(is_local_filter).count()]);
        let mut rows: BTreeMap<Vec<u8>, Vec<Object>> = BTreeMap::new();
        let mut length = 0;
        let mut is_cut = false;
        self.read(scan, &open.ranges, Some(&sort_columns(scan, bound)), |stored, found| {
            let (key, presorted) = self.bound_key(scan, bound, &stored, found.presorted.fields, frame)?;
            if let Some((last, _)) = rows
                .last_key_value()
                .filter(|(last, _)| length >= count && key > **last)
            {
                is_cut = true;
                let are_all_later = key[..presorted] > last[..presorted.min(last.len())];
                return Ok(if are_all_later { Next::Range } else { Next::Row });
            }
            let passes = match filters {
                _ if after.includes(&key) => false,
                Some(filters) => {
                    self.admit(scan, open, &stored, frame)?
                        && self.run(filters, frame, &mut |_| Ok(Flow::Stop))? == Flow::Stop
                }
                None => true,
            };
            if passes {
                rows.entry(key).or_default().push(stored);
                length += 1;
                while let Some(last) = rows.last_entry().filter(|last| length - last.get().len() >= count) {
                    length -= last.remove().len();
                    is_cut = true;
                }
            }
            Ok(Next::Row)
        })?;
        let horizon = match rows.last_key_value() {
            Some((last, _)) if is_cut => Horizon::Through(last.clone()),
            _ => Horizon::End,
        };
        Ok(Stretch { rows, horizon })
    }

    pub(super) fn limit(&self, limit: &Limit, frame: &mut [Datum], each: Each) -> Result<Flow> {
        let places = self.kept_places(limit, frame)?;
        if places.is_empty() {
            return Ok(Flow::Next);
        }
        let mut best: BTreeMap<Vec<u8>, Row> = BTreeMap::new();
        let offer = |best: &mut BTreeMap<Vec<u8>, Row>, frame: &mut [Datum]| {
            let key = SortKey::bytes(&limit.order, frame)?;
            if best.len() < places.end || best.last_key_value().is_some_and(|(last, _)| key < *last) {
                best.insert(key, extract(&limit.carried, frame));
            }
            if best.len() > places.end {
                best.pop_last();
            }
            Ok(Flow::Next)
        };
        if let (Some(bound), [Step::Scan(scan), rest @ ..]) = (&limit.bound, &limit.input[..]) {
            let open = self.open_traced(scan, frame)?;
            let mut horizon = Horizon::Start;
            let mut count = places.end;
            while best.len() < places.end && horizon != Horizon::End {
                let stretch = self.next_stretch((scan, &open, rest), bound, &horizon, count, frame)?;
                for stored in stretch.rows.values().flatten() {
                    if self.admit(scan, &open, stored, frame)? {
                        self.run(rest, frame, &mut |frame| offer(&mut best, frame))?;
                    }
                }
                horizon = stretch.horizon;
                count = count.saturating_mul(GROWTH);
            }
        } else {
            self.run(&limit.input, frame, &mut |frame| offer(&mut best, frame))?;
        }
        until_stop(best.values().skip(places.start), |row| {
            load(&limit.carried, row, frame);
            each(frame)
        })
    }
}
