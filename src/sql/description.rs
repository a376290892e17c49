//! What a query takes and gives, for a tool that writes types.

use super::bind::parameter_column;
use super::nullability::Facts;
use super::plan::{Column, Expr, Part, Step, Tree};
use super::scalar::{Field, Type};

pub struct Description {
    pub parameters: Vec<Parameter>,
    pub columns: Vec<ResultColumn>,
}

pub struct Parameter {
    pub data_type: Type,
    /// The query tests it for NULL, and so expects that.
    pub is_nullable: bool,
}

pub struct ResultColumn {
    pub field: Field,
    /// It may be NULL, though only nullable parameters are.
    pub is_nullable: bool,
    /// It counts rows.
    pub is_count: bool,
}

impl Description {
    /// `steps` are as the binder gives them. `outputs` has the column of each field.
    pub(super) fn of(steps: &[Step], parameters: Vec<Type>, fields: Vec<Field>, outputs: &[Column]) -> Self {
        let mut facts = Facts::default();
        let mut described = Vec::new();
        for (data_type, number) in parameters.into_iter().zip(1..) {
            let column = parameter_column(number);
            let is_nullable = is_tested_for_null(column, steps);
            if !is_nullable {
                facts.not_null.insert(column);
            }
            described.push(Parameter { data_type, is_nullable });
        }
        let facts = facts.after(steps);
        let column = |(field, output): (Field, &Column)| ResultColumn {
            field,
            is_nullable: !facts.not_null.contains(output),
            is_count: facts.counts.contains(output),
        };
        Self {
            parameters: described,
            columns: fields.into_iter().zip(outputs).map(column).collect(),
        }
    }
}

fn is_tested_for_null(parameter: Column, steps: &[Step]) -> bool {
    // It may stand within a cast.
    let is_it = |expr: &Expr| expr.free().into_iter().eq([parameter]);
    Tree::contains(steps, |part| match part {
        Part::Expr(Expr::IsNull(tested)) => is_it(tested),
        Part::Expr(Expr::Coalesce(values)) => values.iter().rev().skip(1).any(is_it),
        _ => false,
    })
}
