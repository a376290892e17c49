//! An expression with its type and its collation.

use crate::error::Result;
use crate::sql::error::{self, fail};
use crate::sql::plan::{Column, Expr, Function, Tree};
use crate::sql::scalar::{Collation, Datum, Field, RecordType, Type};
use crate::value::Text;

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: Type,
    pub derivation: Derivation,
}

/// Where an expression's collation comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Derivation {
    Default,
    /// A column has it.
    Implicit(Collation),
    /// `COLLATE` says it.
    Explicit(Collation),
    /// `COLLATE "default"`. Outside its query, it gives way to any column's.
    ExplicitDefault,
    /// Two columns disagree. That is an error only where a collation is needed.
    Conflict,
}

impl Derivation {
    pub fn of_all<'a>(values: impl IntoIterator<Item = &'a Typed>) -> Result<Self> {
        let mut derivations = values.into_iter().map(|value| value.derivation);
        derivations.try_fold(Self::Default, Self::merged)
    }

    pub fn merged(self, other: Self) -> Result<Self> {
        Ok(match (self, other) {
            _ if self == other => self,
            (Self::Explicit(_) | Self::ExplicitDefault, Self::Explicit(_) | Self::ExplicitDefault) => {
                fail!(
                    error::COLLATION_MISMATCH,
                    "collation mismatch between explicit collations"
                )
            }
            (Self::Explicit(_) | Self::ExplicitDefault, _) | (_, Self::Default) => self,
            (_, Self::Explicit(_) | Self::ExplicitDefault) | (Self::Default, _) => other,
            _ => Self::Conflict,
        })
    }

    /// As the column of a subquery has it.
    #[must_use]
    pub fn of_column(self) -> Self {
        match self {
            Self::Explicit(collation) => Self::Implicit(collation),
            Self::ExplicitDefault => Self::Default,
            other => other,
        }
    }

    pub fn collation(self, default: Collation) -> Result<Collation> {
        match self {
            Self::Default | Self::ExplicitDefault => Ok(default),
            Self::Implicit(collation) | Self::Explicit(collation) => Ok(collation),
            Self::Conflict => fail!(
                error::INDETERMINATE_COLLATION,
                "could not determine which collation to use. Say which with COLLATE"
            ),
        }
    }
}

impl Typed {
    pub fn new(expr: Expr, data_type: Type) -> Self {
        Self {
            expr,
            data_type,
            derivation: Derivation::Default,
        }
    }

    pub fn column(column: Column, data_type: Type) -> Self {
        Self::new(Expr::Column(column), data_type)
    }

    pub fn constant(datum: impl Into<Datum>, data_type: Type) -> Self {
        Self::new(Expr::Constant(datum.into()), data_type)
    }

    pub fn bool(expr: Expr) -> Self {
        Self::new(expr, Type::Bool)
    }

    /// With this collation, if its type has one.
    #[must_use]
    pub fn collated(mut self, derivation: Derivation) -> Self {
        let has_collation = self.data_type.has_collation() || self.data_type == Type::Unknown;
        self.derivation = if has_collation { derivation } else { Derivation::Default };
        self
    }

    /// Another expression of the same type and collation.
    #[must_use]
    pub fn with(&self, expr: Expr) -> Self {
        Self {
            expr,
            data_type: self.data_type.clone(),
            derivation: self.derivation,
        }
    }

    /// Takes it out, to be rebuilt.
    #[must_use]
    pub fn take(&mut self) -> Self {
        let expr = self.expr.take();
        self.with(expr)
    }

    pub fn record(name: &str, fields: Vec<(Text, Typed)>) -> Self {
        let mut record = RecordType {
            name: name.into(),
            fields: Vec::new(),
        };
        let mut args = Vec::new();
        for (name, Typed { expr, data_type, .. }) in fields {
            record.fields.push(Field { name, data_type });
            args.push(expr);
        }
        let data_type = Type::Record(record.into());
        Self::new(Expr::call(Function::Record, args, data_type.clone()), data_type)
    }

    /// The fields of its type, if that is a record.
    pub fn fields(&self) -> Option<&[Field]> {
        match &self.data_type {
            Type::Record(record) => Some(&record.fields),
            _ => None,
        }
    }

    /// One field of a record.
    #[must_use]
    pub fn field(self, place: usize) -> Self {
        let data_type = self
            .fields()
            .map_or(Type::Unknown, |fields| fields[place].data_type.clone());
        let expr = match self.expr {
            // Another field may be there only to fail.
            Expr::Call(mut call) if call.function == Function::Record && !call.args.iter().any(Tree::can_fail) => {
                call.args.swap_remove(place)
            }
            record => Expr::call(Function::Field(place), vec![record], data_type.clone()),
        };
        Self::new(expr, data_type)
    }
}
