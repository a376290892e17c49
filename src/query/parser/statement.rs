//! The top of a query, `SELECT`, and the statements that write rows.

use super::Parser;
use crate::error::Result;
use crate::query::functions;
use crate::query::projection::output_name;
use crate::query::syntax::{
    Assign, Command, Data, Expr, Field, Order, Output, Part, Path, PathText, Projection, Rows, Select, Statement, Verb,
    Write,
};
use crate::value::{Text, Value};

const UNSUPPORTED_STATEMENTS: &[(&str, &str)] = &[
    ("ALTER", "ALTER: use DEFINE … OVERWRITE"),
    ("REBUILD", "REBUILD: use DEFINE INDEX OVERWRITE"),
    ("SHOW", "SHOW CHANGES: use LIVE CHANGES"),
    ("SLEEP", "SLEEP"),
    ("ACCESS", "access grants"),
];

const UNSUPPORTED_CLAUSES: &[(&str, &str)] =
    &[("VERSION", "VERSION"), ("TEMPFILES", "TEMPFILES"), ("PARALLEL", "PARALLEL")];

impl Parser<'_> {
    pub fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.peek().is_empty() {
                return Ok(statements);
            }
            let (start, word) = (self.at, self.word_here());
            let statement = self.statement()?;
            let ended = self.sees(";") || self.peek().is_empty();
            // A misspelt keyword reads as a field, and `SELEC * FROM` as a product of two.
            let misspelt = match &statement {
                Statement::Expr(Expr::Path(path)) => path.len() == 1,
                Statement::Expr(Expr::Binary(_, operands)) => !ended && operands[0] == Expr::field(word),
                _ => false,
            };
            if misspelt && !word.is_empty() {
                return self.fail_at(start, format_args!("`{word:.40}` is not a statement"));
            }
            if !ended {
                return self.expected("`;` or the end of the query");
            }
            statements.push(statement);
        }
    }

    fn statement(&mut self) -> Result<Statement> {
        self.refuse(UNSUPPORTED_STATEMENTS)?;
        if let Some(statement) = self.eat_one_of(&[
            ("BEGIN", Statement::Begin),
            ("COMMIT", Statement::Commit),
            ("CANCEL", Statement::Cancel),
        ]) {
            self.eat("TRANSACTION");
            return Ok(statement);
        }
        Ok(if self.eat("USE") {
            let namespace = self.eat_any(&["NS", "NAMESPACE"]).then(|| self.name()).transpose()?;
            let database = self.eat_any(&["DB", "DATABASE"]).then(|| self.name()).transpose()?;
            if namespace.is_none() && database.is_none() {
                return self.expected("NS or DB");
            }
            Statement::Use { namespace, database }
        } else if self.eat("OPTION") {
            self.expect("IMPORT")?;
            Statement::Import(self.eat_one_of(&[("= true", true), ("= false", false)]).unwrap_or(true))
        } else if self.eat("KILL") {
            Statement::Kill(self.expr()?)
        } else if self.eat("INFO FOR LIVE") {
            Statement::InfoLive
        } else if self.eat("LIVE") {
            let (live, since) = self.live()?;
            Statement::Live(live.into(), since)
        } else if self.eat("EXPLAIN LIVE") {
            Statement::ExplainLive(self.live()?.0.into())
        } else if self.eat("EXPLAIN") {
            self.refuse(&[("ANALYZE", "EXPLAIN ANALYZE"), ("FORMAT", "EXPLAIN FORMAT")])?;
            let (start, mut explained) = (self.at, self.expr()?);
            match &mut explained {
                Expr::Select(select) => select.explain = true,
                Expr::Command(command) if matches!(&**command, Command::Write(write) if can_explain(&write.verb)) => {
                    if let Command::Write(write) = &mut **command {
                        write.explain = true;
                    }
                }
                _ => return self.fail_at(start, "EXPLAIN takes SELECT, UPDATE, UPSERT, DELETE or LIVE"),
            }
            Statement::Expr(explained)
        } else {
            Statement::Expr(self.expr()?)
        })
    }

    /// A statement that may also stand inside an expression, if one starts here.
    pub fn data_statement(&mut self) -> Result<Option<Expr>> {
        self.refuse(&[
            ("RELATE", "graph edges (RELATE)"),
            ("LIVE SELECT", "LIVE inside another statement"),
            ("function (", "scripting"),
        ])?;
        if self.eat("SELECT") {
            return Ok(Some(Expr::Select(Box::new(self.select(false)?))));
        }
        let verbs =
            [("CREATE", Verb::Create), ("UPDATE", Verb::Update), ("UPSERT", Verb::Upsert), ("DELETE", Verb::Delete)];
        let command = if let Some(verb) = self.eat_one_of(&verbs) {
            Command::Write(self.write(verb)?)
        } else if self.eat("INSERT") {
            Command::Write(self.insert()?)
        } else if self.eat("DEFINE") {
            self.define()?
        } else if self.eat("REMOVE") {
            self.remove()?
        } else if self.eat("INFO FOR") {
            self.info()?
        } else {
            return Ok(None);
        };
        Ok(Some(Expr::Command(Box::new(command))))
    }

    /// After `SELECT`.
    pub fn select(&mut self, live: bool) -> Result<Select> {
        let start = self.at;
        let projection =
            if live && self.sees("DIFF FROM") && self.eat("DIFF") { Projection::Diff } else { self.projection()? };
        let listed = self.at - start;
        let omit = self.clause("OMIT", |parser| parser.list(Self::expr))?.unwrap_or_default();
        self.expect("FROM")?;
        let mut select =
            Select { projection, omit, only: self.eat("ONLY"), from: self.list(Self::target)?, ..Select::default() };
        select.indexes = self.index_hint()?;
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
        let work = 16 * keys * (listed + keys) + if select.group.is_some() { listed * listed / 64 } else { 0 };
        self.check_room(work, "This SELECT has too many fields for its SPLIT, GROUP or ORDER")?;
        for _ in 0..2 {
            if select.limit.is_none() && self.eat_any(&["LIMIT BY", "LIMIT"]) {
                select.limit = Some(self.expr()?);
            } else if select.start.is_none() && self.eat_any(&["START AT", "START"]) {
                select.start = Some(self.expr()?);
            }
        }
        select.fetch = self.clause("FETCH", |parser| parser.list(Self::expr))?.unwrap_or_default();
        (select.timeout, select.explain) = self.last_clauses()?;
        if !live {
            self.check_selected(&select)?;
        }
        Ok(select)
    }

    /// Refuses a SPLIT, GROUP or ORDER by something that the result does not hold.
    fn check_selected(&mut self, select: &Select) -> Result<()> {
        if select.group.is_some() && !select.split.is_empty() {
            return self.fail("SPLIT and GROUP cannot be used together: split in a subquery");
        }
        let ordered = select.order.iter().filter_map(|order| match (&order.by, &select.projection) {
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
        match select.split.iter().chain(select.group.iter().flatten()).chain(ordered).find(|path| !is_selected(path)) {
            Some(path) => self.fail(format_args!(
                "SPLIT, GROUP and ORDER take selected fields: add `{}` after SELECT",
                PathText(path)
            )),
            None => Ok(()),
        }
    }

    fn last_clauses(&mut self) -> Result<(Option<Expr>, bool)> {
        self.refuse(UNSUPPORTED_CLAUSES)?;
        let timeout = self.clause("TIMEOUT", Self::expr)?;
        self.refuse(UNSUPPORTED_CLAUSES)?;
        Ok((timeout, self.eat_any(&["EXPLAIN FULL", "EXPLAIN"])))
    }

    fn projection(&mut self) -> Result<Projection> {
        let field = |parser: &mut Self| Ok(Field { expr: parser.expr()?, alias: parser.clause("AS", Self::path)? });
        let named_value = ["VALUE FROM", "VALUE ,", "VALUE AS", "VALUE ."].iter().any(|tokens| self.sees(tokens))
            && !self.sees("VALUE ..");
        if !named_value && self.eat("VALUE") {
            return field(self).map(Projection::Value);
        }
        let fields = self.list(|parser| (!parser.eat("*")).then(|| field(parser)).transpose())?;
        Ok(Projection::Fields { all: fields.contains(&None), fields: fields.into_iter().flatten().collect() })
    }

    fn order(&mut self) -> Result<Order> {
        let by = match functions::find("rand").filter(|_| self.eat("RAND ( )")) {
            Some(rand) => Expr::Call(rand, Vec::new()),
            None => Expr::Path(self.path()?),
        };
        self.refuse(&[("COLLATE", "ORDER BY … COLLATE"), ("NUMERIC", "ORDER BY … NUMERIC")])?;
        let directions = [("ASC", false), ("ASCENDING", false), ("DESC", true), ("DESCENDING", true)];
        Ok(Order { by, descending: self.eat_one_of(&directions).unwrap_or(false) })
    }

    /// What a statement acts on: here a bare name is a table, not a field.
    fn target(&mut self) -> Result<Expr> {
        let target = self.expr()?;
        Ok(match &target {
            Expr::Path(path) if let [Part::Field(name)] = &path[..] => Expr::Value(Value::Table(name.clone())),
            _ => target,
        })
    }

    fn index_hint(&mut self) -> Result<Option<Vec<Text>>> {
        if self.eat_any(&["WITH NOINDEX", "WITH NO INDEX"]) {
            return Ok(Some(Vec::new()));
        }
        self.clause("WITH INDEX", |parser| parser.list(Self::name))
    }

    fn write(&mut self, verb: Verb) -> Result<Write> {
        if verb == Verb::Delete {
            self.eat("FROM");
        }
        let only = self.eat("ONLY");
        let mut write = Write { only, ..Write::new(verb, self.list(Self::target)?, Data::Empty) };
        write.indexes = self.index_hint()?;
        if write.verb != Verb::Delete {
            write.data = self.data()?;
        }
        if write.verb != Verb::Create {
            write.filter = self.clause("WHERE", Self::expr)?;
        }
        self.finish_write(write)
    }

    fn finish_write(&mut self, mut write: Write) -> Result<Write> {
        let outputs = [
            ("NONE", Output::None),
            ("NULL", Output::Null),
            ("BEFORE", Output::Before),
            ("AFTER", Output::Projected(Projection::default())),
            ("DIFF", Output::Projected(Projection::Diff)),
        ];
        write.output = self.clause("RETURN", |parser| {
            parser.eat_one_of(&outputs).map_or_else(|| parser.projection().map(Output::Projected), Ok)
        })?;
        (write.timeout, write.explain) = self.last_clauses()?;
        if write.explain && !can_explain(&write.verb) {
            return self.fail("CREATE and INSERT read nothing, so they take no EXPLAIN");
        }
        Ok(write)
    }

    fn data(&mut self) -> Result<Data> {
        type Whole = fn(Expr) -> Data;
        let wholes: [(&str, Whole); 4] =
            [("CONTENT", Data::Content), ("REPLACE", Data::Replace), ("MERGE", Data::Merge), ("PATCH", Data::Patch)];
        Ok(if let Some(whole) = self.eat_one_of(&wholes) {
            whole(self.expr()?)
        } else if self.eat("SET") {
            self.assignments()?
        } else {
            self.clause("UNSET", |parser| parser.list(Self::path))?.map_or(Data::Empty, Data::Unset)
        })
    }

    fn assignments(&mut self) -> Result<Data> {
        let assignments = self.list(|parser| {
            let path = parser.path()?;
            let Some(how) = parser.eat_one_of(&Assign::SPELLINGS) else { return parser.expected("`=`, `+=` or `-=`") };
            Ok((path, how, parser.expr()?))
        });
        assignments.map(Data::Set)
    }

    fn insert(&mut self) -> Result<Write> {
        // Looking ahead for columns must not look ahead again, or each level would double the work.
        if self.quiet {
            return self.expected("a column");
        }
        self.refuse(&[("RELATION", "graph edges (INSERT RELATION)")])?;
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
                let (start, row) = (parser.at, parser.list_until(")", Self::expr)?);
                if row.len() == columns.len() {
                    Ok(row)
                } else {
                    parser
                        .fail_at(start, format_args!("This row has {} values for {} columns", row.len(), columns.len()))
                }
            })?;
            Rows::Values(columns, rows)
        } else {
            Rows::Objects(self.expr()?)
        };
        let data = self.clause("ON DUPLICATE KEY UPDATE", Self::assignments)?.unwrap_or(Data::Empty);
        self.finish_write(Write::new(Verb::Insert { rows, ignore }, table.into_iter().collect(), data))
    }
}

fn can_explain(verb: &Verb) -> bool {
    matches!(verb, Verb::Update | Verb::Upsert | Verb::Delete)
}

/// `RETURN value FETCH paths`, as a SELECT from an object that holds the value.
pub fn fetching(value: Expr, fetch: Vec<Expr>) -> Expr {
    let projection = Projection::Value(Field { expr: Expr::field("result"), alias: None });
    let from = vec![super::literal::object(vec![("result".into(), value)])];
    Expr::Select(Box::new(Select { projection, only: true, from, fetch, ..Select::default() }))
}
