//! `DEFINE`, `REMOVE` and `INFO`, for everything but users and access methods.

use super::Parser;
use crate::error::Result;
use crate::query::Kind;
use crate::query::syntax::{
    Action, Command, DefineDatabase, DefineField, DefineFunction, DefineIndex, DefineNamespace, DefineParam,
    DefineTable, Definition, Expr, Level, OnConflict, Part, Path, Permissions, Removal, Rule, Subject, TableType,
};
use crate::value::{Text, Value};

const UNSUPPORTED_KINDS: &[(&str, &str)] = &[
    ("API", "custom APIs"),
    ("BUCKET", "files (buckets)"),
    ("CONFIG", "DEFINE CONFIG"),
    ("MODEL", "machine learning models"),
    ("MODULE", "modules"),
    ("SEQUENCE", "sequences"),
    ("SCOPE", "scopes: use DEFINE ACCESS … TYPE RECORD"),
    ("TOKEN", "DEFINE TOKEN: use DEFINE ACCESS"),
];

type Define<'a> = fn(&mut Parser<'a>) -> Result<Definition>;
type Remove<'a> = fn(&mut Parser<'a>) -> Result<Removal>;

impl<'a> Parser<'a> {
    pub fn define(&mut self) -> Result<Command> {
        self.refuse(UNSUPPORTED_KINDS)?;
        let kinds: [(&str, Define<'a>); _] = [
            ("NAMESPACE", Self::namespace),
            ("NS", Self::namespace),
            ("DATABASE", Self::database),
            ("DB", Self::database),
            ("TABLE", Self::table),
            ("FIELD", Self::field),
            ("INDEX", Self::index),
            ("EVENT", Self::event),
            ("FUNCTION", Self::function),
            ("PARAM", Self::param),
            ("ANALYZER", Self::analyzer),
            ("USER", Self::user),
            ("ACCESS", Self::access),
        ];
        let Some(definition) = self.eat_one_of(&kinds) else {
            return self.expected(
                "NAMESPACE, DATABASE, TABLE, FIELD, INDEX, EVENT, FUNCTION, PARAM, ANALYZER, USER or ACCESS",
            );
        };
        let on_conflict = self.eat_one_of(&[
            ("IF NOT EXISTS", OnConflict::DoNothing),
            ("OVERWRITE", OnConflict::Overwrite),
        ]);
        Ok(Command::Define(
            on_conflict.unwrap_or(OnConflict::Fail),
            definition(self)?,
        ))
    }

    pub fn remove(&mut self) -> Result<Command> {
        let (what, if_exists) = self.existing_definition()?;
        // In `REMOVE TABLE AND EXPUNGE a`, the `AND` has been taken for the name.
        self.refuse(&[("EXPUNGE", "AND EXPUNGE")])?;
        if matches!(what, Removal::Function(_)) {
            self.eat("( )");
        }
        Ok(Command::Remove { what, if_exists })
    }

    /// What `REMOVE` or `ALTER` is about, and whether `IF EXISTS` is given.
    pub fn existing_definition(&mut self) -> Result<(Removal, bool)> {
        self.refuse(UNSUPPORTED_KINDS)?;
        let kinds: [(&str, Remove<'a>); _] = [
            ("NAMESPACE", |parser| parser.defined_name().map(Removal::Namespace)),
            ("NS", |parser| parser.defined_name().map(Removal::Namespace)),
            ("DATABASE", |parser| parser.defined_name().map(Removal::Database)),
            ("DB", |parser| parser.defined_name().map(Removal::Database)),
            ("TABLE", |parser| parser.defined_name().map(Removal::Table)),
            ("FIELD", |parser| {
                Ok(Removal::Field(parser.field_path()?, parser.on_table()?))
            }),
            ("INDEX", |parser| {
                Ok(Removal::Index(parser.defined_name()?, parser.on_table()?))
            }),
            ("EVENT", |parser| {
                Ok(Removal::Event(parser.defined_name()?, parser.on_table()?))
            }),
            ("FUNCTION", |parser| parser.custom_name().map(Removal::Function)),
            ("ANALYZER", |parser| parser.defined_name().map(Removal::Analyzer)),
            ("PARAM", |parser| parser.param_name().map(Removal::Param)),
            ("USER", |parser| {
                Ok(Removal::User(parser.defined_name()?, parser.on_level()?))
            }),
            ("ACCESS", |parser| {
                Ok(Removal::Access(parser.defined_name()?, parser.on_level()?))
            }),
            ("CURSOR", |parser| parser.label().map(Removal::Cursor)),
        ];
        let Some(removal) = self.eat_one_of(&kinds) else {
            return self.expected(
                "NAMESPACE, DATABASE, TABLE, FIELD, INDEX, EVENT, FUNCTION, PARAM, ANALYZER, USER, ACCESS or CURSOR",
            );
        };
        let if_exists = self.eat("IF EXISTS");
        Ok((removal(self)?, if_exists))
    }

    /// After `INFO FOR`.
    pub fn info(&mut self) -> Result<Command> {
        let subject = if self.eat_any(&["TABLE", "TB"]) {
            Subject::Table(self.defined_name()?)
        } else if self.eat("INDEX") {
            Subject::Index(self.defined_name()?, self.on_table()?)
        } else if self.eat("USER") {
            Subject::User(self.defined_name()?, self.clause("ON", Self::level)?)
        } else {
            Subject::Level(self.level()?)
        };
        self.refuse(&[("VERSION", "VERSION")])?;
        let structure = self.eat("STRUCTURE");
        Ok(Command::Info { subject, structure })
    }

    /// A name or a string.
    pub fn label(&mut self) -> Result<Text> {
        if self.peek().starts_with(['\'', '"']) {
            self.string()
        } else {
            self.name()
        }
    }

    fn level(&mut self) -> Result<Level> {
        let levels = [
            ("ROOT", Level::Root),
            ("KV", Level::Root),
            ("NAMESPACE", Level::Namespace),
            ("NS", Level::Namespace),
            ("DATABASE", Level::Database),
            ("DB", Level::Database),
        ];
        self.eat_one_of(&levels)
            .map_or_else(|| self.expected("ROOT, NAMESPACE or DATABASE"), Ok)
    }

    pub fn on_level(&mut self) -> Result<Level> {
        self.expect("ON")?;
        self.level()
    }

    pub fn on_table(&mut self) -> Result<Text> {
        self.expect("ON")?;
        self.eat("TABLE");
        self.defined_name()
    }

    fn custom_name(&mut self) -> Result<Text> {
        self.expect("fn ::")?;
        self.function_name()
    }

    /// Takes a `COMMENT` clause, if one is next.
    pub fn comment(&mut self, comment: &mut Option<Text>) -> Result<bool> {
        if self.eat("COMMENT NONE") {
            return Ok(true);
        }
        Ok(self
            .clause("COMMENT", Self::comment_text)?
            .map(|text| *comment = Some(text))
            .is_some())
    }

    fn namespace(&mut self) -> Result<Definition> {
        let mut namespace = DefineNamespace {
            name: self.defined_name()?,
            comment: None,
        };
        self.comment(&mut namespace.comment)?;
        Ok(Definition::Namespace(namespace))
    }

    fn database(&mut self) -> Result<Definition> {
        let mut database = DefineDatabase {
            name: self.defined_name()?,
            ..Default::default()
        };
        loop {
            if self.eat("STRICT") {
                database.strict = true;
            } else if self.eat("CHANGEFEED") {
                database.changefeed = Some(self.changefeed()?);
            } else if !self.comment(&mut database.comment)? {
                return Ok(Definition::Database(database));
            }
        }
    }

    fn table(&mut self) -> Result<Definition> {
        let mut table = DefineTable {
            name: self.defined_name()?,
            ..Default::default()
        };
        let mut table_type = None;
        loop {
            if let Some(schemafull) =
                self.eat_one_of(&[("SCHEMAFULL", true), ("SCHEMAFUL", true), ("SCHEMALESS", false)])
            {
                table.schemafull = schemafull;
            } else if self.eat("TYPE") {
                table_type = Some(self.table_type()?);
            } else if self.eat("PERMISSIONS") {
                self.permissions(&mut table.permissions, &Action::NAMES)?;
            } else if self.eat("DROP") {
                table.drop = true;
            } else if self.eat("AS") {
                table.view = Some(self.view()?.into());
            } else if table.view.is_some() && self.eat("CONCURRENTLY") {
                table.concurrently = true;
            } else if self.eat("CHANGEFEED") {
                table.changefeed = Some(self.changefeed()?);
            } else if !self.comment(&mut table.comment)? {
                let implied = if table.schemafull {
                    TableType::Normal
                } else {
                    TableType::Any
                };
                return Ok(Definition::Table(DefineTable {
                    table_type: table_type.unwrap_or(implied),
                    ..table
                }));
            }
        }
    }

    /// A path that names places in a row without evaluating anything.
    fn field_path(&mut self) -> Result<Path> {
        self.peek();
        let start = self.at;
        let path = self.defined_path()?;
        if path.iter().all(|part| {
            matches!(
                part,
                Part::Field(_) | Part::All | Part::Index(Expr::Value(Value::Int(_)))
            )
        }) {
            return Ok(path);
        }
        self.fail_at(start, "This path may hold only field names, `*` and fixed indexes")
    }

    fn field(&mut self) -> Result<Definition> {
        let mut field = DefineField::new(self.field_path()?, self.on_table()?);
        loop {
            if self.eat("TYPE") {
                field.kind = Some(self.kind()?);
            } else if self.eat_any(&["FLEXIBLE", "FLEXI", "FLEX"]) {
                field.flexible = true;
            } else if self.eat("DEFAULT") {
                field.default_always = self.eat("ALWAYS");
                field.default = Some(self.expr()?);
            } else if self.eat("READONLY") {
                field.readonly = true;
            } else if self.eat("VALUE") {
                field.value = Some(self.expr()?);
            } else if self.eat("ASSERT") {
                field.assert = Some(self.expr()?);
            } else if self.eat("COMPUTED") {
                field.computed = Some(self.expr()?);
            } else if self.eat("REFERENCE") {
                field.reference = Some(self.on_delete()?);
            } else if self.eat("PERMISSIONS") {
                self.permissions(&mut field.permissions, &Action::NAMES[..3])?;
            } else if !self.comment(&mut field.comment)? {
                return Ok(Definition::Field(field));
            }
        }
    }

    fn index(&mut self) -> Result<Definition> {
        const UNSUPPORTED: &[(&str, &str)] = &[
            ("SEARCH", "SEARCH indexes: write FULLTEXT"),
            ("MTREE", "MTREE indexes: use HNSW"),
            ("DISKANN", "DISKANN indexes: use HNSW"),
        ];
        let mut index = DefineIndex {
            name: self.defined_name()?,
            table: self.on_table()?,
            ..Default::default()
        };
        loop {
            self.refuse(UNSUPPORTED)?;
            if self.eat_any(&["FIELDS", "COLUMNS"]) {
                index.columns = self.list(Self::defined_path)?;
            } else if self.eat("UNIQUE") {
                index.unique = true;
            } else if self.eat("COUNT") {
                index.count = Some(self.clause("WHERE", Self::expr)?.unwrap_or(Expr::TRUE));
            } else if self.eat("CONCURRENTLY") {
                index.concurrently = true;
            } else if let Some(search) = self.search_index()? {
                index.search = Some(search);
            } else if !self.comment(&mut index.comment)? {
                return if index.count.is_some() && (index.unique || index.search.is_some() || !index.columns.is_empty())
                {
                    self.fail("A COUNT index takes no FIELDS and no UNIQUE")
                } else if index.count.is_none() && index.columns.is_empty() {
                    self.expected("FIELDS")
                } else {
                    Ok(Definition::Index(index))
                };
            }
        }
    }

    pub fn function_params(&mut self) -> Result<Vec<(Text, Kind)>> {
        self.expect("(")?;
        self.list_until(")", |parser| {
            let name = parser.param_name()?;
            parser.expect(":")?;
            Ok((name, parser.kind()?))
        })
    }

    fn function(&mut self) -> Result<Definition> {
        let name = self.custom_name()?;
        let params = self.function_params()?;
        let returns = self.clause("->", Self::kind)?;
        let body = self.block()?;
        let mut function = DefineFunction {
            name,
            params,
            returns,
            body,
            permission: Rule::Full,
            comment: None,
        };
        loop {
            if self.eat("PERMISSIONS") {
                function.permission = self.rule()?;
            } else if !self.comment(&mut function.comment)? {
                return Ok(Definition::Function(function));
            }
        }
    }

    fn param(&mut self) -> Result<Definition> {
        let mut param = DefineParam {
            name: self.param_name()?,
            value: Expr::Value(Value::None),
            permission: Rule::Full,
            comment: None,
        };
        loop {
            if self.eat("VALUE") {
                param.value = self.expr()?;
            } else if self.eat("PERMISSIONS") {
                param.permission = self.rule()?;
            } else if !self.comment(&mut param.comment)? {
                return Ok(Definition::Param(param));
            }
        }
    }

    pub fn rule(&mut self) -> Result<Rule> {
        match self.eat_one_of(&[("NONE", Rule::None), ("FULL", Rule::Full)]) {
            Some(rule) => Ok(rule),
            // A rule is copied for each of its actions, so rules within rules would multiply.
            None if self.in_rule => self.fail("Nothing can be defined inside a permission rule"),
            None if self.eat("WHERE") => {
                self.in_rule = true;
                let condition = self.expr()?;
                self.in_rule = false;
                Ok(Rule::Where(condition))
            }
            None => self.expected("NONE, FULL or WHERE"),
        }
    }

    /// Sets the rules that the clause names, and leaves the others.
    pub fn permissions(&mut self, permissions: &mut Permissions, actions: &[(&str, Action)]) -> Result<()> {
        if self.sees("NONE") || self.sees("FULL") {
            let rule = self.rule()?;
            for (_, action) in actions {
                permissions.0[*action as usize] = rule.clone();
            }
            return Ok(());
        }
        self.expect("FOR")?;
        loop {
            let wanted = if actions.len() == 4 {
                "select, create, update or delete"
            } else {
                "select, create or update"
            };
            let named = self.list(|parser| parser.eat_one_of(actions).map_or_else(|| parser.expected(wanted), Ok))?;
            let rule = self.rule()?;
            for (_, action) in actions.iter().filter(|(_, action)| named.contains(action)) {
                permissions.0[*action as usize] = rule.clone();
            }
            if !self.eat_any(&["FOR", ", FOR"]) {
                self.eat(",");
                return Ok(());
            }
        }
    }
}
