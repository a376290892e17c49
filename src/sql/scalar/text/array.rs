//! An array's text, such as `{{1,2},{3,NULL}}` or `[0:1]={a,"b c"}`.

use super::is_space;
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, INVALID_TEXT_REPRESENTATION, PROGRAM_LIMIT_EXCEEDED, error, fail};
use crate::sql::scalar::{Array, Datum, Dimension, Type};
use crate::value::Limits;

pub fn parse(text: &str, element: &Type, budget: &Budget) -> Result<Array> {
    let mut reader = Reader {
        whole: text,
        rest: text,
        element,
        budget,
        elements: Vec::new(),
    };
    let declared = reader.bounds()?;
    reader.expect('{')?;
    let lengths = reader.list(1)?;
    if !reader.rest.chars().all(is_space) {
        return Err(reader.malformed());
    }
    let mut dimensions: Vec<_> = lengths.iter().map(|&length| Dimension { lower: 1, length }).collect();
    if !declared.is_empty() {
        if !declared.iter().map(|dimension| dimension.length).eq(lengths) {
            return Err(reader.malformed());
        }
        dimensions = declared;
    }
    Array::new(dimensions, reader.elements)
}

struct Reader<'a> {
    whole: &'a str,
    rest: &'a str,
    element: &'a Type,
    budget: &'a Budget,
    elements: Vec<Datum>,
}

impl Reader<'_> {
    fn malformed(&self) -> Error {
        error(
            INVALID_TEXT_REPRESENTATION,
            format_args!("malformed array literal: \"{}\"", self.whole),
        )
    }

    /// Skips spaces, and then this character if it is there.
    fn take(&mut self, wanted: char) -> bool {
        self.rest = self.rest.trim_start_matches(is_space);
        let after = self.rest.strip_prefix(wanted);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, wanted: char) -> Result<()> {
        if self.take(wanted) {
            Ok(())
        } else {
            Err(self.malformed())
        }
    }

    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next().ok_or_else(|| self.malformed())?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    /// Reads `[0:1][1:3]=`, if it is there.
    fn bounds(&mut self) -> Result<Vec<Dimension>> {
        let mut dimensions = Vec::new();
        while self.take('[') {
            let (inside, rest) = self.rest.split_once(']').ok_or_else(|| self.malformed())?;
            let (lower, upper) = inside.split_once(':').unwrap_or(("1", inside));
            let (Ok(lower), Ok(upper)) = (lower.parse::<i64>(), upper.parse::<i64>()) else {
                return Err(self.malformed());
            };
            let (Ok(lower), Ok(upper)) = (i32::try_from(lower), i32::try_from(upper)) else {
                fail!(PROGRAM_LIMIT_EXCEEDED, "array bound is out of integer range");
            };
            if upper < lower {
                fail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
            }
            let length = upper.abs_diff(lower) as usize + 1;
            dimensions.push(Dimension { lower, length });
            Array::check_dimensions(dimensions.len())?;
            self.rest = rest;
        }
        if !dimensions.is_empty() {
            self.expect('=')?;
        }
        Ok(dimensions)
    }

    /// Reads what follows a `{`, up to its `}`. Gives the length of each dimension from this one inward.
    fn list(&mut self, depth: usize) -> Result<Vec<usize>> {
        Array::check_dimensions(depth)?;
        if self.take('}') {
            return Ok(vec![0]);
        }
        let first = self.item(depth)?;
        let mut length = 1;
        while self.take(',') {
            if self.item(depth)? != first {
                return Err(self.malformed());
            }
            length += 1;
        }
        self.expect('}')?;
        Ok([vec![length], first].concat())
    }

    /// Reads an inner list, or one element, which has no dimensions.
    fn item(&mut self, depth: usize) -> Result<Vec<usize>> {
        if self.take('{') {
            return self.list(depth + 1);
        }
        let text = if self.take('"') {
            Some(self.quoted()?)
        } else {
            self.unquoted()?
        };
        self.elements.push(match text {
            Some(text) => self.element.parse(&text, self.budget)?,
            None => Datum::Null,
        });
        self.budget.step()?;
        self.budget
            .limits
            .check_size(self.elements.len() * size_of::<Datum>())?;
        Ok(Vec::new())
    }

    fn quoted(&mut self) -> Result<String> {
        let mut text = String::new();
        loop {
            match self.next()? {
                '"' => return Ok(text),
                '\\' => text.push(self.next()?),
                c => text.push(c),
            }
        }
    }

    /// `None` for NULL.
    fn unquoted(&mut self) -> Result<Option<String>> {
        let mut text = String::new();
        // Spaces at the end are dropped, unless they are escaped.
        let mut kept = 0;
        let mut has_escape = false;
        while !self.rest.starts_with([',', '}']) {
            let c = self.next()?;
            match c {
                '{' | '"' => return Err(self.malformed()),
                '\\' => {
                    text.push(self.next()?);
                    has_escape = true;
                }
                _ => text.push(c),
            }
            if !is_space(c) {
                kept = text.len();
            }
        }
        text.truncate(kept);
        if text.is_empty() {
            return Err(self.malformed());
        }
        Ok((has_escape || !text.eq_ignore_ascii_case("null")).then_some(text))
    }
}

pub fn print(array: &Array, element: &Type) -> Result<String> {
    if array.elements.is_empty() {
        return Ok("{}".into());
    }
    let mut out = String::new();
    if array.dimensions.iter().any(|dimension| dimension.lower != 1) {
        out = array.bounds_text() + "=";
    }
    write_list(&array.elements, &array.dimensions, element, &mut out)?;
    Ok(out)
}

fn write_list(elements: &[Datum], dimensions: &[Dimension], element: &Type, out: &mut String) -> Result<()> {
    let Some((outer, inner)) = dimensions.split_first() else {
        return write_element(&elements[0], element, out);
    };
    for (at, part) in elements.chunks(elements.len() / outer.length).enumerate() {
        out.push(if at == 0 { '{' } else { ',' });
        write_list(part, inner, element, out)?;
    }
    out.push('}');
    Ok(())
}

fn write_element(datum: &Datum, element: &Type, out: &mut String) -> Result<()> {
    if datum.is_null() {
        *out += "NULL";
        return Ok(());
    }
    let text = element.print(datum)?;
    let is_special = |c| is_space(c) || "\"\\{},".contains(c);
    if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) {
        *out += &super::composite::quoted(&text, "\\\"")?;
    } else {
        *out += &text;
    }
    // A number such as `1e-16000` is far longer as text than in memory.
    Limits::default().check_size(out.len())
}
