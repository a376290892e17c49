//! An interval's range, its infinities, and its length.

use super::calendar::DAY;
use super::out_of_range;
use crate::error::Result;
use crate::sql::scalar::Interval;

impl Interval {
    pub const INFINITY: Self = Self {
        months: i32::MAX,
        days: i32::MAX,
        micros: i64::MAX,
    };
    pub const NEGATIVE_INFINITY: Self = Self {
        months: i32::MIN,
        days: i32::MIN,
        micros: i64::MIN,
    };

    /// A finite one, or an error if a field does not fit.
    pub fn checked(months: impl TryInto<i32>, days: impl TryInto<i32>, micros: impl TryInto<i64>) -> Result<Self> {
        if let (Ok(months), Ok(days), Ok(micros)) = (months.try_into(), days.try_into(), micros.try_into()) {
            let interval = Self { months, days, micros };
            if !interval.is_infinite() {
                return Ok(interval);
            }
        }
        Err(out_of_range("interval"))
    }

    pub fn infinity(is_negative: bool) -> Self {
        if is_negative {
            Self::NEGATIVE_INFINITY
        } else {
            Self::INFINITY
        }
    }

    pub fn is_infinite(self) -> bool {
        self == Self::INFINITY || self == Self::NEGATIVE_INFINITY
    }

    /// Months, days and microseconds, with room to calculate.
    pub fn fields(self) -> (i128, i128, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    /// What intervals are ordered by: microseconds, with 30 days to a month and 24 hours to a day.
    pub fn length(self) -> i128 {
        let (months, days, micros) = self.fields();
        (months * 30 + days) * i128::from(DAY) + micros
    }

    pub fn negated(self) -> Result<Self> {
        if self.is_infinite() {
            return Ok(Self::infinity(self == Self::INFINITY));
        }
        let (months, days, micros) = self.fields();
        Self::checked(-months, -days, -micros)
    }
}
