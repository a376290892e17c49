//! Functions that are not worked out from their arguments alone: the clock, the user and their settings.

use pg_query::protobuf::{SqlValueFunction, SqlValueFunctionOp};

use super::ast::Qualified;
use super::binder::Binder;
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Expr, Function, SETTINGS};
use crate::sql::scalar::casts::Context;
use crate::sql::scalar::{Json, Type, temporal};

/// Each gives another answer every time, or has an effect.
const VOLATILE: &[&str] = &[
    "array_sample",
    "array_shuffle",
    "clock_timestamp",
    "currval",
    "gen_random_uuid",
    "lastval",
    "nextval",
    "pg_advisory_lock",
    "pg_advisory_xact_lock",
    "pg_notify",
    "pg_sleep",
    "random",
    "random_normal",
    "set_config",
    "setseed",
    "setval",
    "timeofday",
    "txid_current",
    "uuidv4",
    "uuidv7",
];

fn now() -> Typed {
    Typed::new(Expr::Clock, Type::TimestampTz)
}

impl Binder<'_> {
    /// `CURRENT_DATE`, `CURRENT_USER` and their like.
    pub(super) fn keyword_function(&mut self, function: &SqlValueFunction) -> Result<Typed> {
        use SqlValueFunctionOp as Keyword;
        let data_type = match function.op() {
            Keyword::SvfopCurrentDate => Type::Date,
            Keyword::SvfopCurrentTime | Keyword::SvfopCurrentTimeN => Type::TimeTz,
            Keyword::SvfopCurrentTimestamp | Keyword::SvfopCurrentTimestampN => Type::TimestampTz,
            Keyword::SvfopLocaltime | Keyword::SvfopLocaltimeN => Type::Time,
            Keyword::SvfopLocaltimestamp | Keyword::SvfopLocaltimestampN => Type::Timestamp,
            Keyword::SvfopCurrentRole | Keyword::SvfopCurrentUser | Keyword::SvfopUser => {
                return Ok(Typed::constant(self.context.user_name.as_str(), Type::Name));
            }
            Keyword::SvfopCurrentCatalog => return Ok(Typed::constant(self.schema.database.as_str(), Type::Name)),
            Keyword::SvfopCurrentSchema => return self.current_schema(),
            _ => return Err(unsupported("SESSION_USER, which is whoever your API signs in as,")),
        };
        let precision = (function.typmod >= 0).then_some(function.typmod);
        self.convert_to_fit(now(), &(data_type, precision), Context::Explicit)
    }

    fn current_schema(&self) -> Result<Typed> {
        let path = self.namespaces_for(Qualified::plain(""))?;
        Ok(Typed::constant(path.first().map(|name| name.as_str()), Type::Name))
    }

    /// `None` if it is no such function.
    pub(super) fn special_function(&mut self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        Ok(Some(match (name, args) {
            _ if VOLATILE.contains(&name) => fail!(
                error::FEATURE_NOT_SUPPORTED,
                "{name}() is not supported by lqrouter, since it is volatile. Store the value, or pass it as a parameter"
            ),
            ("now" | "transaction_timestamp" | "statement_timestamp", []) => now(),
            ("current_database", []) => Typed::constant(self.schema.database.as_str(), Type::Name),
            ("current_schema", []) => self.current_schema()?,
            ("current_setting", [name]) => self.setting(name.clone(), Typed::bool(Expr::FALSE))?,
            ("current_setting", [name, is_optional]) => self.setting(name.clone(), is_optional.clone())?,
            ("pg_has_role", [role, privileges]) => self.has_role(None, role, privileges)?,
            ("pg_has_role", [user, role, privileges]) => self.has_role(Some(user), role, privileges)?,
            ("has_table_privilege", [table, privileges]) => self.has_table_privilege(None, table, privileges)?,
            ("has_table_privilege", [user, table, privileges]) => {
                self.has_table_privilege(Some(user), table, privileges)?
            }
            ("pg_typeof", [value]) => Typed::constant(value.data_type.to_string(), Type::Text),
            ("age", [since]) => {
                let data_type = match since.data_type {
                    Type::Timestamp => Type::Timestamp,
                    _ => Type::TimestampTz,
                };
                let today = self.convert(now(), &Type::Date, Context::Explicit)?;
                let args = vec![
                    self.implicitly(today, &data_type)?,
                    self.implicitly(since.clone(), &data_type)?,
                ];
                self.call_builtin("age", args)?
            }
            _ => return Ok(None),
        }))
    }

    fn setting(&mut self, name: Typed, is_optional: Typed) -> Result<Typed> {
        let defaults = self.schema.settings.iter();
        let defaults = defaults.map(|(name, value)| (name.as_str().into(), Json::String(value.as_str().into())));
        let args = vec![
            Typed::column(SETTINGS, Type::Jsonb),
            Typed::constant(Json::Object(defaults.collect()), Type::Jsonb),
            self.implicitly(name, &Type::Text)?,
            self.implicitly(is_optional, &Type::Bool)?,
        ];
        let may_read_defaults = self.context.is_private;
        self.apply(Function::Setting { may_read_defaults }, args, Type::Text)
    }

    pub(super) fn interval_with_fields(&self, text: &str, modifier: i32) -> Result<Typed> {
        Ok(Typed::constant(
            temporal::parse_interval(text, modifier)?,
            Type::Interval,
        ))
    }
}
