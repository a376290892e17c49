//! Prints a `jsonpath` as PostgreSQL does.

use std::fmt::{self, Formatter};

use super::{Expr, LAST_LEVEL, Path, Precedence, Step};
use crate::sql::scalar::Json;
use crate::sql::scalar::json::write::quote;

impl fmt::Display for Path {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.is_strict {
            f.write_str("strict ")?;
        }
        self.root.write_inside(Precedence::Primary, f)
    }
}

impl Expr {
    /// An operator has parentheses unless it binds more tightly than the one around it.
    fn write_inside(&self, outer: Precedence, f: &mut Formatter) -> fmt::Result {
        let precedence = match self {
            Self::Binary(operator, ..) => operator.precedence(),
            Self::Signed { .. } => Precedence::Sign,
            Self::LikeRegex { .. } => Precedence::Primary,
            _ => return write!(f, "{self}"),
        };
        if precedence <= outer {
            write!(f, "({self})")
        } else {
            write!(f, "{self}")
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Root => f.write_str("$"),
            Self::Current => f.write_str("@"),
            Self::Last => f.write_str("last"),
            Self::Variable(name) => {
                f.write_str("$")?;
                quote(name, f)
            }
            Self::Literal(json) => write!(f, "{json}"),
            Self::Access(start, steps) => {
                match **start {
                    Self::Literal(Json::Number(_)) | Self::Not(_) | Self::IsUnknown(_) | Self::Exists(_) => {
                        write!(f, "({start})")?;
                    }
                    _ => start.write_inside(Precedence::Primary, f)?,
                }
                steps.iter().try_for_each(|step| write!(f, "{step}"))
            }
            Self::Signed { is_negative, operand } => {
                f.write_str(if *is_negative { "-" } else { "+" })?;
                operand.write_inside(Precedence::Sign, f)
            }
            Self::Binary(operator, left, right) => {
                left.write_inside(operator.precedence(), f)?;
                write!(f, " {operator} ")?;
                right.write_inside(operator.precedence(), f)
            }
            Self::Not(operand) => write!(f, "!({operand})"),
            Self::IsUnknown(operand) => write!(f, "({operand}) is unknown"),
            Self::Exists(operand) => write!(f, "exists ({operand})"),
            Self::LikeRegex {
                operand,
                pattern,
                flags,
            } => {
                operand.write_inside(Precedence::Primary, f)?;
                f.write_str(" like_regex ")?;
                quote(pattern, f)?;
                if flags.is_empty() {
                    Ok(())
                } else {
                    write!(f, " flag \"{flags}\"")
                }
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let level = |level: u32| {
            if level == LAST_LEVEL {
                "last".into()
            } else {
                level.to_string()
            }
        };
        match self {
            Self::Key(key) => {
                f.write_str(".")?;
                quote(key, f)
            }
            Self::AnyKey => f.write_str(".*"),
            Self::AnyElement => f.write_str("[*]"),
            Self::Elements(ranges) => {
                for (index, (first, last)) in ranges.iter().enumerate() {
                    write!(f, "{}{first}", if index == 0 { '[' } else { ',' })?;
                    if let Some(last) = last {
                        write!(f, " to {last}")?;
                    }
                }
                f.write_str("]")
            }
            Self::Descendants(0, LAST_LEVEL) => f.write_str(".**"),
            Self::Descendants(first, last) if first == last => write!(f, ".**{{{}}}", level(*first)),
            Self::Descendants(first, last) => write!(f, ".**{{{} to {}}}", level(*first), level(*last)),
            Self::Filter(predicate) => write!(f, "?({predicate})"),
            Self::Method(method) => write!(f, ".{method}()"),
        }
    }
}
