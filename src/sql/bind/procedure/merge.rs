//! Brings the branches of a statement together again, so that what follows is bound once and not once for each.
//!
//! The statement becomes one value, its *state*: a record that says whether it has returned, and what, and else
//! has the variables that it may have changed.

use super::{Body, Rest};
use crate::error::Result;
use crate::sql::bind::binder::Binder;
use crate::sql::bind::routine::{Declared, Outcome};
use crate::sql::bind::typed::Typed;
use crate::sql::error;
use crate::sql::plan::{Expr, Function};
use crate::sql::plpgsql::Statement;
use crate::sql::scalar::Type;
use crate::value::Text;

const HAS_RETURNED: usize = 0;
const RESULT: usize = 1;
const FIRST_VARIABLE: usize = 2;

pub(super) struct Merge {
    /// The places of the variables that the state has.
    places: Vec<usize>,
    state: Declared,
}

impl Merge {
    fn state(&self, fields: Vec<Expr>) -> Outcome {
        Outcome::Value(Expr::call(Function::Record, fields, self.state.data_type.clone()))
    }
}

impl Body<'_> {
    /// The outcome of a RETURN.
    pub(super) fn returning(&self, value: Expr) -> Outcome {
        match self.merge {
            Some(merge) => {
                let mut fields = vec![Expr::TRUE, value];
                fields.resize(FIRST_VARIABLE + merge.places.len(), Expr::NULL);
                merge.state(fields)
            }
            None if self.declared.is_set => Outcome::Rows(Vec::new()),
            None => Outcome::Value(value),
        }
    }
}

/// A single statement is bound for each branch, since the optimizer makes more of that.
fn is_long(rest: &Rest) -> bool {
    let blocks = std::iter::successors(Some(rest), |rest| rest.outer);
    let statements = blocks.flat_map(|rest| rest.statements).flat_map(Statement::walk);
    let mut effective = statements.filter(|statement| !matches!(statement, Statement::Forget(_)));
    effective.nth(1).is_some()
}

impl Binder<'_> {
    /// `None` if its branches need not come together, or cannot.
    pub(super) fn merge_for(&mut self, statement: &Statement, rest: Rest, body: &Body) -> Result<Option<Merge>> {
        // An error would leave the statement for a handler, which goes on elsewhere.
        if body.is_small || !statement.has_several_ways() || rest.handlers.is_some() || !is_long(&rest) {
            return Ok(None);
        }
        let mut assigned: Vec<&str> = Vec::new();
        for inner in statement.walk() {
            match inner {
                Statement::ReturnNext(_) | Statement::ReturnQuery(_) => return Ok(None),
                Statement::Assign(name, _) => assigned.push(name),
                Statement::Query { into, .. } => assigned.extend(into.iter().map(Text::as_str)),
                _ => {}
            }
        }
        if body.reads_found() {
            assigned.push("found");
        }
        let variables = self.variables()?;
        let mut places: Vec<usize> = assigned.iter().filter_map(|name| variables.place_of(name)).collect();
        places.sort_unstable();
        places.dedup();
        let mut types = vec![Type::Bool, body.result_type.clone()];
        for variable in places.iter().map(|place| &variables.all[*place]) {
            // Each branch may give it another type.
            if variable.is_dynamic {
                return Ok(None);
            }
            types.push(variable.value.data_type.clone());
        }
        let field = |data_type| (Text::default(), Typed::new(Expr::NULL, data_type));
        let state = Declared {
            data_type: Typed::record("record", types.into_iter().map(field).collect()).data_type,
            is_set: false,
        };
        Ok(Some(Merge { places, state }))
    }

    pub(super) fn run_merged(
        &mut self,
        statement: &Statement,
        merge: &Merge,
        rest: Rest,
        body: &Body,
    ) -> Result<Outcome> {
        let within = Body {
            declared: &merge.state,
            merge: Some(merge),
            ..*body
        };
        let state = self.run_aside(|binder| binder.run_statement(statement, Rest::default(), &within))?;
        let Outcome::Value(state) = state else {
            return Err(error::unexpected_type());
        };
        let column = self.variable_column();
        let field = |place| Typed::column(column, merge.state.data_type.clone()).field(place).expr;
        for (at, place) in merge.places.iter().enumerate() {
            self.variables()?.all[*place].value.expr = field(FIRST_VARIABLE + at);
        }
        let later = self.run(rest, body)?;
        let outcome = body.returning(field(RESULT)).or_else(field(HAS_RETURNED), later);
        self.with_column(column, state, outcome, body)
    }

    /// For a branch that has not returned.
    pub(super) fn state_at_end(&mut self, merge: &Merge) -> Result<Outcome> {
        let mut fields = vec![Expr::FALSE, Expr::NULL];
        for place in &merge.places {
            let value = self.variables()?.all[*place].value.clone();
            fields.push(self.copy(&value)?.expr);
        }
        Ok(merge.state(fields))
    }
}
