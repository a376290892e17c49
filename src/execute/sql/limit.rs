//! LIMIT and OFFSET. Where the order starts with columns of the first scan, only the first of its rows are joined.

use std::collections::BTreeMap;

use super::machine::{Each, Flow, Machine, extract, load, until_stop};
use super::scan::OpenScan;
use crate::error::Result;
use crate::execute::ScanPosition;
use crate::plan::access::{AccessPath, ScanHints, SortColumn};
use crate::plan::order::{Found, Next};
use crate::query::KeyRanges;
use crate::sql::error::fail;
use crate::sql::eval::Environment;
use crate::sql::plan::{Bound, Expr, Limit, Row, Scan, SortKey, Source, Step, Tree};
use crate::sql::scalar::Datum;
use crate::value::Object;

/// When the rows that were read do not fill the limit, so many times more are read next.
pub const GROWTH: usize = 4;
/// The fewest rows that a search reads before another has its turn.
const MIN_TURN: usize = 16;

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

/// Gives a row that has been read to the best so far, and says what to read next.
type Offer<'a> = &'a mut dyn FnMut(&mut Best, Object, Found) -> Result<Next>;

/// The first `count` of the rows that have been found, with those that tie with the last.
struct Best {
    count: usize,
    rows: BTreeMap<Vec<u8>, Vec<Object>>,
    length: usize,
    /// There may be later rows.
    is_cut: bool,
}

impl Best {
    fn new(count: usize) -> Self {
        Self {
            count,
            rows: BTreeMap::new(),
            length: 0,
            is_cut: false,
        }
    }

    /// `None` until there are enough.
    fn last_key(&self) -> Option<&[u8]> {
        let (last, _) = self.rows.last_key_value()?;
        (self.length >= self.count).then_some(last.as_slice())
    }

    fn add(&mut self, key: Vec<u8>, stored: Object) {
        self.rows.entry(key).or_default().push(stored);
        self.length += 1;
        while let Some(last) = self.rows.last_entry()
            && self.length - last.get().len() >= self.count
        {
            self.length -= last.remove().len();
            self.is_cut = true;
        }
    }

    fn into_stretch(self) -> Stretch {
        let rows = self.rows;
        let horizon = match rows.last_key_value() {
            Some((last, _)) if self.is_cut => Horizon::Through(last.clone()),
            _ => Horizon::End,
        };
        Stretch { rows, horizon }
    }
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
        let mut offer = |best: &mut Best, stored: Object, found: Found| -> Result<Next> {
            let (key, presorted) = self.bound_key(scan, bound, &stored, found.presorted.fields, frame)?;
            if let Some(last) = best.last_key().filter(|last| key[..] > **last) {
                let are_all_later = key[..presorted] > last[..presorted.min(last.len())];
                best.is_cut = true;
                return Ok(if are_all_later { Next::Range } else { Next::Row });
            }
            let passes = match filters {
                _ if after.includes(&key) => false,
                Some(filters) => {
                    self.admit(scan, open, &stored, frame)?
                        && self.run(filters, frame, &mut |_| Ok(Flow::Stop))? == Flow::Stop
                }
                None => open.ranges.may_pass(&stored),
            };
            if passes {
                best.add(key, stored);
            }
            Ok(Next::Row)
        };
        let best = self.search(scan, &open.ranges, &sort_columns(scan, bound), count, &mut offer)?;
        Ok(best.into_stretch())
    }

    /// One index may have the rows that pass, and another their order. With no statistics to tell which finds
    /// the first rows sooner, they take turns. That costs at most twice what the better one does.
    fn search(
        &self,
        scan: &Scan,
        ranges: &KeyRanges,
        order: &[SortColumn],
        count: usize,
        offer: Offer,
    ) -> Result<Best> {
        let hints = ScanHints {
            order: Some(order),
            indexes: None,
        };
        let by_condition = self.runner.narrowest_path(&scan.table, ranges, hints)?;
        let mut best = Best::new(count);
        // Only a scan that reads forwards can be taken up again.
        if by_condition.is_presorted() || by_condition.ranges.iter().any(|range| range.presorted.reverse) {
            self.runner
                .scan(&by_condition, |stored, found| offer(&mut best, stored, found))?;
            return Ok(best);
        }

        let mut position = ScanPosition::default();
        // Says whether there is more to read.
        let mut read_on = |offer: Offer, mut rows: usize| {
            self.runner.scan_from(&by_condition, &mut position, |stored, found| {
                let next = offer(&mut best, stored, found)?;
                rows = rows.saturating_sub(1);
                Ok(if rows == 0 && next == Next::Row {
                    Next::Stop
                } else {
                    next
                })
            })
        };
        let turn = count.max(MIN_TURN);
        if !read_on(offer, turn)? {
            return Ok(best);
        }
        let by_order = AccessPath::new(&scan.table, &KeyRanges::everything(), hints);
        if !by_order.is_presorted() {
            read_on(offer, usize::MAX)?;
            return Ok(best);
        }
        let mut best_by_order = Best::new(count);
        let mut rows = 0;
        let has_lost = self.runner.scan(&by_order, |stored, found| {
            rows += 1;
            if rows % turn == 0 && !read_on(offer, turn)? {
                return Ok(Next::Stop);
            }
            offer(&mut best_by_order, stored, found)
        })?;
        Ok(if has_lost { best } else { best_by_order })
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
