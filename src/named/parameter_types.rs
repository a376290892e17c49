//! The types of the parameters of a query in SurrealQL, each from the first use that tells it.

use std::collections::{BTreeMap, BTreeSet};

use super::row_types::{Typer, of_kind};
use super::types::Type;
use crate::query::syntax::{Assign, Command, Data, Expr, Nesting, Operator, Rows, Verb, Write};
use crate::value::Text;

#[derive(Default)]
pub struct ParameterTypes {
    types: BTreeMap<Text, Type>,
    /// Those that the query expects to be left out, as in `$limit ?? 50`.
    optional: BTreeSet<Text>,
}

impl ParameterTypes {
    pub fn of(&self, name: &str) -> Type {
        let own = self.types.get(name).map_or(Type::Unknown, as_parameter);
        match own {
            _ if !self.optional.contains(name) => own,
            // `or` would leave only `unknown`, which does not mark a field as optional.
            Type::Unknown => Type::Union(vec![Type::Unknown, Type::UNDEFINED]),
            _ => own.or(Type::UNDEFINED),
        }
    }

    /// `row` is the type of the row that `expr` is evaluated on.
    pub fn visit(&mut self, expr: &Expr, row: &Type, typer: &Typer) {
        // Within `[WHERE …]` and `.{…}` the row is another, and not known.
        let mut inner_row = Type::Unknown;
        match expr {
            Expr::Binary(operator, pair) => self.visit_operands(*operator, pair, row, typer),
            Expr::Not(operand) => self.allow_none(operand),
            Expr::Cast(cast) => self.expect(&cast.1, &of_kind(&cast.0)),
            Expr::Let(_, binding) if let Some(kind) = &binding.0 => self.expect(&binding.1, &of_kind(kind)),
            Expr::Custom(name, args) => {
                let function = typer.database.catalog.function(typer.database.place, name);
                for ((_, kind), arg) in function.iter().flat_map(|function| &function.params).zip(args) {
                    self.expect(arg, &of_kind(kind));
                }
            }
            Expr::Select(select) => {
                inner_row = typer.source(&select.from);
                for bound in select.limit.iter().chain(&select.start) {
                    self.expect(bound, &Type::NUMBER);
                }
            }
            Expr::Command(command) if let Command::Write(write) = &**command => {
                inner_row = typer.source(&write.targets);
                self.visit_write(write, &inner_row, typer);
            }
            _ => {}
        }
        expr.for_each_child(&mut |child, nesting| match nesting {
            Nesting::Inner => self.visit(child, &inner_row, typer),
            Nesting::Same | Nesting::Outer => self.visit(child, row, typer),
        });
    }

    fn visit_operands(&mut self, operator: Operator, [left, right]: &[Expr; 2], row: &Type, typer: &Typer) {
        let of = |operand| typer.expr(operand, row).required();
        match operator {
            Operator::IfNullish | Operator::IfFalsy => {
                self.allow_none(left);
                self.expect(left, &of(right));
            }
            _ if right.is_none_or_null() => self.allow_none(left),
            _ if operator.tests_equality() || operator.orders() => {
                self.expect(left, &of(right));
                self.expect(right, &of(left));
            }
            Operator::In | Operator::NotIn => self.expect_member(left, right, row, typer),
            Operator::Contains | Operator::ContainsNot => self.expect_member(right, left, row, typer),
            _ => {}
        }
    }

    fn expect_member(&mut self, member: &Expr, list: &Expr, row: &Type, typer: &Typer) {
        match typer.expr(list, row).required() {
            Type::List(element) | Type::Set(element) => self.expect(member, &element),
            Type::Named("string") => self.expect(member, &Type::STRING),
            _ => match typer.expr(member, row).required() {
                Type::Unknown => {}
                element => self.expect(list, &element.list()),
            },
        }
    }

    fn visit_write(&mut self, write: &Write, row: &Type, typer: &Typer) {
        let field = |path: &Vec<_>| typer.expr(&Expr::Path(path.clone()), row);
        match &write.data {
            Data::Set(assignments) => {
                for (path, assign, value) in assignments {
                    let own = field(path);
                    if *assign == Assign::Set {
                        self.expect(value, &own);
                    } else if own.required() == Type::NUMBER {
                        self.expect(value, &Type::NUMBER);
                    }
                }
            }
            Data::Content(object) | Data::Replace(object) | Data::Merge(object) => self.expect_fields(object, row),
            Data::Empty | Data::Unset(_) | Data::Patch(_) => {}
        }
        match &write.verb {
            Verb::Insert {
                rows: Rows::Objects(object),
                ..
            } => self.expect_fields(object, row),
            Verb::Insert {
                rows: Rows::Values(columns, rows),
                ..
            } => {
                for (column, value) in rows.iter().flat_map(|values| columns.iter().zip(values)) {
                    self.expect(value, &field(column));
                }
            }
            _ => {}
        }
    }

    fn expect_fields(&mut self, object: &Expr, row: &Type) {
        let (Expr::Object(entries), Type::Object { fields, .. }) = (object, row) else {
            return;
        };
        // An `id` may be given as a record id, or as its key alone.
        for (name, value) in entries.iter().filter(|(name, _)| name != "id") {
            if let Some((_, own)) = fields.iter().find(|(own, _)| own == name) {
                self.expect(value, own);
            }
        }
    }

    fn expect(&mut self, expr: &Expr, expected: &Type) {
        if let Expr::Param(name) = expr
            && *expected != Type::Unknown
            && *expected != Type::NEVER
        {
            self.types.entry(name.clone()).or_insert_with(|| expected.clone());
        }
    }

    fn allow_none(&mut self, expr: &Expr) {
        if let Expr::Param(name) = expr {
            self.optional.insert(name.clone());
        }
    }
}

/// The client takes more than it gives: any `Date`, and a list that it may not change.
fn as_parameter(own: &Type) -> Type {
    own.map(|member| match member {
        Type::Named("Datetime") => Type::Named("Date"),
        Type::List(element) => Type::ReadonlyList(as_parameter(element).into()),
        _ => member.clone(),
    })
}
