//! Types, as they are written after `TYPE`, in a cast and for a param.

use super::Parser;
use crate::error::Result;
use crate::query::Kind;
use crate::value::Text;

const UNSUPPORTED: &[(&str, &str)] = &[
    ("geometry", "geometry"),
    ("point", "geometry"),
    ("file", "files"),
    ("references", "record references"),
    ("future", "futures: use a COMPUTED field"),
];

impl Parser<'_> {
    pub fn kind(&mut self) -> Result<Kind> {
        let mut kinds = Vec::new();
        loop {
            match self.nested(Self::single_kind)? {
                Kind::Either(inner) => kinds.extend(inner),
                kind => kinds.push(kind),
            }
            if !self.eat("|") {
                return Ok(if kinds.len() == 1 {
                    kinds.remove(0)
                } else {
                    Kind::Either(kinds)
                });
            }
        }
    }

    pub fn single_kind(&mut self) -> Result<Kind> {
        self.refuse(UNSUPPORTED)?;
        if let Some(kind) = self.eat_one_of(&Kind::SIMPLE) {
            return Ok(kind);
        }
        Ok(if self.eat("option <") {
            let kind = self.kind()?;
            self.expect(">")?;
            let kinds = if let Kind::Either(kinds) = kind {
                kinds
            } else {
                vec![kind]
            };
            Kind::Either([vec![Kind::None], kinds].concat())
        } else if self.eat("array") {
            let (element, length) = self.element_and_length()?;
            Kind::Array(element.into(), length)
        } else if self.eat("set") {
            let (element, length) = self.element_and_length()?;
            Kind::Set(element.into(), length)
        } else if self.eat("record") {
            Kind::Record(self.table_names()?)
        } else if self.eat("table") {
            Kind::Table(self.table_names()?)
        } else if self.eat("[") {
            Kind::Tuple(self.list_until("]", Self::kind)?)
        } else if self.eat("{") {
            Kind::Shape(self.entries(Self::kind)?)
        } else if let Some(b) = self.eat_one_of(&[("true", true), ("false", false)]) {
            Kind::Literal(b.into())
        } else if self.peek().starts_with(['\'', '"']) {
            Kind::Literal(self.string()?.into())
        } else if self.peek().starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            Kind::Literal(self.number()?)
        } else {
            return self.expected("a type");
        })
    }

    /// `<int, 3>`, if it stands here.
    fn element_and_length(&mut self) -> Result<(Kind, Option<usize>)> {
        if !self.eat("<") {
            return Ok((Kind::Any, None));
        }
        let element = self.kind()?;
        let length = self.clause(",", |parser| {
            let word = parser.peek_word();
            parser.at += word.len();
            word.parse().or_else(|_| parser.expected("a length"))
        })?;
        self.expect(">")?;
        Ok((element, length))
    }

    fn table_names(&mut self) -> Result<Vec<Text>> {
        if !self.eat("<") {
            return Ok(Vec::new());
        }
        let names = self.table_choice()?;
        self.expect(">")?;
        Ok(names)
    }
}
