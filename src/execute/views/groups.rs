//! One group of a view: its aggregates in a form that can be stored, and from which a row can be taken out exactly.

use bigdecimal::{BigDecimal, ToPrimitive};

use super::state::{Part, State, damaged, encoded};
use crate::error::Result;
use crate::object;
use crate::plan::group::{Aggregate, Grouping, may_be_extreme, sum_or_mean};
use crate::query::functions::Sum;
use crate::store::{Key, KeyRange};
use crate::value::{Value, cbor};

/// Up to here, every integer is also a float.
const EXACT_IN_A_FLOAT: u64 = 1 << 53;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Add,
    Remove,
    /// Adds a row of a `DROP` table, which will never be removed.
    AddForGood,
}

pub struct Group {
    pub key: Value,
    pub rows: i64,
    /// What its result has read.
    pub reads: Value,
    aggregates: Vec<(Aggregate, Accumulator)>,
}

enum Accumulator {
    /// Of rows, or of distinct values.
    Count(i64),
    Sum(Sum),
    /// The best of the values that can be removed, and the best of the others.
    Extreme {
        removable: Value,
        lasting: Value,
    },
    Moments(Moments),
}

/// What a variance follows from. The sums are exact, so nothing is lost when one is taken from the other.
#[derive(Default)]
struct Moments {
    count: i64,
    not_finite: i64,
    sum: BigDecimal,
    squares: BigDecimal,
}

impl Group {
    /// The group with this key, which has no rows if it is not stored.
    pub fn load(state: State, grouping: &Grouping, key: &Value) -> Result<Self> {
        let stored = state.get(&state.key(Part::Groups, &[key]))?.unwrap_or_default();
        let mut aggregates = Vec::new();
        for (at, aggregate) in grouping.aggregates().enumerate() {
            let accumulator = match stored.get("aggregates") {
                Some(all) => all
                    .elements()
                    .get(at)
                    .and_then(|one| Accumulator::from_stored(aggregate, one)),
                None => Some(Accumulator::new(aggregate)),
            };
            aggregates.push((aggregate, accumulator.ok_or_else(damaged)?));
        }
        Ok(Self {
            key: stored.get("key").unwrap_or(key).clone(),
            rows: stored.field("rows").as_int().unwrap_or(0),
            reads: stored.field("reads").clone(),
            aggregates,
        })
    }

    pub fn save(self, state: State) -> Result<()> {
        let key = state.key(Part::Groups, &[&self.key]);
        if self.rows == 0 {
            return state.set(key, None);
        }
        let aggregates: Value = self.aggregates.iter().map(|(_, one)| one.to_stored()).collect();
        let stored =
            object! { "key" => self.key, "rows" => self.rows, "reads" => self.reads, "aggregates" => aggregates };
        state.set(key, Some(&stored))
    }

    /// Adds or removes one row, which has its own form of the key, and an input for each aggregate.
    pub fn apply(&mut self, state: State, key: &Value, inputs: &[Value], step: Step) -> Result<()> {
        let times = if step == Step::Remove { -1 } else { 1 };
        self.count_key(state, key, times)?;
        self.rows += times;
        for (at, ((aggregate, accumulator), input)) in self.aggregates.iter_mut().zip(inputs).enumerate() {
            let values = Occurrences {
                state,
                group: &self.key,
                aggregate: at.into(),
            };
            match accumulator {
                Accumulator::Count(count) if *aggregate == Aggregate::CountDistinct => {
                    let occurrences = values.count(values.key_of_equals(input), input, times)?;
                    let is_first_or_last = occurrences == i64::from(step != Step::Remove);
                    *count += times * i64::from(is_first_or_last);
                }
                Accumulator::Count(count) => *count += times * i64::from(input.is_truthy()),
                Accumulator::Sum(sum) if step == Step::Remove => sum.remove(input),
                Accumulator::Sum(sum) => sum.add(input),
                Accumulator::Moments(moments) => moments.change(input, times),
                Accumulator::Extreme { .. } if !may_be_extreme(input) => {}
                Accumulator::Extreme { lasting, .. } if step == Step::AddForGood => {
                    *lasting = better(*aggregate, lasting, input);
                }
                Accumulator::Extreme { removable, .. } => {
                    let left = values.count(values.key_of_identical(input), input, times)?;
                    if step == Step::Add {
                        *removable = better(*aggregate, removable, input);
                    } else if left == 0 && removable == input {
                        *removable = values.next_best(*aggregate, input)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// `1` and `1.0` are one group. Its key is always in a form that one of its rows has.
    fn count_key(&mut self, state: State, key: &Value, times: i64) -> Result<()> {
        let forms = Occurrences {
            state,
            group: key,
            aggregate: "key".into(),
        };
        let left = forms.count(forms.key_of_identical(key), key, times)?;
        if self.rows == 0 {
            self.key = key.clone();
        } else if left == 0 && self.rows > 1 && self.key.is_identical(key) {
            self.key = forms.next_best(Aggregate::Min, key)?;
        }
        Ok(())
    }

    /// The value of each aggregate.
    pub fn values(&self, is_of_mirror: bool) -> Result<Vec<Value>> {
        let value = |(aggregate, accumulator): &(Aggregate, Accumulator)| {
            Ok(match accumulator {
                Accumulator::Count(count) => (*count).into(),
                Accumulator::Sum(sum) => match sum_or_mean(sum, *aggregate, is_of_mirror, self.rows as usize)? {
                    // In SurrealDB's views a sum of integers is a float.
                    Value::Int(total) if !is_of_mirror && total.unsigned_abs() <= EXACT_IN_A_FLOAT => {
                        (total as f64).into()
                    }
                    total => total,
                },
                Accumulator::Extreme { removable, lasting } => better(*aggregate, removable, lasting),
                Accumulator::Moments(moments) if *aggregate == Aggregate::Deviation => moments.variance().sqrt().into(),
                Accumulator::Moments(moments) => moments.variance().into(),
            })
        };
        self.aggregates.iter().map(value).collect()
    }
}

/// The lesser or the greater, of those that are there.
fn better(aggregate: Aggregate, one: &Value, other: &Value) -> Value {
    let is_other_better = if aggregate == Aggregate::Min {
        other < one
    } else {
        other > one
    };
    if one.is_none() || (is_other_better && !other.is_none()) {
        other.clone()
    } else {
        one.clone()
    }
}

/// How often each value occurs in one aggregate of one group, in the order of the values.
struct Occurrences<'a> {
    state: State<'a>,
    group: &'a Value,
    aggregate: Value,
}

impl Occurrences<'_> {
    fn key_of_equals(&self, value: &Value) -> Key {
        self.state.key(Part::Values, &[self.group, &self.aggregate, value])
    }

    /// Tells `1` from `1.0`, so that an extreme is always a value that some row has.
    fn key_of_identical(&self, value: &Value) -> Key {
        [self.key_of_equals(value), encoded(&object! { "" => value.clone() })].concat()
    }

    /// Counts a value in or out, and gives how often it now occurs.
    fn count(&self, key: Key, value: &Value, times: i64) -> Result<i64> {
        let stored = self.state.get(&key)?.unwrap_or_default();
        let count = stored.field("count").as_int().unwrap_or(0) + times;
        let entry = object! { "value" => value.clone(), "count" => count };
        self.state.set(key, (count > 0).then_some(&entry))?;
        Ok(count)
    }

    /// The best value that is left, given that none is better than `removed`.
    fn next_best(&self, aggregate: Aggregate, removed: &Value) -> Result<Value> {
        let mut range = KeyRange::prefixed(self.state.key(Part::Values, &[self.group, &self.aggregate]));
        let equals = KeyRange::prefixed(self.key_of_equals(removed));
        if aggregate == Aggregate::Min {
            range.start = equals.start;
        } else {
            range.end = equals.end;
        }
        match self.state.transaction.first(&range, aggregate == Aggregate::Max)? {
            Some((_, entry)) => Ok(cbor::load(&entry)?.field("value").clone()),
            None => Ok(Value::None),
        }
    }
}

impl Accumulator {
    fn new(aggregate: Aggregate) -> Self {
        match aggregate {
            Aggregate::Sum | Aggregate::Mean => Self::Sum(Sum::default()),
            Aggregate::Min | Aggregate::Max => Self::Extreme {
                removable: Value::None,
                lasting: Value::None,
            },
            Aggregate::Variance | Aggregate::Deviation => Self::Moments(Moments::default()),
            // A view that collects values is refused when it is defined.
            Aggregate::Count | Aggregate::CountDistinct | Aggregate::Collect => Self::Count(0),
        }
    }

    fn to_stored(&self) -> Value {
        match self {
            Self::Count(count) => (*count).into(),
            Self::Sum(sum) => sum.to_stored(),
            Self::Extreme { removable, lasting } => vec![removable.clone(), lasting.clone()].into(),
            Self::Moments(moments) => Value::from(vec![
                moments.count.into(),
                moments.not_finite.into(),
                moments.sum.normalized().to_string().into(),
                moments.squares.normalized().to_string().into(),
            ]),
        }
    }

    fn from_stored(aggregate: Aggregate, stored: &Value) -> Option<Self> {
        Some(match (Self::new(aggregate), stored.elements()) {
            (Self::Count(_), _) => Self::Count(stored.as_int()?),
            (Self::Sum(_), _) => Self::Sum(Sum::from_stored(stored)?),
            (Self::Extreme { .. }, [removable, lasting]) => Self::Extreme {
                removable: removable.clone(),
                lasting: lasting.clone(),
            },
            (Self::Moments(_), [count, not_finite, sum, squares]) => Self::Moments(Moments {
                count: count.as_int()?,
                not_finite: not_finite.as_int()?,
                sum: sum.as_text()?.parse().ok()?,
                squares: squares.as_text()?.parse().ok()?,
            }),
            _ => return None,
        })
    }
}

impl Moments {
    /// Like a sum, it skips what is not a number.
    fn change(&mut self, value: &Value, times: i64) {
        let exact = match value {
            Value::Int(number) => Some(BigDecimal::from(*number)),
            Value::Float(number) => BigDecimal::try_from(*number).ok(),
            _ if let Some(number) = value.as_numeric() => number.digits(),
            _ => return,
        };
        self.count += times;
        match exact {
            Some(number) => {
                self.squares += &number * &number * BigDecimal::from(times);
                self.sum += number * BigDecimal::from(times);
            }
            None => self.not_finite += times,
        }
    }

    /// That of a sample.
    fn variance(&self) -> f64 {
        if self.count == 1 {
            return 0.0;
        }
        if self.count == 0 || self.not_finite > 0 {
            return f64::NAN;
        }
        let count = BigDecimal::from(self.count);
        let spread = &count * &self.squares - &self.sum * &self.sum;
        let variance = spread / (count * BigDecimal::from(self.count - 1));
        variance.to_f64().unwrap_or(f64::NAN)
    }
}
