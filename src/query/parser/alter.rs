//! `ALTER` and `REBUILD`.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{Action, Alter, Alteration, Command, Permissions, Removal, Secret};

const COMPACT: &str = "COMPACT: the store compacts itself";

impl Parser<'_> {
    /// Takes `ALTER`, unless it is the name of a field.
    pub fn starts_alter(&mut self) -> bool {
        const KINDS: [&str; 18] = [
            "TABLE",
            "FIELD",
            "INDEX",
            "EVENT",
            "FUNCTION",
            "PARAM",
            "USER",
            "ACCESS",
            "ANALYZER",
            "SYSTEM",
            "NAMESPACE",
            "NS",
            "DATABASE",
            "DB",
            "SEQUENCE",
            "API",
            "BUCKET",
            "CONFIG",
        ];
        self.sees("ALTER") && self.looking(|parser| parser.eat("ALTER") && parser.eat_any(&KINDS)) && self.eat("ALTER")
    }

    pub fn alter(&mut self) -> Result<Command> {
        self.refuse(&[
            ("SYSTEM", "ALTER SYSTEM: use the config file"),
            ("NAMESPACE", COMPACT),
            ("NS", COMPACT),
            ("DATABASE", COMPACT),
            ("DB", COMPACT),
            ("ANALYZER", "ALTER ANALYZER: use DEFINE ANALYZER OVERWRITE"),
        ])?;
        let (what, if_exists) = self.existing_definition()?;
        let mut clauses = Vec::new();
        if matches!(what, Removal::Function(_)) && self.sees("(") {
            clauses.push(Alteration::Body {
                params: self.function_params()?,
                returns: self.clause("->", Self::kind)?,
                body: self.block()?,
            });
        }
        loop {
            if matches!(what, Removal::User(..) | Removal::Access(..)) && self.eat("DURATION") {
                clauses.extend(self.lifetimes()?.into_iter().map(Alteration::Lifetime));
            } else if let Some(clause) = self.alteration(&what)? {
                clauses.push(clause);
            } else {
                return Ok(Command::Alter(Alter {
                    what,
                    if_exists,
                    clauses,
                }));
            }
        }
    }

    /// After `REBUILD INDEX`.
    pub fn rebuild(&mut self) -> Result<Command> {
        let if_exists = self.eat("IF EXISTS");
        let index = self.defined_name()?;
        let table = self.on_table()?;
        let concurrently = self.eat("CONCURRENTLY");
        Ok(Command::Rebuild {
            index,
            table,
            if_exists,
            concurrently,
        })
    }

    fn alteration(&mut self, what: &Removal) -> Result<Option<Alteration>> {
        if let Some(comment) = self.set_or_drop("COMMENT", Self::comment_text)? {
            return Ok(Some(Alteration::Comment(comment.into())));
        }
        Ok(match what {
            Removal::Table(_) => self.table_alteration()?,
            Removal::Field(..) => self.field_alteration()?,
            Removal::Index(..) if self.eat("PREPARE REMOVE") => Some(Alteration::PrepareRemove),
            Removal::Event(..) if self.eat("WHEN") => Some(Alteration::When(self.expr()?)),
            Removal::Event(..) if self.eat("THEN") => Some(Alteration::Then(self.list(Self::expr)?)),
            Removal::Event(..) => self
                .set_or_drop("ASYNC", Self::detached)?
                .map(|detached| Alteration::Async(detached.into())),
            Removal::Function(_) | Removal::Param(_) if self.eat("PERMISSIONS") => Some(Alteration::Rule(self.rule()?)),
            Removal::Param(_) if self.eat("VALUE") => Some(Alteration::Value(Some(self.expr()?))),
            Removal::User(..) if self.eat("PASSWORD") => Some(Alteration::Secret(Secret::Password(self.string()?))),
            Removal::User(..) if self.eat("PASSHASH") => Some(Alteration::Secret(Secret::Hash(self.string()?))),
            Removal::User(..) if self.eat("ROLES") => Some(Alteration::Roles(self.roles()?)),
            Removal::Access(..) => self
                .set_or_drop("AUTHENTICATE", Self::expr)?
                .map(|authenticate| Alteration::Authenticate(authenticate.into())),
            _ => None,
        })
    }

    fn table_alteration(&mut self) -> Result<Option<Alteration>> {
        self.refuse(&[("COMPACT", COMPACT)])?;
        if let Some(changefeed) = self.set_or_drop("CHANGEFEED", Self::changefeed)? {
            return Ok(Some(Alteration::Changefeed(changefeed.into())));
        }
        if self.eat("TYPE") {
            return Ok(Some(Alteration::TableType(self.table_type()?)));
        }
        if self.eat("PERMISSIONS") {
            return self.all_permissions(&Action::NAMES).map(Some);
        }
        Ok(self.eat_one_of(&[
            ("SCHEMAFULL", Alteration::Schemafull(true)),
            ("SCHEMAFUL", Alteration::Schemafull(true)),
            ("SCHEMALESS", Alteration::Schemafull(false)),
        ]))
    }

    fn field_alteration(&mut self) -> Result<Option<Alteration>> {
        let clause = if let Some(kind) = self.set_or_drop("TYPE", Self::kind)? {
            Alteration::Type(kind.into())
        } else if let Some(value) = self.set_or_drop("VALUE", Self::expr)? {
            Alteration::Value(value.into())
        } else if let Some(assert) = self.set_or_drop("ASSERT", Self::expr)? {
            Alteration::Assert(assert.into())
        } else if let Some(on_delete) = self.set_or_drop("REFERENCE", Self::on_delete)? {
            Alteration::Reference(on_delete.into())
        } else if self.eat("DEFAULT") {
            let always = self.eat("ALWAYS");
            let value = Some(self.expr()?);
            Alteration::Default { value, always }
        } else if self.eat("PERMISSIONS") {
            self.all_permissions(&Action::NAMES[..3])?
        } else {
            let no_default = Alteration::Default {
                value: None,
                always: false,
            };
            return Ok(self.eat_one_of(&[
                ("DROP DEFAULT", no_default),
                ("FLEXIBLE", Alteration::Flexible(true)),
                ("DROP FLEXIBLE", Alteration::Flexible(false)),
                ("READONLY", Alteration::Readonly(true)),
                ("DROP READONLY", Alteration::Readonly(false)),
            ]));
        };
        Ok(Some(clause))
    }

    /// Those of `actions` that the clause does not name are closed, also for a field.
    fn all_permissions(&mut self, actions: &[(&str, Action)]) -> Result<Alteration> {
        let mut permissions = Permissions::FULL;
        for (_, action) in actions {
            permissions.0[*action as usize] = Default::default();
        }
        self.permissions(&mut permissions, actions)?;
        Ok(Alteration::Permissions(permissions))
    }

    /// `keyword` with its operand, or `DROP keyword`, if either comes next.
    fn set_or_drop<T>(&mut self, keyword: &str, operand: fn(&mut Self) -> Result<T>) -> Result<Option<Stated<T>>> {
        if self.eat(&format!("DROP {keyword}")) {
            return Ok(Some(Stated::Dropped));
        }
        Ok(self.clause(keyword, operand)?.map(Stated::Set))
    }
}

enum Stated<T> {
    Set(T),
    Dropped,
}

impl<T> From<Stated<T>> for Option<T> {
    fn from(stated: Stated<T>) -> Self {
        match stated {
            Stated::Set(operand) => Some(operand),
            Stated::Dropped => None,
        }
    }
}
