//! Prints expressions and paths, with only the brackets that they need.

use std::fmt::{Display, Formatter, Result};

use super::{Expr, Operator, Part, Precedence};
use crate::value::text::{Joined, Name, is_word_byte, write_bounds, write_object};
use crate::value::{Text, Value};

/// An expression in brackets if it binds more loosely than its place requires.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a>(pub &'a Expr, pub Precedence);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        // An id that ends in a range would swallow what follows it.
        let open_ended = match self.0 {
            Expr::Value(Value::Record(id, _)) => matches!(id.key(), Value::Range(_)),
            Expr::Record(_, key) => matches!(**key, Expr::Range(_)),
            _ => false,
        };
        let loose = self.0.precedence() < self.1 || (open_ended && self.1 > Precedence::Fallback);
        if loose {
            write!(f, "({})", self.0)
        } else {
            self.0.fmt(f)
        }
    }
}

/// An expression in a list or a clause, where a statement needs brackets.
pub(super) fn item(expr: &Expr) -> Operand<'_> {
    Operand(expr, Precedence::Fallback)
}

pub(super) fn list(exprs: &[Expr]) -> impl Display {
    Joined(exprs.iter().map(item), ", ")
}

/// Here a closure needs no brackets.
fn arguments(exprs: &[Expr]) -> impl Display {
    let argument = |expr| match expr {
        &Expr::Closure(_) => Operand(expr, Precedence::Statement),
        _ => item(expr),
    };
    Joined(exprs.iter().map(argument), ", ")
}

/// An expression in brackets if it starts with one of the keywords that could stand in its place.
pub(super) fn apart_from(keywords: &[&str], expr: impl Display) -> String {
    let text = expr.to_string();
    if keywords.iter().any(|keyword| starts_with_word(&text, keyword)) {
        format!("({text})")
    } else {
        text
    }
}

pub(super) fn starts_with_word(text: &str, word: &str) -> bool {
    text.as_bytes()
        .split(|byte| !is_word_byte(*byte))
        .next()
        .is_some_and(|first| first.eq_ignore_ascii_case(word.as_bytes()))
}

/// The spelling of a variant in a table of spellings.
pub(super) fn spelling<T: PartialEq>(table: &[(&'static str, T)], variant: &T) -> &'static str {
    table
        .iter()
        .find(|(_, other)| other == variant)
        .map_or("", |(text, _)| text)
}

impl Display for Operator {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(spelling(Self::SPELLINGS, self))
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Value(value) => write!(f, "{value:#}"),
            Self::Param(name) => write!(f, "${}", Bare(name)),
            Self::Path(path) => PathText(path).fmt(f),
            Self::Access(start, path) => {
                match **start {
                    Self::Path(_) | Self::Access(..) => write!(f, "({start})")?,
                    Self::Value(ref value) if value.is_number() => write!(f, "({start})")?,
                    _ => Operand(start, Precedence::Atom).fmt(f)?,
                }
                path.iter().try_for_each(|part| part.fmt(f))
            }
            Self::Array(items) => write!(f, "[{}]", list(items)),
            Self::Object(entries) => write_object(
                f,
                &entries
                    .iter()
                    .map(|(name, value)| (name, item(value)))
                    .collect::<Vec<_>>(),
            ),
            Self::Record(table, key) => {
                write!(f, "{}:", Bare(table))?;
                write_key(f, key)
            }
            Self::Range(range) => write_bounds(f, range.0.as_ref(), range.1.as_ref(), |f, bound| match bound {
                Self::Value(Value::Record(..)) | Self::Record(..) => write!(f, "({bound})"),
                _ => Operand(bound, Precedence::Atom).fmt(f),
            }),
            Self::Not(operand) => write!(f, "!{}", Operand(operand, Precedence::Prefix)),
            Self::Negate(operand) if starts_with_name(operand) => write!(f, "-{operand}"),
            Self::Negate(operand) => write!(f, "-({operand})"),
            Self::Cast(cast) | Self::Coerce(cast) => write!(f, "<{}> {}", cast.0, Operand(&cast.1, Precedence::Prefix)),
            Self::And(terms) => Joined(terms.iter().map(|term| Operand(term, Precedence::Equality)), " AND ").fmt(f),
            Self::Or(terms) => Joined(terms.iter().map(|term| Operand(term, Precedence::And)), " OR ").fmt(f),
            Self::Binary(operator, operands) => {
                let [left, right] = &**operands;
                let own = operator.precedence();
                let tighter = if right.precedence() == own {
                    Precedence::Atom
                } else {
                    own
                };
                let first = if operator.compares() && left.precedence() == own {
                    Precedence::Atom
                } else {
                    own
                };
                // An open range would take the operator for the start of its bound.
                let least = |operand: &Self, least| {
                    if operand.precedence() == Precedence::Range {
                        Precedence::Prefix
                    } else {
                        least
                    }
                };
                write!(
                    f,
                    "{} {operator} {}",
                    Operand(left, least(left, first)),
                    Operand(right, least(right, tighter))
                )
            }
            Self::Call(function, args) => write!(f, "{}({})", function.name, arguments(args)),
            Self::Custom(name, args) => write!(f, "fn::{name}({})", list(args)),
            Self::Closure(lambda) => lambda.fmt(f),
            Self::Search(search) => search.fmt(f),
            Self::Policies(policies) => write!(f, "{policies}"),
            Self::If(branches, otherwise) => write_if(f, branches, otherwise.as_deref()),
            Self::Block(statements) if statements.is_empty() => f.write_str("{;}"),
            // Without brackets, `{ t:1 }` would read back as an object.
            Self::Block(statements) => match Joined(statements, "; ").to_string() {
                text if starts_like_key(&text) => write!(f, "{{; {text} }}"),
                text => write!(f, "{{ {text} }}"),
            },
            Self::Let(name, binding) => match &**binding {
                (Some(kind), value) => write!(f, "LET ${}: {kind} = {}", Bare(name), item(value)),
                (None, value) => write!(f, "LET ${} = {}", Bare(name), item(value)),
            },
            Self::For(name, parts) => {
                write!(
                    f,
                    "FOR ${} IN {} {}",
                    Bare(name),
                    Operand(&parts[0], Precedence::Prefix),
                    parts[1]
                )
            }
            Self::Return(value) => write!(f, "RETURN {}", item(value)),
            Self::Throw(value) => write!(f, "THROW {}", item(value)),
            Self::Break => f.write_str("BREAK"),
            Self::Continue => f.write_str("CONTINUE"),
            Self::Select(select) => select.fmt(f),
            Self::Command(command) => command.fmt(f),
        }
    }
}

fn starts_with_name(expr: &Expr) -> bool {
    match expr {
        Expr::Path(path) => matches!(path.first(), Some(Part::Field(_))),
        other => matches!(other, Expr::Param(_)),
    }
}

fn starts_like_key(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.starts_with('`') || (rest.starts_with(':') && !rest.starts_with("::"))
}

fn write_key(f: &mut Formatter, key: &Expr) -> Result {
    match key {
        Expr::Value(Value::String(text)) => write!(f, "`{}`", text.replace('\\', "\\\\").replace('`', "\\`")),
        Expr::Range(range) => write_bounds(f, range.0.as_ref(), range.1.as_ref(), write_key),
        Expr::Call(function, _) if function.name == "rand::id" => f.write_str("rand()"),
        Expr::Call(function, _) => write!(f, "{}()", function.name.trim_start_matches("rand::")),
        other => other.fmt(f),
    }
}

fn write_if(f: &mut Formatter, branches: &[(Expr, Expr)], otherwise: Option<&Expr>) -> Result {
    let braces = branches
        .iter()
        .map(|(_, body)| body)
        .chain(otherwise)
        .all(|body| matches!(body, Expr::Block(_)));
    for (at, (condition, body)) in branches.iter().enumerate() {
        let condition = Operand(
            condition,
            if condition.precedence() == Precedence::Range {
                Precedence::Atom
            } else {
                Precedence::Fallback
            },
        );
        write!(
            f,
            "{}IF {condition} {}{}",
            if at == 0 { "" } else { " ELSE " },
            if braces { "" } else { "THEN " },
            item(body)
        )?;
    }
    if let Some(body) = otherwise {
        write!(f, " ELSE {}", item(body))?;
    }
    f.write_str(if braces { "" } else { " END" })
}

/// A name in a place where no keyword can stand.
pub(super) struct Bare<'a>(pub &'a str);

impl Display for Bare<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if self.0.starts_with(|c: char| c.is_ascii_alphabetic()) && self.0.bytes().all(is_word_byte) {
            f.write_str(self.0)
        } else {
            Name(self.0).fmt(f)
        }
    }
}

/// A path from the row.
#[derive(Clone, Copy)]
pub struct PathText<'a>(pub &'a [Part]);

impl Display for PathText<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.0.iter().enumerate().try_for_each(|(at, part)| match part {
            Part::Field(name) if at == 0 => Name(name).fmt(f),
            Part::Recurse(_) if at == 0 => write!(f, "@{part}"),
            _ => part.fmt(f),
        })
    }
}

impl Display for Part {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Field(name) => write!(f, ".{}", Bare(name)),
            Self::All => f.write_str(".*"),
            Self::Last => f.write_str("[$]"),
            Self::Index(index) => write!(f, "[{}]", item(index)),
            Self::Where(condition) => write!(f, "[WHERE {}]", item(condition)),
            Self::Pick(picks) => {
                let pick = |(name, expr): &(Text, Expr)| match expr {
                    Expr::Path(path) if matches!(&path[0], Part::Field(first) if first == name) => expr.to_string(),
                    _ => format!("{}: {}", Name(name), item(expr)),
                };
                write!(f, ".{{ {} }}", Joined(picks.iter().map(pick), ", "))
            }
            Self::Method(name, args) => write!(f, ".{}({})", Bare(name), arguments(args)),
            Self::Call(args) => write!(f, "({})", list(args)),
            Self::Optional => f.write_str(".?"),
            Self::Step(step) => step.fmt(f),
            Self::Recurse(recursion) => recursion.fmt(f),
            Self::Repeat => f.write_str(".@"),
        }
    }
}
