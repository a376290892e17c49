//! Recognizes `$name = value` where `LET $name = value` was meant. It reads as a comparison, and would set nothing.

use super::{Expr, Operator};

impl Expr {
    /// The variable, if this is `$name = value` and nothing more, or that with a fallback: `$name = a ?? b`.
    pub fn assigned_variable(&self) -> Option<&str> {
        match self {
            Self::Binary(Operator::Equal, pair) if let Self::Param(name) = &pair[0] => Some(name),
            Self::Binary(Operator::IfNullish | Operator::IfFalsy, pair) => pair[0].assigned_variable(),
            _ => None,
        }
    }

    /// The variable of such a comparison that would give this statement its value, if nobody needs that value.
    pub fn idle_assignment(&self) -> Option<&str> {
        match self {
            Self::Binary(Operator::Equal, pair) => match &pair[0] {
                Self::Param(name) => Some(name),
                Self::Access(start, _) if let Self::Param(name) = &**start => Some(name),
                _ => None,
            },
            Self::Binary(Operator::IfNullish | Operator::IfFalsy, pair) => pair[0].idle_assignment(),
            // `$n = 0 AND { THROW 'Empty' }` is a guard, and `$name = $given OR 'Ann'` a slip.
            Self::And(terms) | Self::Or(terms) if !terms.iter().any(Self::may_act) => terms.first()?.idle_assignment(),
            Self::Block(statements) => statements.last()?.idle_assignment(),
            Self::If(branches, otherwise) => {
                let mut bodies = branches.iter().map(|(_, body)| body).chain(otherwise.as_deref());
                bodies.find_map(Self::idle_assignment)
            }
            _ => None,
        }
    }

    /// Whether it may be there for what it does, and not for its value.
    fn may_act(&self) -> bool {
        match self {
            Self::And(terms) | Self::Or(terms) => terms.iter().any(Self::may_act),
            Self::Block(_) | Self::If(..) | Self::Custom(..) | Self::Command(_) => true,
            Self::Throw(_) | Self::Return(_) | Self::Break | Self::Continue => true,
            _ => false,
        }
    }
}
