//! Tables and views, under their grants and policies.

use super::ast::Qualified;
use super::binder::{Binder, Context, Reader, permission_denied};
use super::from::FromItem;
use super::names::suggestion;
use super::relation::{Relation, key_of_bytes};
use super::scope::{Item, Named, Scope};
use super::typed::Typed;
use crate::catalog::postgres::{self, Oid, Policy};
use crate::error::{Error, Result};
use crate::sql::error::{self, fail, unsupported};
use crate::sql::parse::{parse_expression, parse_query};
use crate::sql::plan::{Cover, Expr, Mirror, Permissions, Scan, ScanColumn, Source, Step, Stored, digest_of};
use crate::sql::scalar::casts;
use crate::sql::scalar::{Collation, Type};

pub fn unfollowed_column(table: &postgres::Relation, name: &str) -> Error {
    let column = table.columns.iter().find(|own| own.name == name);
    let fix = match column.and_then(|own| own.uncomputed.as_ref()) {
        Some(reason) => format!("It is generated, PostgreSQL does not send it, and it is not computed here: {reason}"),
        None => "Grant it to lqrouter's role, and add it to `follow.columns` and the publication if those list columns"
            .into(),
    };
    let message = format_args!(
        "The column \"{name}\" of {}.{} is not followed. {fix}",
        table.namespace, table.name
    );
    error::error(error::FEATURE_NOT_SUPPORTED, message)
}

/// An error in SQL that the user did not write has no position in theirs.
pub fn inside(error: &Error, what: impl std::fmt::Display) -> Error {
    error::at_position(error, None).context(what)
}

impl<'a> Binder<'a> {
    pub(super) fn find_relation(&self, name: Qualified) -> Result<(Oid, &'a postgres::Relation)> {
        let namespaces = self.namespaces_for(name)?;
        for namespace in &namespaces {
            let mut relations = self.schema.relations.iter();
            if let Some((oid, found)) = relations.find(|(_, own)| own.namespace == *namespace && own.name == name.name)
            {
                return Ok((*oid, found));
            }
        }
        if name.name.starts_with("pg_") || name.namespace == Some("information_schema") {
            return Err(unsupported(format_args!(
                "Reading PostgreSQL's catalog, such as {name},"
            )));
        }
        let readable =
            self.schema.relations.values().filter(|own| {
                namespaces.contains(&own.namespace) && self.is_granted(self.context.reader, &own.readers)
            });
        let hint = suggestion(name.name, readable.map(|own| own.name.as_str()));
        fail!(
            error::UNDEFINED_TABLE,
            "relation \"{name}\" does not exist{hint}. SQL reads the tables that are followed; lqrouter's own are read with SurrealQL"
        )
    }

    pub(super) fn table_or_view(&mut self, name: Qualified) -> Result<FromItem> {
        let (oid, relation) = self.find_relation(name)?;
        self.relation(oid, relation)
    }

    fn relation(&mut self, oid: Oid, relation: &'a postgres::Relation) -> Result<FromItem> {
        let reader = self.context.reader;
        let has_all = self.context.is_never_run || self.is_granted(reader, &relation.readers);
        let is_granted: Vec<bool> = (relation.columns.iter())
            .map(|column| has_all || self.is_granted(reader, &column.readers))
            .collect();
        let denial = permission_denied(if relation.view.is_some() { "view" } else { "table" }, &relation.name);
        if !has_all && !is_granted.contains(&true) {
            return Err(denial);
        }
        let mut bound = match &relation.view {
            Some(view) => self.view(relation, view)?,
            None => self.table(oid, relation)?,
        };
        let item = &mut bound.items[0];
        for (named, is_granted) in item.columns.iter_mut().zip(is_granted) {
            if !is_granted {
                named.denial = Some(denial.clone());
            }
        }
        item.namespace = Some(relation.namespace.clone());
        item.row_type = Some(relation.name.clone());
        Ok(bound)
    }

    /// The rows of a table that the reader may see.
    pub fn rows_of_table(&mut self, oid: Oid) -> Result<Relation> {
        let relation = self.schema.relations.get(&oid).ok_or_else(error::unexpected_type)?;
        Ok(self.relation(oid, relation)?.relation)
    }

    fn view(&mut self, relation: &postgres::Relation, view: &postgres::View) -> Result<FromItem> {
        let context = Context {
            reader: match view.is_security_invoker {
                true => self.context.user,
                false => self.as_owner(relation.owner),
            },
            ..self.printed_context()
        };
        let bound = self.within(context, |binder| {
            let mut rows = binder.statement(&parse_query(&view.query, binder.budget.limits)?)?;
            if rows.outputs.len() != relation.columns.len() {
                return Err(error::unexpected_type());
            }
            for (output, column) in rows.outputs.iter_mut().zip(&relation.columns) {
                let data_type = binder.schema_type(column.data_type);
                output.value = binder.convert(output.value.take(), &data_type, casts::Context::Explicit)?;
                output.name = column.name.clone();
            }
            binder.item_of(rows, Some(relation.name.clone()))
        });
        bound.map_err(|error| {
            inside(
                &error,
                format_args!("In the view {}.{}", relation.namespace, relation.name),
            )
        })
    }

    fn table(&mut self, oid: Oid, relation: &postgres::Relation) -> Result<FromItem> {
        self.tables_read.insert(oid);
        let (mut scan, mut item) = self.scan(oid, relation)?;
        if let Reader::Role(role) = self.context.reader
            && self
                .role(Reader::Role(role))
                .is_some_and(|role| role.is_under_policies(relation))
        {
            if self.context.refuses_policies {
                let name = &relation.name;
                fail!(
                    error::INSUFFICIENT_PRIVILEGE,
                    "query would be affected by row-level security policy for table \"{name}\""
                );
            }
            // A policy may read `current_user`, or call a function that goes by the search path.
            let Context {
                user,
                user_name,
                search_path,
                ..
            } = &self.context;
            scan.permissions = Permissions::Policies(digest_of(&(role, user, user_name, search_path)));
            let policy = self.policies(oid, relation, &item)?;
            scan.condition = self.with_guards(policy, &scan)?;
        }
        // These denials only say that a column is not followed. The optimizer raises that if the query needs it.
        // Those of grants are added afterwards.
        if !self.context.is_in_policy {
            item.columns.iter_mut().for_each(|named| named.denial = None);
        }
        let row_key = scan.columns.iter().find(|own| own.source == Source::RowKey);
        let key = scan.columns.iter().filter(|own| own.key_place.is_some());
        let is_hideable = scan.permissions == Permissions::Rules && key.clone().any(|own| own.stored.is_none());
        let relation = Relation {
            identity: row_key.map(|own| key_of_bytes(own.column)).into_iter().collect(),
            unique: (!is_hideable && scan.table.key_length > 0).then(|| key.map(|own| own.column).collect()),
            steps: vec![Step::Scan(scan.into())],
            ..Relation::default()
        };
        let items = vec![item];
        Ok(FromItem { relation, items })
    }

    /// A scan of all rows and columns. Naming a column that is not followed is an error.
    pub(super) fn scan(&mut self, oid: Oid, relation: &postgres::Relation) -> Result<(Scan, Item)> {
        let name = format!("{}.{}", relation.namespace, relation.name);
        let followed = relation
            .mirror
            .as_ref()
            .and_then(|mirror| Some((mirror, (self.mirrors)(&mirror.table)?)));
        let Some((mirror, table)) = followed else {
            fail!(
                error::FEATURE_NOT_SUPPORTED,
                "The table {name} is not followed. Add it to `follow.tables` and to the publication. PostgreSQL cannot publish a materialized view or a foreign table, so query the tables behind one"
            );
        };
        if mirror.is_filtered && self.context.is_in_policy {
            fail!(
                error::FEATURE_NOT_SUPPORTED,
                "The publication has a row filter for {name}, so a policy would not find all of its rows here"
            );
        }
        let is_under_rules = self.context.reader == Reader::Rules;
        let mut columns = Vec::new();
        let mut item = Item::of(Some(relation.name.clone()), Vec::new());
        for (place, own) in relation.columns.iter().enumerate() {
            let value = Typed::column(self.new_column(), self.schema_type(own.data_type));
            let value = value.collated(self.schema_collation(own.collation));
            let key_place = mirror.key.iter().position(|part| *part == place);
            let may_differ = |field: &str| is_under_rules && (table.is_restricted(field) || table.is_computed(field));
            let plain_field = own.field.as_ref().filter(|field| !may_differ(field));
            columns.push(ScanColumn {
                column: value.expr.as_column().ok_or_else(error::unexpected_type)?,
                name: own.name.clone(),
                source: match &own.field {
                    Some(field) => Source::Field(field.clone(), own.missing.clone()),
                    None => Source::Unfollowed,
                },
                data_type: value.data_type.clone(),
                collation: value.derivation.collation(self.default_collation)?,
                is_not_null: own.is_not_null && plain_field.is_some(),
                key_place,
                stored: plain_field.and_then(|field| Stored::of(&table, field, &value.data_type, key_place)),
            });
            item.columns.push(Named {
                name: own.name.clone(),
                value,
                denial: own.field.is_none().then(|| unfollowed_column(relation, &own.name)),
            });
        }
        item.primary_key = relation
            .primary_key
            .iter()
            .map(|place| columns[*place].column)
            .collect();
        item.namespace = Some(relation.namespace.clone());
        item.row_type = Some(relation.name.clone());
        columns.push(ScanColumn {
            column: self.new_column(),
            name: "row key".into(),
            source: Source::RowKey,
            data_type: Type::Bytea,
            collation: Collation::C,
            is_not_null: true,
            key_place: None,
            stored: None,
        });
        let scan = Scan {
            table: Mirror {
                table,
                key_length: mirror.key.len(),
            },
            relation: oid,
            columns,
            condition: Expr::TRUE,
            permissions: if is_under_rules {
                Permissions::Rules
            } else {
                Permissions::None
            },
            hints: Vec::new(),
            is_unique: false,
            cover: Cover::EVERYTHING,
            fields: Default::default(),
        };
        Ok((scan, item))
    }

    /// One of the permissive policies must hold, and all of the restrictive ones.
    fn policies(&mut self, oid: Oid, relation: &postgres::Relation, row: &Item) -> Result<Expr> {
        let role = self.role(self.context.reader).ok_or_else(error::unexpected_type)?;
        let applying = relation.policies.iter().filter(|policy| role.is_among(&policy.roles));
        let (permissive, restrictive): (Vec<&Policy>, Vec<&Policy>) = applying.partition(|policy| policy.is_permissive);
        if permissive.is_empty() {
            return Ok(Expr::FALSE);
        }
        let mut bind_all = |policies: Vec<&Policy>| -> Result<Vec<Expr>> {
            policies
                .into_iter()
                .map(|policy| self.policy(oid, relation, policy, row))
                .collect()
        };
        let mut terms = vec![Expr::any(bind_all(permissive)?)];
        terms.extend(bind_all(restrictive)?);
        Ok(Expr::all(terms))
    }

    fn policy(&mut self, oid: Oid, relation: &postgres::Relation, policy: &Policy, row: &Item) -> Result<Expr> {
        let mut context = self.printed_context();
        context.is_in_policy = true;
        context.open_policies.push(oid);
        let bound = self.within(context, |binder| {
            let condition = parse_expression(&policy.condition, binder.budget.limits)?;
            let scope = Scope::EMPTY.inner(std::slice::from_ref(row), "a policy");
            binder.condition(&condition, &scope, "POLICY")
        });
        let Policy { name, .. } = policy;
        bound.map_err(|error| {
            inside(
                &error,
                format_args!("In the policy \"{name}\" on {}.{}", relation.namespace, relation.name),
            )
        })
    }

    /// For the start of a subquery. A table's policies may be met again within themselves, but only if those that
    /// apply then have no subquery.
    pub(super) fn refuse_policy_recursion(&self) -> Result<()> {
        if let [outer @ .., innermost] = &self.context.open_policies[..]
            && outer.contains(innermost)
        {
            let relation = self
                .schema
                .relations
                .get(innermost)
                .ok_or_else(error::unexpected_type)?;
            fail!(
                error::INVALID_OBJECT_DEFINITION,
                "infinite recursion detected in policy for relation \"{}\"",
                relation.name
            );
        }
        Ok(())
    }

    /// A scan of a table under just one of its policies.
    pub fn under_policy(&mut self, oid: Oid, policy: &Policy) -> Result<Scan> {
        let relation = self.schema.relations.get(&oid).ok_or_else(error::unexpected_type)?;
        let (mut scan, item) = self.scan(oid, relation)?;
        scan.condition = self.policy(oid, relation, policy, &item)?;
        Ok(scan)
    }

    /// The expression of a generated column, and the scan whose columns it reads.
    pub fn generated(&mut self, oid: Oid, place: usize) -> Result<(Scan, Expr, Type)> {
        let relation = self.schema.relations.get(&oid).ok_or_else(error::unexpected_type)?;
        let column = relation.columns.get(place).ok_or_else(error::unexpected_type)?;
        let text = column.generated.as_deref().ok_or_else(error::unexpected_type)?;
        let (scan, item) = self.scan(oid, relation)?;
        let target = (
            self.schema_type(column.data_type),
            (column.modifier >= 0).then_some(column.modifier),
        );
        let value = self.within(self.printed_context(), |binder| {
            let node = parse_expression(text, binder.budget.limits)?;
            let value = binder.expr(&node, &Scope::EMPTY.inner(&[item], "a generated column"))?;
            binder.convert_to_fit(value, &target, casts::Context::Assignment)
        })?;
        Ok((scan, value.expr, value.data_type))
    }
}
