//! `CREATE`, `INSERT`, `UPDATE`, `UPSERT` and `DELETE`.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{Assign, Data, Expr, Output, Projection, Rows, Verb, Write};
use crate::value::Value;

impl Parser<'_> {
    pub fn write(&mut self, verb: Verb) -> Result<Write> {
        if verb == Verb::Delete {
            self.eat("FROM");
        }
        let only = self.eat("ONLY");
        let mut write = Write {
            only,
            ..Write::new(verb, self.list(Self::target)?, Data::Empty)
        };
        write.indexes = self.index_hint()?;
        if write.verb != Verb::Delete {
            write.data = self.data()?;
        }
        if write.verb != Verb::Create {
            write.filter = self.clause("WHERE", Self::expr)?;
        }
        self.finish_write(write)
    }

    pub fn finish_write(&mut self, mut write: Write) -> Result<Write> {
        let outputs = [
            ("NONE", Output::None),
            ("NULL", Output::Null),
            ("BEFORE", Output::Before),
            ("AFTER", Output::Projected(Projection::default())),
            ("DIFF", Output::Projected(Projection::Diff)),
        ];
        write.output = self.clause("RETURN", |parser| {
            parser
                .eat_one_of(&outputs)
                .map_or_else(|| parser.projection().map(Output::Projected), Ok)
        })?;
        (write.timeout, write.explain) = self.last_clauses()?;
        if write.explain && !can_explain(&write.verb) {
            return self.fail("CREATE, INSERT and RELATE read nothing, so they take no EXPLAIN");
        }
        Ok(write)
    }

    pub fn data(&mut self) -> Result<Data> {
        type Whole = fn(Expr) -> Data;
        let wholes: [(&str, Whole); 4] = [
            ("CONTENT", Data::Content),
            ("REPLACE", Data::Replace),
            ("MERGE", Data::Merge),
            ("PATCH", Data::Patch),
        ];
        Ok(if let Some(whole) = self.eat_one_of(&wholes) {
            whole(self.expr()?)
        } else if self.eat("SET") {
            self.assignments()?
        } else {
            self.clause("UNSET", |parser| parser.list(Self::path))?
                .map_or(Data::Empty, Data::Unset)
        })
    }

    fn assignments(&mut self) -> Result<Data> {
        let assignments = self.list(|parser| {
            let path = parser.path()?;
            let Some(how) = parser.eat_one_of(&Assign::SPELLINGS) else {
                return parser.expected("`=`, `+=` or `-=`");
            };
            Ok((path, how, parser.expr()?))
        });
        assignments.map(Data::Set)
    }

    pub fn insert(&mut self) -> Result<Write> {
        // Looking ahead for columns must not look ahead again, or each level would double the work.
        if self.quiet {
            return self.expected("a column");
        }
        let relation = self.eat("RELATION");
        let ignore = self.eat("IGNORE");
        let table = self.clause("INTO", |parser| {
            Ok(if parser.sees("$") {
                Expr::Param(parser.param_name()?)
            } else {
                Expr::Value(Value::Table(parser.name()?))
            })
        })?;
        let has_columns = self
            .looking(|parser| parser.eat("(") && parser.list_until(")", Self::path).is_ok() && parser.sees("VALUES"));
        let rows = if has_columns && self.eat("(") {
            let columns = self.list_until(")", Self::path)?;
            self.expect("VALUES")?;
            let rows = self.list(|parser| {
                parser.expect("(")?;
                let start = parser.at;
                let row = parser.list_until(")", Self::expr)?;
                if row.len() == columns.len() {
                    Ok(row)
                } else {
                    parser.fail_at(
                        start,
                        format_args!("This row has {} values for {} columns", row.len(), columns.len()),
                    )
                }
            })?;
            Rows::Values(columns, rows)
        } else {
            Rows::Objects(self.expr()?)
        };
        let data = self
            .clause("ON DUPLICATE KEY UPDATE", Self::assignments)?
            .unwrap_or(Data::Empty);
        self.finish_write(Write::new(
            Verb::Insert { rows, ignore, relation },
            table.into_iter().collect(),
            data,
        ))
    }
}

pub fn can_explain(verb: &Verb) -> bool {
    matches!(verb, Verb::Update | Verb::Upsert | Verb::Delete)
}
