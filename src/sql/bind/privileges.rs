//! `pg_has_role` and `has_table_privilege`. A plan is for one role and one state of the catalog, so they are answered here.

use super::ast::Qualified;
use super::binder::{Binder, Context};
use super::routine::raise;
use super::typed::Typed;
use crate::catalog::postgres::{Oid, Role, Schema};
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Comparator, Expr};
use crate::sql::scalar::{Datum, Type};
use crate::value::Text;

/// Whose rights are asked about. A system user has no role, and may do everything.
type Holder<'a> = Option<&'a Role>;

fn constant_text<'v>(value: &'v Typed, what: &str) -> Result<&'v str> {
    match &value.expr {
        Expr::Constant(Datum::Text(text)) => Ok(text),
        _ => Err(unsupported(format_args!("Anything but a constant text as {what}"))),
    }
}

/// The members of a list such as `'member, usage'`, in upper case.
fn privileges_in(list: &Typed) -> Result<Vec<String>> {
    let names = constant_text(list, "a privilege")?.split(',');
    Ok(names.map(|name| name.trim().to_ascii_uppercase()).collect())
}

impl<'a> Binder<'a> {
    /// Without `user`, it asks about the current one.
    pub(super) fn has_role(&mut self, user: Option<&Typed>, role: &Typed, privileges: &Typed) -> Result<Typed> {
        let holder = self.holder(user, "pg_has_role")?;
        let privileges = privileges_in(privileges)?;
        if let Some(other) = privileges.iter().find(|name| *name != "MEMBER" && *name != "USAGE") {
            return Err(unsupported(format_args!("pg_has_role for the privilege {other}")));
        }
        let is_membership_enough = privileges.iter().any(|name| name == "MEMBER");
        let has = |oid: Oid| match holder {
            Some(holder) if holder.is_superuser => true,
            Some(holder) if is_membership_enough => holder.member_of.contains(&oid),
            Some(holder) => holder.inherits.contains(&oid),
            None => true,
        };
        if role.data_type != Type::Unknown && !role.data_type.is_string() {
            return Err(unsupported("pg_has_role with a role's OID"));
        }
        let name = self.implicitly(role.clone(), &Type::Name)?;
        if let Expr::Constant(Datum::Text(name)) = &name.expr
            && let Some((oid, _)) = self.schema.role_named(name)
        {
            return Ok(Typed::constant(has(oid), Type::Bool));
        }

        // The name comes with each row, so the plan lists the roles for each answer.
        self.grow(self.schema.roles.len())?;
        let mut branches = vec![(self.copy(&name)?.expr.null_test(), Expr::NULL)];
        for answer in [true, false] {
            let roles = self.schema.roles.iter().filter(|(oid, _)| has(**oid) == answer);
            let names = Datum::list(roles.map(|(_, role)| role.name.as_str().into()).collect());
            let is_listed = Expr::is_in(
                self.copy(&name)?.expr,
                Expr::Constant(names),
                Comparator::of(Type::Name),
            );
            branches.push((is_listed, Expr::Constant(answer.into())));
        }
        let message = Expr::Constant("the role given to pg_has_role does not exist".into());
        let failure = raise(error::UNDEFINED_OBJECT, message);
        Ok(Typed::bool(Expr::Case(branches, failure.into())))
    }

    pub(super) fn has_table_privilege(
        &mut self,
        user: Option<&Typed>,
        table: &Typed,
        privileges: &Typed,
    ) -> Result<Typed> {
        let holder = self.holder(user, "has_table_privilege")?;
        if let Some(other) = privileges_in(privileges)?.iter().find(|name| *name != "SELECT") {
            return Err(unsupported(format_args!(
                "has_table_privilege for the privilege {other}"
            )));
        }
        let written = constant_text(table, "the table of has_table_privilege")?;
        let parts: Vec<Text> = Schema::parse_names(written, '.');
        let name = match &parts[..] {
            [name] => Qualified::plain(name),
            [namespace, name] => Qualified {
                namespace: Some(namespace),
                name,
            },
            _ => return Err(unsupported(format_args!("The name '{written}'"))),
        };
        // The name is only a text, so even in a policy or a view it is looked for in the search path.
        let context = Context {
            is_printed: false,
            ..self.context.clone()
        };
        let (_, relation) = self.within(context, |binder| binder.find_relation(name))?;
        let has = holder.is_none_or(|holder| holder.has_privilege(&relation.readers));
        Ok(Typed::constant(has, Type::Bool))
    }

    fn holder(&self, user: Option<&Typed>, function: &str) -> Result<Holder<'a>> {
        if !self.schema.applies_permissions {
            return Err(unsupported(format_args!(
                "{function}, unless `follow.permissions` is \"postgres\","
            )));
        }
        let name = match user {
            Some(user) => constant_text(user, &format!("the user of {function}"))?,
            None => self.context.user_name.as_str(),
        };
        if self.context.user_name == name {
            return Ok(self.role(self.context.user));
        }
        match self.schema.role_named(name) {
            Some((_, role)) => Ok(Some(role)),
            None if name == "public" && function == "has_table_privilege" => Ok(Some(Role::NOBODY)),
            None => fail!(error::UNDEFINED_OBJECT, "role \"{name}\" does not exist"),
        }
    }
}
