//! `OVERLAPS`. A period has a start, and an end or a length.

use super::arithmetic::add;
use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::scalar::Datum;
use crate::sql::scalar::temporal::sort_number;

pub fn register(registry: &mut Registry) {
    registry
        .scalar("overlaps(timetz, timetz, timetz, timetz) -> bool", overlaps)
        .takes_nulls();
    for name in ["time", "timestamp", "timestamptz"] {
        for first in [name, "interval"] {
            for second in [name, "interval"] {
                registry
                    .scalar(
                        &format!("overlaps({name}, {first}, {name}, {second}) -> bool"),
                        overlaps,
                    )
                    .takes_nulls();
            }
        }
    }
}

/// If only one of its ends is known, that counts as its start.
struct Period {
    start: i128,
    end: Option<i128>,
}

impl Period {
    fn new(start: &Datum, end: &Datum) -> Result<Option<Self>> {
        let end = match end {
            Datum::Interval(_) if start.is_null() => Datum::Null,
            Datum::Interval(_) => add(start, end)?,
            _ => end.clone(),
        };
        let position = |datum: &Datum| {
            if datum.is_null() {
                Ok(None)
            } else {
                sort_number(datum).map(Some)
            }
        };
        Ok(match (position(start)?, position(&end)?) {
            (Some(a), Some(b)) => Some(Self {
                start: a.min(b),
                end: Some(a.max(b)),
            }),
            (a, b) => a.or(b).map(|start| Self { start, end: None }),
        })
    }
}

fn overlaps(_: &Call, args: &[Datum]) -> Result<Datum> {
    let (Some(a), Some(b)) = (Period::new(&args[0], &args[1])?, Period::new(&args[2], &args[3])?) else {
        return Ok(Datum::Null);
    };
    let (earlier, later) = if a.start <= b.start { (a, b) } else { (b, a) };
    Ok(match (earlier.end, later.end) {
        (Some(end), _) if earlier.start < later.start && later.start < end => true.into(),
        (Some(_), Some(_)) => (earlier.start == later.start).into(),
        _ => Datum::Null,
    })
}
