//! `WITH RECURSIVE`: runs the second query on the rows of the round before, until it gives none.

use ahash::AHashSet;

use super::machine::{Each, Flow, Machine, extract, load};
use crate::error::Result;
use crate::sql::plan::{Column, Recursive, Row, Step, exact_bytes};
use crate::sql::scalar::Datum;

impl Machine<'_> {
    pub(super) fn recursive(&self, recursive: &Recursive, frame: &mut [Datum], each: Each) -> Result<Flow> {
        let columns: Vec<Column> = recursive.outputs.iter().map(|(column, _)| *column).collect();
        let mut seen = AHashSet::new();
        let mut steps = &recursive.base;
        for round in 0u32.. {
            let mut rows = self.round(recursive, steps, &columns, frame)?;
            if recursive.is_distinct {
                rows.retain(|(key, _)| seen.insert(key.equal.clone()));
            }
            if rows.is_empty() {
                break;
            }
            let mut copy = 0u32;
            for (place, (key, row)) in rows.iter().enumerate() {
                let is_repeated = place > 0 && rows[place - 1].0 == *key;
                copy = if is_repeated { copy + 1 } else { 0 };
                let position = [&round.to_be_bytes()[..], &key.equal, &key.exact, &copy.to_be_bytes()].concat();
                frame[recursive.position.0 as usize] = Datum::Bytes(position.into());
                load(&columns, row, frame);
                if each(frame)? == Flow::Stop {
                    return Ok(Flow::Stop);
                }
            }
            let records = rows.into_iter().map(|(_, row)| Datum::Record(row));
            frame[recursive.working.0 as usize] = Datum::list(records.collect());
            steps = &recursive.next;
        }
        Ok(Flow::Next)
    }

    /// In the order of their values, so that the result does not depend on how the rows were found.
    fn round(
        &self,
        recursive: &Recursive,
        steps: &[Step],
        columns: &[Column],
        frame: &mut [Datum],
    ) -> Result<Vec<(Key, Row)>> {
        let mut rows = Vec::new();
        self.run(steps, frame, &mut |frame| {
            let row = extract(columns, frame);
            let mut key = Key {
                equal: Vec::new(),
                exact: exact_bytes(&row),
            };
            for ((_, comparator), datum) in recursive.outputs.iter().zip(row.iter()) {
                if let Some(comparator) = comparator {
                    comparator.write_key(datum, &mut key.equal)?;
                }
            }
            rows.push((key, row));
            Ok(Flow::Next)
        })?;
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(rows)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    /// The same for rows that SQL takes as equal.
    equal: Vec<u8>,
    exact: Vec<u8>,
}
