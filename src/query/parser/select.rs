//! `SELECT`, and those of its clauses that the statements which write have too.

use super::Parser;
use super::literal::object;
use crate::error::Result;
use crate::query::functions;
use crate::query::projection::output_name;
use crate::query::syntax::{DoubleQuoted, Expr, Field, Order, Part, Path, PathText, Projection, Select};
use crate::value::{Text, Value};

const UNSUPPORTED_CLAUSES: &[(&str, &str)] = &[
    ("VERSION", "VERSION"),
    ("TEMPFILES", "TEMPFILES"),
    ("PARALLEL", "PARALLEL"),
];

impl Parser<'_> {
    /// After `SELECT`.
    pub fn select(&mut self, live: bool) -> Result<Select> {
        let start = self.at;
        let quoted_before = self.double_quoted.len();
        let outcomes_before = self.outcomes.len();
        let projection = if live && self.sees("DIFF FROM") && self.eat("DIFF") {
            Projection::Diff
        } else {
            self.projection()?
        };
        let listed = self.at - start;
        let omit = self
            .clause("OMIT", |parser| parser.list(Self::expr))?
            .unwrap_or_default();
        self.expect("FROM")?;
        let mut select = Select {
            projection,
            omit,
            only: self.eat("ONLY"),
            from: self.list(Self::target)?,
            ..Select::default()
        };
        select.indexes = self.index_hint()?;
        self.row_clauses(&mut select, listed)?;
        select.fetch = self
            .clause("FETCH", |parser| parser.list(Self::expr))?
            .unwrap_or_default();
        (select.timeout, select.explain) = self.last_clauses()?;
        self.bind_outcomes(outcomes_before, select.filter.as_ref())?;
        select.double_quoted = DoubleQuoted(self.double_quoted.drain(quoted_before..).collect());
        if !live {
            self.check_selected(&select)?;
        }
        Ok(select)
    }

    /// From WHERE to START, which a step has too. `listed` is the length of the text of the fields.
    pub fn row_clauses(&mut self, select: &mut Select, listed: usize) -> Result<()> {
        select.filter = self.clause("WHERE", Self::expr)?;
        if self.eat_any(&["SPLIT ON", "SPLIT"]) {
            select.split = self.list(Self::path)?;
        }
        if self.eat("GROUP ALL") {
            select.group = Some(Vec::new());
        } else if self.eat_any(&["GROUP BY", "GROUP"]) {
            select.group = Some(self.list(Self::path)?);
        }
        if self.eat_any(&["ORDER BY", "ORDER"]) {
            select.order = self.list(Self::order)?;
        }
        // Each key is looked up among the fields and may copy one, and a group's fields are compared with each other.
        let keys = select.split.len() + select.group.as_ref().map_or(0, Vec::len) + select.order.len();
        let work = 16 * keys * (listed + keys)
            + if select.group.is_some() {
                listed * listed / 64
            } else {
                0
            };
        self.check_room(work, "This SELECT has too many fields for its SPLIT, GROUP or ORDER")?;
        for _ in 0..2 {
            if select.limit.is_none() && self.eat_any(&["LIMIT BY", "LIMIT"]) {
                select.limit = Some(self.expr()?);
            } else if select.start.is_none() && self.eat_any(&["START AT", "START"]) {
                select.start = Some(self.expr()?);
            }
        }
        Ok(())
    }

    /// Refuses a SPLIT, GROUP or ORDER by something that the result does not hold.
    pub fn check_selected(&mut self, select: &Select) -> Result<()> {
        if select.group.is_some() && !select.split.is_empty() {
            return self.fail("SPLIT and GROUP cannot be used together: split in a subquery");
        }
        let ordered = select
            .order
            .iter()
            .filter_map(|order| match (&order.by, &select.projection) {
                (Expr::Path(path), Projection::Fields { .. }) => Some(path),
                _ => None,
            });
        let is_selected = |path: &Path| {
            matches!(select.projection, Projection::Fields { all: true, .. })
                || select.projection.fields().iter().any(|field| {
                    field.alias.as_ref() == Some(path)
                        || matches!(&field.expr, Expr::Path(own) if own == path)
                        || output_name(field) == *path
                })
        };
        match select
            .split
            .iter()
            .chain(select.group.iter().flatten())
            .chain(ordered)
            .find(|path| !is_selected(path))
        {
            Some(path) => self.fail(format_args!(
                "SPLIT, GROUP and ORDER take selected fields: add `{}` after SELECT",
                PathText(path)
            )),
            None => Ok(()),
        }
    }

    pub fn last_clauses(&mut self) -> Result<(Option<Expr>, bool)> {
        self.refuse(UNSUPPORTED_CLAUSES)?;
        let timeout = self.clause("TIMEOUT", Self::expr)?;
        self.refuse(UNSUPPORTED_CLAUSES)?;
        Ok((timeout, self.eat_any(&["EXPLAIN FULL", "EXPLAIN"])))
    }

    pub fn projection(&mut self) -> Result<Projection> {
        let field = |parser: &mut Self| {
            Ok(Field {
                expr: parser.expr()?,
                alias: parser.clause("AS", Self::path)?,
            })
        };
        let named_value = ["VALUE FROM", "VALUE ,", "VALUE AS", "VALUE ."]
            .iter()
            .any(|tokens| self.sees(tokens))
            && !self.sees("VALUE ..");
        if !named_value && self.eat("VALUE") {
            return field(self).map(Projection::Value);
        }
        // `None` stands for `*`.
        let fields = self.list(|parser| {
            if parser.eat("*") {
                Ok(None)
            } else {
                field(parser).map(Some)
            }
        })?;
        Ok(Projection::Fields {
            all: fields.contains(&None),
            fields: fields.into_iter().flatten().collect(),
        })
    }

    fn order(&mut self) -> Result<Order> {
        let by = match functions::find("rand") {
            Some(rand) if self.eat("RAND ( )") => Expr::Call(rand, Vec::new()),
            _ => Expr::Path(self.path()?),
        };
        let collate = self.eat("COLLATE");
        let numeric = self.eat("NUMERIC");
        let directions = [
            ("ASC", false),
            ("ASCENDING", false),
            ("DESC", true),
            ("DESCENDING", true),
        ];
        let descending = self.eat_one_of(&directions).unwrap_or(false);
        let nulls_first = self.eat_one_of(&[("NULLS FIRST", true), ("NULLS LAST", false)]);
        Ok(Order {
            by,
            descending,
            collate,
            numeric,
            nulls_are_greatest: nulls_first == Some(descending),
        })
    }

    /// What a statement acts on: here a bare name is a table, not a field.
    pub fn target(&mut self) -> Result<Expr> {
        let target = self.expr()?;
        Ok(match &target {
            Expr::Path(path) if let [Part::Field(name)] = &path[..] => Expr::Value(Value::Table(name.clone())),
            _ => target,
        })
    }

    pub fn index_hint(&mut self) -> Result<Option<Vec<Text>>> {
        if self.eat_any(&["WITH NOINDEX", "WITH NO INDEX"]) {
            return Ok(Some(Vec::new()));
        }
        self.clause("WITH INDEX", |parser| parser.list(Self::name))
    }
}

/// `RETURN value FETCH paths`, as a SELECT from an object that holds the value.
pub fn fetching(value: Expr, fetch: Vec<Expr>) -> Expr {
    let projection = Projection::Value(Field {
        expr: Expr::field("result"),
        alias: None,
    });
    let from = vec![object(vec![("result".into(), value)])];
    Expr::Select(
        Select {
            projection,
            only: true,
            from,
            fetch,
            ..Select::default()
        }
        .into(),
    )
}
