//! Binds an expression.

use pg_query::NodeEnum;
use pg_query::protobuf::{
    AConst, AIndices, BoolExpr, BoolExprType, BoolTestType, BooleanTest, CaseExpr, ColumnRef, MinMaxOp, Node, NullTest,
    NullTestType, TypeCast, a_const,
};

use super::ast::{self, Qualified};
use super::binder::Binder;
use super::names::suggestion;
use super::operator::Operand;
use super::scope::Scope;
use super::typed::{Derivation, Typed};
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Expr, Function};
use crate::sql::scalar::casts::Context;
use crate::sql::scalar::{Datum, Type};

fn location(node: &NodeEnum) -> i32 {
    match node {
        NodeEnum::ColumnRef(node) => node.location,
        NodeEnum::AExpr(node) => node.location,
        NodeEnum::FuncCall(node) => node.location,
        NodeEnum::TypeCast(node) => node.location,
        NodeEnum::AConst(node) => node.location,
        NodeEnum::ParamRef(node) => node.location,
        NodeEnum::BoolExpr(node) => node.location,
        NodeEnum::CaseExpr(node) => node.location,
        NodeEnum::CoalesceExpr(node) => node.location,
        NodeEnum::SubLink(node) => node.location,
        NodeEnum::AArrayExpr(node) => node.location,
        NodeEnum::CollateClause(node) => node.location,
        _ => -1,
    }
}

/// A record of records of records can double with each few bytes of a query.
fn with_bounded_type(value: Typed) -> Result<Typed> {
    const MAX_FIELDS: usize = 4096;
    if !value.data_type.fits(&mut { MAX_FIELDS }) {
        fail!(
            error::PROGRAM_LIMIT_EXCEEDED,
            "A row value may have {MAX_FIELDS} fields, with those of the rows in it"
        );
    }
    Ok(value)
}

impl Binder<'_> {
    pub(super) fn expr(&mut self, node: &Node, scope: &Scope) -> Result<Typed> {
        let bound = self
            .nested(|binder| binder.any_expr(node, scope))
            .and_then(with_bounded_type);
        self.at(node.node.as_ref().map_or(-1, location), bound)
    }

    pub(super) fn exprs(&mut self, nodes: &[Node], scope: &Scope) -> Result<Vec<Typed>> {
        nodes.iter().map(|node| self.expr(node, scope)).collect()
    }

    pub(super) fn condition(&mut self, node: &Node, scope: &Scope, construct: &str) -> Result<Expr> {
        let value = self.expr(node, scope)?;
        let condition = self.require(value, &Type::Bool, construct);
        self.at(node.node.as_ref().map_or(-1, location), condition)
    }

    fn any_expr(&mut self, node: &Node, scope: &Scope) -> Result<Typed> {
        match &node.node {
            Some(NodeEnum::AConst(constant)) => self.constant(constant),
            Some(NodeEnum::ColumnRef(reference)) => self.column_reference(reference, scope),
            Some(NodeEnum::ParamRef(reference)) => self.numbered(reference.number),
            Some(NodeEnum::AExpr(operation)) => self.operation(operation, scope),
            Some(NodeEnum::BoolExpr(logic)) => self.logic(logic, scope).map(Typed::bool),
            Some(NodeEnum::NullTest(test)) => self.null_test(test, scope).map(Typed::bool),
            Some(NodeEnum::BooleanTest(test)) => self.boolean_test(test, scope).map(Typed::bool),
            Some(NodeEnum::TypeCast(cast)) => self.cast(cast, scope),
            Some(NodeEnum::FuncCall(call)) => self.call_in_expr(call, scope),
            Some(NodeEnum::GroupingFunc(call)) => self.grouping_call(call, scope),
            Some(NodeEnum::SubLink(link)) => self.subquery(link, scope),
            Some(NodeEnum::CaseExpr(case)) => self.case(case, scope),
            Some(NodeEnum::SqlvalueFunction(function)) => self.keyword_function(function),
            Some(NodeEnum::AArrayExpr(array)) => self.array(&array.elements, None, scope),
            Some(NodeEnum::RowExpr(row)) => {
                let fields = self.row_fields(&row.args, scope)?;
                self.anonymous_record(fields)
            }
            Some(NodeEnum::CoalesceExpr(coalesce)) => {
                let choices = self.exprs(&coalesce.args, scope)?;
                let (choices, result) = self.unify(choices, "COALESCE")?;
                Ok(result.with(Expr::Coalesce(choices.into_iter().map(|choice| choice.expr).collect())))
            }
            Some(NodeEnum::MinMaxExpr(extreme)) => {
                let (function, name) = match extreme.op() {
                    MinMaxOp::IsGreatest => (Function::Greatest, "GREATEST"),
                    _ => (Function::Least, "LEAST"),
                };
                let choices = self.exprs(&extreme.args, scope)?;
                let (choices, result) = self.unify(choices, name)?;
                self.comparator(&result)?;
                self.apply(function, choices, result.data_type)
            }
            Some(NodeEnum::CollateClause(collate)) => {
                let value = self.expr(ast::required(&collate.arg)?, scope)?;
                let data_type = &value.data_type;
                if !data_type.has_collation() && *data_type != Type::Unknown {
                    fail!(
                        error::DATATYPE_MISMATCH,
                        "collations are not supported by type {data_type}"
                    );
                }
                let derivation = match Qualified::of(&collate.collname)? {
                    name if name.name == "default" => Derivation::ExplicitDefault,
                    name => Derivation::Explicit(self.collation_named(name)?),
                };
                Ok(value.collated(derivation))
            }
            Some(NodeEnum::AIndirection(access)) => {
                let value = self.expr(ast::required(&access.arg)?, scope)?;
                self.access(value, &access.indirection, scope)
            }
            _ => Err(ast::unsupported_syntax(node)),
        }
    }

    fn constant(&self, constant: &AConst) -> Result<Typed> {
        Ok(match &constant.val {
            None => Typed::constant(Datum::Null, Type::Unknown),
            Some(a_const::Val::Ival(integer)) => Typed::constant(i64::from(integer.ival), Type::Int4),
            Some(a_const::Val::Boolval(flag)) => Typed::constant(flag.boolval, Type::Bool),
            Some(a_const::Val::Sval(text)) => Typed::constant(text.sval.as_str(), Type::Unknown),
            Some(a_const::Val::Fval(number)) => match number.fval.replace('_', "").parse::<i64>() {
                Ok(integer) if i32::try_from(integer).is_ok() => Typed::constant(integer, Type::Int4),
                Ok(integer) => Typed::constant(integer, Type::Int8),
                Err(_) => {
                    let number = Type::Numeric.parse(&number.fval.replace('_', ""), self.budget)?;
                    Typed::constant(number, Type::Numeric)
                }
            },
            Some(a_const::Val::Bsval(_)) => return Err(unsupported("A bit string")),
        })
    }

    fn column_reference(&mut self, reference: &ColumnRef, scope: &Scope) -> Result<Typed> {
        let names = ast::names(&reference.fields);
        if reference.fields.last().is_some_and(ast::is_star) && !names.is_empty() {
            return self.whole_row(&names, scope);
        }
        self.named_value(&names, scope)
    }

    /// `$1`: a parameter of the query or, in a function, of that.
    fn numbered(&mut self, number: i32) -> Result<Typed> {
        if !self.context.is_private {
            return self.parameter(number);
        }
        let place = usize::try_from(number - 1).unwrap_or(usize::MAX);
        match self.context.variables.clone() {
            Some(variables) if place < variables.parameters => self.copy(&variables.all[place].value),
            _ => fail!(error::UNDEFINED_PARAMETER, "there is no parameter ${number}"),
        }
    }

    fn logic(&mut self, logic: &BoolExpr, scope: &Scope) -> Result<Expr> {
        let mut terms = |name: &str| -> Result<Vec<Expr>> {
            logic.args.iter().map(|arg| self.condition(arg, scope, name)).collect()
        };
        Ok(match logic.boolop() {
            BoolExprType::AndExpr => Expr::all(terms("AND")?),
            BoolExprType::OrExpr => Expr::any(terms("OR")?),
            _ => Expr::all(terms("NOT")?).negated(),
        })
    }

    /// A record is NULL if all of its fields are, and is NOT NULL if none is.
    fn null_test(&mut self, test: &NullTest, scope: &Scope) -> Result<Expr> {
        let value = self.expr(ast::required(&test.arg)?, scope)?;
        let parts = match value.fields().map(<[_]>::len) {
            Some(length) => (0..length).map(|place| Ok(self.copy(&value)?.field(place))).collect(),
            None => Ok(vec![value]),
        };
        let tested = |part: Typed| match test.nulltesttype() {
            NullTestType::IsNull => part.expr.null_test(),
            _ => part.expr.null_test().negated(),
        };
        parts.map(|parts: Vec<Typed>| Expr::all(parts.into_iter().map(tested).collect()))
    }

    fn boolean_test(&mut self, test: &BooleanTest, scope: &Scope) -> Result<Expr> {
        let value = self.condition(ast::required(&test.arg)?, scope, "IS")?;
        Ok(match test.booltesttype() {
            BoolTestType::IsTrue => value.truth_test(),
            BoolTestType::IsNotTrue => value.truth_test().negated(),
            BoolTestType::IsFalse => value.negated().truth_test(),
            BoolTestType::IsNotFalse => value.negated().truth_test().negated(),
            BoolTestType::IsUnknown => value.null_test(),
            _ => value.null_test().negated(),
        })
    }

    fn cast(&mut self, cast: &TypeCast, scope: &Scope) -> Result<Typed> {
        let written = cast.type_name.as_ref().ok_or_else(|| unsupported("This cast"))?;
        let target = self.at(written.location, self.written_type(written))?;
        let arg = ast::required(&cast.arg)?;
        let value = match (&arg.node, &target.0) {
            (Some(NodeEnum::AArrayExpr(array)), Type::Array(element)) => {
                self.array(&array.elements, Some(element), scope)?
            }
            _ => self.expr(arg, scope)?,
        };
        // In `INTERVAL '3' DAY`, the field says what the number counts.
        if let (Expr::Constant(Datum::Text(text)), (Type::Interval, Some(modifier))) = (&value.expr, &target)
            && value.data_type == Type::Unknown
        {
            return self.interval_with_fields(text, *modifier);
        }
        let value = self.convert_to_fit(value, &target, Context::Explicit)?;
        match self.find_domain(Qualified::of(&written.names)?)? {
            Some(domain) if written.array_bounds.is_empty() => self.check_domain(value, domain),
            Some(domain) => self.check_elements(value, domain),
            None => Ok(value),
        }
    }

    fn case(&mut self, case: &CaseExpr, scope: &Scope) -> Result<Typed> {
        let subject = case.arg.as_deref().map(|arg| self.expr(arg, scope)).transpose()?;
        let subject = subject.map(|subject| self.known(subject)).transpose()?;
        let mut conditions = Vec::new();
        // PostgreSQL looks at ELSE first, when it chooses the type.
        let mut results = vec![match &case.defresult {
            Some(otherwise) => self.expr(otherwise, scope)?,
            None => Typed::constant(Datum::Null, Type::Unknown),
        }];
        for branch in &case.args {
            let Some(NodeEnum::CaseWhen(branch)) = &branch.node else {
                return Err(unsupported("This CASE"));
            };
            let when = ast::required(&branch.expr)?;
            conditions.push(match &subject {
                Some(subject) => {
                    let subject = Operand::Value(self.copy(subject)?);
                    let value = self.operand(when, scope)?;
                    self.test(Qualified::plain("="), subject, value)?
                }
                None => self.condition(when, scope, "CASE/WHEN")?,
            });
            results.push(self.expr(ast::required(&branch.result)?, scope)?);
        }
        let (mut results, result) = self.unify(results, "CASE")?;
        let otherwise = results.remove(0).expr;
        let branches = conditions.into_iter().zip(results.into_iter().map(|own| own.expr));
        Ok(result.with(Expr::Case(branches.collect(), otherwise.into())))
    }

    /// `ARRAY[…]`. A cast around it says what its elements are.
    fn array(&mut self, elements: &[Node], cast_to: Option<&Type>, scope: &Scope) -> Result<Typed> {
        let mut values = Vec::new();
        for element in elements {
            values.push(match &element.node {
                Some(NodeEnum::AArrayExpr(inner)) => {
                    self.nested(|binder| binder.array(&inner.elements, cast_to, scope))?
                }
                _ => self.expr(element, scope)?,
            });
        }
        let Some(element_type) = cast_to else {
            if values.is_empty() {
                fail!(
                    error::INDETERMINATE_DATATYPE,
                    "cannot determine type of empty array. Add a cast"
                );
            }
            let (values, common) = self.unify(values, "ARRAY")?;
            return self.array_of(values, &common.data_type);
        };
        let has_arrays = values.iter().any(|value| value.data_type.element().is_some());
        let wanted = if has_arrays {
            element_type.array()
        } else {
            element_type.clone()
        };
        let values = values
            .into_iter()
            .map(|value| self.convert(value, &wanted, Context::Explicit));
        let values = values.collect::<Result<_>>()?;
        self.array_of(values, &wanted)
    }

    pub(super) fn array_of(&self, elements: Vec<Typed>, element_type: &Type) -> Result<Typed> {
        let function = match element_type {
            Type::Array(_) => Function::Stack,
            _ => Function::Array,
        };
        self.apply(function, elements, element_type.array())
    }

    /// The fields of `ROW(…)`, where `t.*` stands for all of that table's.
    pub(super) fn row_fields(&mut self, nodes: &[Node], scope: &Scope) -> Result<Vec<Typed>> {
        let mut fields = Vec::new();
        for node in nodes {
            match self.expand_star(node, scope)? {
                Some(outputs) => fields.extend(outputs.into_iter().map(|output| output.value)),
                None => fields.push(self.expr(node, scope)?),
            }
        }
        Ok(fields)
    }

    pub(super) fn anonymous_record(&mut self, fields: Vec<Typed>) -> Result<Typed> {
        let mut named = Vec::new();
        for (place, field) in fields.into_iter().enumerate() {
            named.push((format!("f{}", place + 1).into(), self.known(field)?));
        }
        Ok(Typed::record("record", named))
    }

    /// Applies field names and subscripts.
    pub(super) fn access(&mut self, mut value: Typed, mut path: &[Node], scope: &Scope) -> Result<Typed> {
        while let Some(first) = path.first() {
            if let Some(name) = ast::name(first) {
                value = field_named(value, name)?;
                path = &path[1..];
                continue;
            }
            let subscripts: Vec<&AIndices> = path.iter().map_while(subscript).collect();
            if subscripts.is_empty() {
                fail!(error::SYNTAX_ERROR, "* cannot be used here");
            }
            path = &path[subscripts.len()..];
            value = self.subscripted(value, &subscripts, scope)?;
        }
        Ok(value)
    }

    fn subscripted(&mut self, mut value: Typed, subscripts: &[&AIndices], scope: &Scope) -> Result<Typed> {
        let is_slice = subscripts.iter().any(|subscript| subscript.is_slice);
        if value.data_type == Type::Jsonb && !is_slice {
            let mut path = Vec::new();
            for subscript in subscripts {
                let key = self.expr(ast::required(&subscript.uidx)?, scope)?;
                path.push(self.convert(key, &Type::Text, Context::Explicit)?);
            }
            let path = self.array_of(path, &Type::Text)?;
            return self.binary("#>", value, path);
        }
        let Some(element_type) = value.data_type.element().cloned() else {
            fail!(error::DATATYPE_MISMATCH, "cannot subscript type {}", value.data_type);
        };
        let array_type = value.data_type.clone();
        let mut args = vec![value.take()];
        let mut are_written = Vec::new();
        for subscript in subscripts {
            // Beside a slice, `[3]` means `[1:3]`.
            if is_slice && !subscript.is_slice {
                args.push(Typed::constant(1_i64, Type::Int4));
            }
            are_written.extend([
                subscript.lidx.is_some() || !subscript.is_slice,
                subscript.uidx.is_some(),
            ]);
            for index in subscript.lidx.iter().chain(&subscript.uidx) {
                let index = self.expr(index, scope)?;
                args.push(Typed::new(self.require(index, &Type::Int4, "a subscript")?, Type::Int4));
            }
        }
        if is_slice {
            self.apply(Function::Slice(are_written), args, array_type)
        } else {
            self.apply(Function::Subscript, args, element_type)
        }
    }
}

fn subscript(node: &Node) -> Option<&AIndices> {
    match &node.node {
        Some(NodeEnum::AIndices(subscript)) => Some(subscript),
        _ => None,
    }
}

fn field_named(record: Typed, name: &str) -> Result<Typed> {
    let Some(fields) = record.fields() else {
        let data_type = &record.data_type;
        fail!(
            error::WRONG_OBJECT_TYPE,
            "column notation .{name} applied to type {data_type}, which is not a composite type"
        );
    };
    let Some(place) = fields.iter().position(|field| field.name == name) else {
        let hint = suggestion(name, fields.iter().map(|field| field.name.as_str()));
        fail!(
            error::UNDEFINED_COLUMN,
            "column \"{name}\" not found in data type {}{hint}",
            record.data_type
        );
    };
    Ok(record.field(place))
}
