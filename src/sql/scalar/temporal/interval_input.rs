//! Reads intervals: `1 year 2 mons 04:05:06`, `90 minutes ago`, `1-2 3 4:05` or `P1Y2M3DT4H`.

use super::Unit;
use super::calendar::{DAY, HOUR, MINUTE, SECOND};
use super::casts::{cut_interval, interval_fields};
use super::input::is_keyword;
use super::tokens::{self, Problem, Token};
use crate::error::Result;
use crate::sql::scalar::{Datum, Interval, Type};

/// The modifier of a constant such as `interval '2' day` also says what a number without a unit counts. It is -1 for none.
pub fn parse_interval(text: &str, modifier: i32) -> Result<Datum> {
    let interval = match read_words(&text.to_ascii_lowercase(), modifier) {
        Err(Problem::Syntax) => read_iso(text),
        outcome => outcome,
    };
    let interval = interval.map_err(|problem| problem.into_error(&Type::Interval, text))?;
    Ok(cut_interval(interval, modifier)?.into())
}

#[derive(Default)]
struct Sum {
    years: i128,
    months: i128,
    days: i128,
    micros: i128,
    /// A bit for each unit that has been given.
    units: u16,
}

impl Sum {
    /// A fraction of a year spills into months, one of a month or a week into days, and one of a day into the time.
    fn add(&mut self, unit: Unit, whole: i128, fraction: f64) -> Result<(), Problem> {
        match unit {
            Unit::Microsecond => self.add_micros(whole, fraction, 1),
            Unit::Millisecond => self.add_micros(whole, fraction, 1000),
            Unit::Second => self.add_micros(whole, fraction, SECOND),
            Unit::Minute => self.add_micros(whole, fraction, MINUTE),
            Unit::Hour => self.add_micros(whole, fraction, HOUR),
            Unit::Day => self.add_days(whole, fraction),
            Unit::Week => self.add_days(whole * 7, fraction * 7.0),
            Unit::Month => {
                self.months += whole;
                self.add_days(0, fraction * 30.0);
            }
            Unit::Quarter => return Err(Problem::Syntax),
            Unit::Year => self.add_years(whole, fraction, 1),
            Unit::Decade => self.add_years(whole, fraction, 10),
            Unit::Century => self.add_years(whole, fraction, 100),
            Unit::Millennium => self.add_years(whole, fraction, 1000),
        }
        self.check()
    }

    fn add_micros(&mut self, whole: i128, fraction: f64, size: i64) {
        let micros = fraction * size as f64;
        // Exactly a half goes toward zero.
        let rounded = if micros.fract().abs() > 0.5 {
            micros.round()
        } else {
            micros.trunc()
        };
        self.micros += whole * i128::from(size) + rounded as i128;
    }

    fn add_days(&mut self, whole: i128, more: f64) {
        self.days += whole + more as i128;
        self.add_micros(0, more.fract(), DAY);
    }

    fn add_years(&mut self, whole: i128, fraction: f64, size: i32) {
        self.years += whole * i128::from(size);
        self.months += (fraction * f64::from(size) * 12.0).round_ties_even() as i128;
    }

    fn check(&self) -> Result<(), Problem> {
        let fits = |field: i128| i32::try_from(field).is_ok();
        if fits(self.years) && fits(self.months) && fits(self.days) && i64::try_from(self.micros).is_ok() {
            Ok(())
        } else {
            Err(Problem::FieldOverflow)
        }
    }

    /// Notes that the units from `smallest` to `largest` are given. None may be given twice.
    fn claim(&mut self, smallest: Unit, largest: Unit) -> Result<(), Problem> {
        let bits = (2 << largest as u16) - (1 << smallest as u16);
        if self.units & bits != 0 {
            return Err(Problem::Syntax);
        }
        self.units |= bits;
        Ok(())
    }

    fn negate(&mut self) -> Result<(), Problem> {
        for field in [&mut self.years, &mut self.months, &mut self.days, &mut self.micros] {
            *field = -*field;
        }
        self.check()
    }

    fn finish(self) -> Result<Interval, Problem> {
        Ok(Interval::checked(
            self.years * 12 + self.months,
            self.days,
            self.micros,
        )?)
    }
}

fn read_words(text: &str, modifier: i32) -> Result<Interval, Problem> {
    let tokens = tokens::split(text, is_keyword)?;
    let (tokens, is_ago) = match tokens[..] {
        [Token::Word("infinity")] => return Ok(Interval::INFINITY),
        [Token::Infinity { is_negative }] => return Ok(Interval::infinity(is_negative)),
        [ref before @ .., Token::Word("ago")] => (before, true),
        ref all => (all, false),
    };
    if is_ago
        && let Some(Token::Number(digits) | Token::Signed { digits, .. }) = tokens.last()
        && !digits.contains([':', '-'])
    {
        // Before `ago`, a number needs its unit.
        return Err(Problem::Syntax);
    }
    let starts_with_minutes = interval_fields(modifier).eq([Unit::Second, Unit::Minute]);
    let mut sum = Sum::default();
    // A unit comes after its number, so the tokens are read from the last.
    let mut unit = interval_fields(modifier).next().unwrap_or(Unit::Second);
    let mut needs_number = false;
    for token in tokens.iter().rev() {
        let (sign, digits) = match *token {
            Token::Word(word) if !needs_number => {
                let word = if word == "mm" { "minute" } else { word };
                unit = Unit::named(word).ok_or(Problem::Syntax)?;
                needs_number = true;
                continue;
            }
            Token::Word(_) | Token::Infinity { .. } => return Err(Problem::Syntax),
            Token::Signed { is_negative, digits } => (if is_negative { -1 } else { 1 }, digits),
            Token::Number(digits) | Token::Time(digits) | Token::Date(digits) => (1, digits),
        };
        needs_number = false;
        if digits.contains(':') {
            let (hours, micros) = match (tokens::clock(digits, starts_with_minutes), token) {
                (Err(_), Token::Signed { .. }) => return Err(Problem::Syntax),
                (clock, _) => clock?,
            };
            // As in PostgreSQL, this replaces what a fraction of a day to its right has spilled.
            sum.micros = sign * (i128::from(hours * HOUR) + i128::from(micros));
            sum.check()?;
            sum.claim(Unit::Microsecond, Unit::Hour)?;
            unit = Unit::Day;
        } else {
            unit = add_number(&mut sum, unit, sign, digits)?;
        }
    }
    if needs_number || sum.units == 0 {
        return Err(Problem::Syntax);
    }
    if is_ago {
        sum.negate()?;
    }
    sum.finish()
}

/// Gives the unit of a number before this one, should that have none.
fn add_number(sum: &mut Sum, unit: Unit, sign: i128, digits: &str) -> Result<Unit, Problem> {
    let (whole, rest) = tokens::leading_number(digits)?;
    if let Some(months) = rest.strip_prefix('-') {
        let (months, rest) = tokens::leading_number(months)?;
        if months > 11 {
            return Err(Problem::FieldOverflow);
        }
        if !rest.is_empty() {
            return Err(Problem::Syntax);
        }
        sum.add(Unit::Month, sign * (i128::from(whole) * 12 + i128::from(months)), 0.0)?;
        sum.claim(Unit::Month, Unit::Month)?;
        return Ok(Unit::Month);
    }
    let fraction = tokens::fraction(rest)?;
    sum.add(unit, sign * i128::from(whole), sign as f64 * fraction)?;
    let smallest = if unit == Unit::Second && fraction != 0.0 {
        Unit::Microsecond
    } else {
        unit
    };
    sum.claim(smallest, unit)?;
    Ok(if unit == Unit::Hour { Unit::Day } else { unit })
}

fn read_iso(text: &str) -> Result<Interval, Problem> {
    let mut rest = text
        .strip_prefix('P')
        .filter(|rest| !rest.is_empty())
        .ok_or(Problem::Syntax)?;
    let mut sum = Sum::default();
    let mut is_time = false;
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('T') {
            is_time = true;
            rest = after;
            continue;
        }
        let unsigned = rest.strip_prefix('-').unwrap_or(rest);
        let after = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number: f64 = rest[..rest.len() - after.len()].parse().map_err(|_| Problem::Syntax)?;
        if number.abs() > 1e15 {
            return Err(Problem::FieldOverflow);
        }
        let unit = match (after.chars().next(), is_time) {
            (Some('Y'), false) => Unit::Year,
            (Some('M'), false) => Unit::Month,
            (Some('W'), false) => Unit::Week,
            (Some('D'), false) => Unit::Day,
            (Some('H'), true) => Unit::Hour,
            (Some('M'), true) => Unit::Minute,
            (Some('S'), true) => Unit::Second,
            // The form `P0001-02-03T04:05:06`, or a number with an exponent.
            (None | Some('-' | ':' | 'T' | 'e' | 'E' | 'x' | 'X'), _) => return Err(Problem::Unsupported),
            _ => return Err(Problem::Syntax),
        };
        sum.add(unit, number as i128, number.fract())?;
        rest = &after[1..];
    }
    sum.finish()
}
