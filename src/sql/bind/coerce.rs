//! Converts values to the types that their uses need, by the rules of the manual's chapter "Type Conversion".

use super::binder::Binder;
use super::typed::{Derivation, Typed};
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Call, Comparator, Expr, Function, SETTINGS};
use crate::sql::scalar::casts::{self, Context};
use crate::sql::scalar::{Collation, Datum, Interval, Type};

/// PostgreSQL's letter for a group of types that convert among themselves.
pub fn category(data_type: &Type) -> char {
    match data_type {
        Type::Unknown => 'X',
        Type::Bool => 'B',
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid => 'N',
        Type::Numeric | Type::Float4 | Type::Float8 | Type::Money => 'N',
        Type::Text | Type::Varchar | Type::Char | Type::Name | Type::Citext => 'S',
        Type::Date | Type::Time | Type::TimeTz | Type::Timestamp | Type::TimestampTz => 'D',
        Type::Interval => 'T',
        Type::Inet | Type::Cidr => 'I',
        Type::Enum(_) => 'E',
        Type::Range(_) | Type::Multirange(_) => 'R',
        Type::Array(_) => 'A',
        Type::Record(_) => 'C',
        Type::Bytea | Type::Uuid | Type::Json | Type::Jsonb | Type::JsonPath | Type::Other(_) => 'U',
    }
}

/// Whether it is the one that its category falls back on.
pub fn is_preferred(data_type: &Type) -> bool {
    matches!(
        data_type,
        Type::Bool | Type::Float8 | Type::Oid | Type::Text | Type::TimestampTz | Type::Interval | Type::Inet
    )
}

pub fn can_convert(from: &Type, to: &Type, context: Context) -> bool {
    match (from, to) {
        _ if from == to || *from == Type::Unknown => true,
        (Type::Record(from), Type::Record(to)) => {
            let mut pairs = from.fields.iter().zip(&to.fields);
            from.fields.len() == to.fields.len()
                && pairs.all(|(from, to)| can_convert(&from.data_type, &to.data_type, context.max(Context::Assignment)))
        }
        _ => casts::find(from, to).is_some_and(|cast| cast.context <= context),
    }
}

/// The type that all of these can be converted to, as in a UNION or a CASE.
pub fn common_type<'a>(types: impl Iterator<Item = &'a Type> + Clone) -> Option<Type> {
    let mut known = types.clone().filter(|data_type| **data_type != Type::Unknown);
    let mut chosen = known.next().unwrap_or(&Type::Text);
    for other in known {
        if category(chosen) != category(other) {
            return None;
        }
        let is_wider = can_convert(chosen, other, Context::Implicit) && !can_convert(other, chosen, Context::Implicit);
        if is_wider && !is_preferred(chosen) {
            chosen = other;
        }
    }
    let mut types = types;
    types
        .all(|data_type| can_convert(data_type, chosen, Context::Implicit))
        .then(|| chosen.clone())
}

impl Binder<'_> {
    pub(super) fn call_of(&self, function: Function, args: Vec<Typed>, result: Type) -> Result<(Call, Derivation)> {
        let derivation = Derivation::of_all(&args)?;
        let is_setting = matches!(function, Function::Setting { .. });
        let call = Call {
            hides_errors: self.context.is_private && function.can_fail() && !is_setting,
            function,
            types: args.iter().map(|arg| arg.data_type.clone()).collect(),
            args: args.into_iter().map(|arg| arg.expr).collect(),
            result,
            collation: derivation
                .collation(self.default_collation)
                .unwrap_or(self.default_collation),
        };
        Ok((call, derivation))
    }

    pub(super) fn apply(&self, function: Function, args: Vec<Typed>, result: Type) -> Result<Typed> {
        let (call, derivation) = self.call_of(function, args, result.clone())?;
        Ok(Typed::new(Expr::Call(call.into()), result).collated(derivation))
    }

    pub(super) fn convert(&mut self, value: Typed, to: &Type, context: Context) -> Result<Typed> {
        let from = &value.data_type;
        if from == to {
            return Ok(value);
        }
        if *from == Type::Unknown {
            let derivation = value.derivation;
            return Ok(self.give_type(value.expr, to)?.collated(derivation));
        }
        if !can_convert(from, to, context) {
            fail!(error::CANNOT_COERCE, "cannot cast type {from} to {to}");
        }
        if let (Type::Record(_), Type::Record(record)) = (from, to) {
            let mut fields = Vec::new();
            for (place, field) in record.fields.iter().enumerate() {
                let own = self.copy(&value)?.field(place);
                let converted = self.convert(own, &field.data_type, Context::Explicit)?;
                fields.push((field.name.clone(), converted));
            }
            let converted = Typed::record(&record.name, fields).expr;
            let unless_null = Expr::Case(vec![(value.expr.null_test(), Expr::NULL)], converted.into());
            return Ok(Typed::new(unless_null, to.clone()));
        }
        match casts::find(from, to) {
            Some(cast) if !cast.is_relabel => {
                let can_fail = cast.can_fail;
                self.apply(Function::Cast { can_fail }, vec![value], to.clone())
            }
            _ => Ok(Typed::new(value.expr, to.clone()).collated(value.derivation)),
        }
    }

    pub(super) fn implicitly(&mut self, value: Typed, to: &Type) -> Result<Typed> {
        self.convert(value, to, Context::Implicit)
    }

    /// The same, and then applies a modifier such as the length of a `varchar`.
    pub(super) fn convert_to_fit(
        &mut self,
        value: Typed,
        (to, modifier): &(Type, Option<i32>),
        context: Context,
    ) -> Result<Typed> {
        let value = self.convert(value, to, context)?;
        match modifier {
            Some(modifier) => self.apply(Function::Modifier(*modifier, context), vec![value], to.clone()),
            None => Ok(value),
        }
    }

    /// For a quoted constant, a NULL or a parameter.
    fn give_type(&mut self, expr: Expr, to: &Type) -> Result<Typed> {
        match &expr {
            Expr::Constant(Datum::Null) => {}
            _ if let Type::Other(name) = to => return Err(unsupported(format_args!("A constant of the type {name}"))),
            Expr::Constant(Datum::Text(text)) => {
                return match self.relative_date(text, to)? {
                    Some(value) => Ok(value),
                    None => Ok(Typed::constant(to.parse(text, self.budget)?, to.clone())),
                };
            }
            Expr::Column(column) if *column > SETTINGS => {
                let number = (column.0 - SETTINGS.0) as usize;
                let own = self.parameters[number - 1].get_or_insert_with(|| to.clone()).clone();
                return self.convert(Typed::new(expr, own), to, Context::Explicit);
            }
            _ => return self.convert(Typed::new(expr, Type::Text), to, Context::Explicit),
        }
        Ok(Typed::new(expr, to.clone()))
    }

    /// `'now'`, `'today'` and their like, which follow the clock as `now()` does.
    fn relative_date(&mut self, text: &str, to: &Type) -> Result<Option<Typed>> {
        if !matches!(to, Type::Date | Type::Timestamp | Type::TimestampTz) {
            return Ok(None);
        }
        let now = Typed::new(Expr::Clock, Type::TimestampTz);
        let days = match text.trim().to_ascii_lowercase().as_str() {
            "now" => return self.convert(now, to, Context::Explicit).map(Some),
            "today" => 0,
            "tomorrow" => 1,
            "yesterday" => -1,
            _ => return Ok(None),
        };
        let shift = Interval {
            days,
            ..Interval::default()
        };
        let shifted = self.binary("+", now, Typed::constant(shift, Type::Interval))?;
        let day = self.convert(shifted, &Type::Date, Context::Explicit)?;
        self.convert(day, to, Context::Explicit).map(Some)
    }

    /// With the type `text`, if nothing has given it one.
    pub(super) fn known(&mut self, value: Typed) -> Result<Typed> {
        if value.data_type != Type::Unknown {
            return Ok(value);
        }
        self.implicitly(value, &Type::Text)
    }

    /// For a clause that takes one type.
    pub(super) fn require(&mut self, value: Typed, to: &Type, clause: &str) -> Result<Expr> {
        if !can_convert(&value.data_type, to, Context::Assignment) {
            let found = &value.data_type;
            fail!(
                error::DATATYPE_MISMATCH,
                "argument of {clause} must be type {to}, not type {found}"
            );
        }
        Ok(self.convert(value, to, Context::Assignment)?.expr)
    }

    /// Converts all to their common type. It gives a NULL of that type and their collation too.
    pub(super) fn unify(&mut self, values: Vec<Typed>, construct: &str) -> Result<(Vec<Typed>, Typed)> {
        let types = values.iter().map(|value| &value.data_type);
        let Some(common) = common_type(types.clone()) else {
            let mut names: Vec<String> = types
                .filter(|own| **own != Type::Unknown)
                .map(Type::to_string)
                .collect();
            names.dedup();
            names.truncate(2);
            fail!(
                error::DATATYPE_MISMATCH,
                "{construct} types {} cannot be matched",
                names.join(" and ")
            );
        };
        let pattern = Typed::new(Expr::NULL, common.clone()).collated(Derivation::of_all(&values)?);
        let converted = values.into_iter().map(|value| self.implicitly(value, &common));
        Ok((converted.collect::<Result<_>>()?, pattern))
    }

    /// How to sort and to compare a value.
    pub(super) fn comparator(&self, value: &Typed) -> Result<Comparator> {
        let data_type = value.data_type.clone();
        if let Type::Other(name) = data_type.element().unwrap_or(&data_type) {
            return Err(unsupported(format_args!("Comparing values of the type {name}")));
        }
        if !data_type.is_comparable() {
            fail!(
                error::UNDEFINED_FUNCTION,
                "could not identify an equality operator for type {data_type}"
            );
        }
        // A record or a document may have text inside.
        let has_text =
            data_type.has_collation() || matches!(category(&data_type), 'C' | 'A') || data_type == Type::Jsonb;
        let collation = match has_text {
            _ if data_type == Type::Name && value.derivation == Derivation::Default => Collation::C,
            true => value.derivation.collation(self.default_collation)?,
            false => Collation::C,
        };
        Ok(Comparator { data_type, collation })
    }
}
