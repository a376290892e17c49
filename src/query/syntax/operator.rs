//! The binary operators: how each is spelt, and how tightly it binds.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    IfNullish,
    IfFalsy,
    Equal,
    Exact,
    NotEqual,
    AnyEqual,
    AllEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
    AnyIn,
    AllIn,
    NoneIn,
    Contains,
    ContainsNot,
    ContainsAny,
    ContainsAll,
    ContainsNone,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Statement,
    Fallback,
    Or,
    And,
    Equality,
    Relation,
    Sum,
    Product,
    Power,
    Range,
    Prefix,
    Atom,
}

impl Operator {
    /// Every spelling, longer before shorter. An operator's first is the one that is printed.
    pub const SPELLINGS: &[(&str, Self)] = &[
        ("??", Self::IfNullish),
        ("?:", Self::IfFalsy),
        ("?=", Self::AnyEqual),
        ("*=", Self::AllEqual),
        ("==", Self::Exact),
        ("=", Self::Equal),
        ("!=", Self::NotEqual),
        ("IS NOT", Self::NotEqual),
        ("IS", Self::Equal),
        ("<=", Self::LessOrEqual),
        ("<", Self::Less),
        (">=", Self::GreaterOrEqual),
        (">", Self::Greater),
        ("INSIDE", Self::In),
        ("IN", Self::In),
        ("∈", Self::In),
        ("NOTINSIDE", Self::NotIn),
        ("NOT IN", Self::NotIn),
        ("∉", Self::NotIn),
        ("ANYINSIDE", Self::AnyIn),
        ("⊂", Self::AnyIn),
        ("ALLINSIDE", Self::AllIn),
        ("⊆", Self::AllIn),
        ("NONEINSIDE", Self::NoneIn),
        ("⊄", Self::NoneIn),
        ("CONTAINS", Self::Contains),
        ("∋", Self::Contains),
        ("CONTAINSNOT", Self::ContainsNot),
        ("∌", Self::ContainsNot),
        ("CONTAINSANY", Self::ContainsAny),
        ("⊃", Self::ContainsAny),
        ("CONTAINSALL", Self::ContainsAll),
        ("⊇", Self::ContainsAll),
        ("CONTAINSNONE", Self::ContainsNone),
        ("⊅", Self::ContainsNone),
        ("+", Self::Add),
        ("-", Self::Subtract),
        ("**", Self::Power),
        ("*", Self::Multiply),
        ("×", Self::Multiply),
        ("/", Self::Divide),
        ("÷", Self::Divide),
        ("%", Self::Remainder),
    ];

    pub fn precedence(self) -> Precedence {
        match self {
            Self::IfNullish | Self::IfFalsy => Precedence::Fallback,
            Self::Equal | Self::Exact | Self::NotEqual | Self::AnyEqual | Self::AllEqual => Precedence::Equality,
            Self::Add | Self::Subtract => Precedence::Sum,
            Self::Multiply | Self::Divide | Self::Remainder => Precedence::Product,
            Self::Power => Precedence::Power,
            _ => Precedence::Relation,
        }
    }

    pub fn compares(self) -> bool {
        matches!(self.precedence(), Precedence::Equality | Precedence::Relation)
    }

    /// `=`, `==` and `!=`.
    pub fn tests_equality(self) -> bool {
        matches!(self, Self::Equal | Self::Exact | Self::NotEqual)
    }

    /// `<`, `<=`, `>` and `>=`.
    pub fn orders(self) -> bool {
        matches!(
            self,
            Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual
        )
    }

    /// `CONTAINS` and its like, which look into their left operand.
    pub fn searches_left(self) -> bool {
        matches!(
            self,
            Self::Contains | Self::ContainsNot | Self::ContainsAny | Self::ContainsAll | Self::ContainsNone
        )
    }

    /// Whether it is true exactly where another comparison is false, as `!=` and `NOT IN` are.
    pub fn is_negation(self) -> bool {
        matches!(
            self,
            Self::NotEqual | Self::NotIn | Self::NoneIn | Self::ContainsNot | Self::ContainsNone
        )
    }

    /// The operator that says the same with its operands swapped.
    pub fn mirrored(self) -> Option<Self> {
        const PAIRS: [(Operator, Operator); 10] = [
            (Operator::Equal, Operator::Equal),
            (Operator::Exact, Operator::Exact),
            (Operator::NotEqual, Operator::NotEqual),
            (Operator::Less, Operator::Greater),
            (Operator::LessOrEqual, Operator::GreaterOrEqual),
            (Operator::In, Operator::Contains),
            (Operator::NotIn, Operator::ContainsNot),
            (Operator::AnyIn, Operator::ContainsAny),
            (Operator::AllIn, Operator::ContainsAll),
            (Operator::NoneIn, Operator::ContainsNone),
        ];
        for (left, right) in PAIRS {
            if self == left {
                return Some(right);
            }
            if self == right {
                return Some(left);
            }
        }
        None
    }
}
