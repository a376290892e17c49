//! A closure as it is written: `|$a, $b: int| -> int { $a + $b }`.

use std::any::Any;
use std::fmt::{Display, Formatter, Result};
use std::sync::OnceLock;

use super::Expr;
use super::print::{Bare, item};
use crate::query::Kind;
use crate::value::text::Joined;
use crate::value::{Closure, Code, Text};

#[derive(Debug)]
pub struct Lambda {
    pub params: Vec<(Text, Kind)>,
    pub returns: Option<Kind>,
    pub body: Expr,
    text: OnceLock<String>,
}

impl PartialEq for Lambda {
    fn eq(&self, other: &Self) -> bool {
        self.params == other.params && self.returns == other.returns && self.body == other.body
    }
}

impl Code for Lambda {
    fn text(&self) -> &str {
        self.text.get_or_init(|| self.to_string())
    }
}

impl Lambda {
    pub fn new(params: Vec<(Text, Kind)>, returns: Option<Kind>, body: Expr) -> Self {
        Self {
            params,
            returns,
            body,
            text: OnceLock::new(),
        }
    }

    pub fn of(closure: &Closure) -> &Self {
        let code: &dyn Any = &*closure.code;
        code.downcast_ref().expect("no other type is code")
    }
}

impl Display for Lambda {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let param = |(name, kind): &(Text, Kind)| match kind {
            // Its `|` would end the list.
            Kind::Either(_) => format!("${}: <{kind}>", Bare(name)),
            _ => format!("${}: {kind}", Bare(name)),
        };
        write!(f, "|{}| ", Joined(self.params.iter().map(param), ", "))?;
        if let Some(kind) = &self.returns {
            write!(f, "-> {kind} ")?;
        }
        match item(&self.body).to_string() {
            // It would read back as the type of the result.
            body if body.starts_with("->") => write!(f, "({body})"),
            body => f.write_str(&body),
        }
    }
}
