//! Random expressions. None can fail on a row: whether PostgreSQL meets such a row depends on its plan.

use super::query::{Grammar, parameter};
use super::schema::{Column, Relation};
use super::values::Kind;

/// What an expression or a query may use.
#[derive(Clone, Default)]
pub struct Scope {
    /// Those of the query's own FROM.
    pub columns: Vec<Column>,
    /// Those of the queries around it.
    pub outer: Vec<Column>,
    pub relations: Vec<Relation>,
    /// How many more queries may be nested in it.
    pub depth: usize,
    /// Whether it may call the functions that read a table under its policies.
    pub may_call: bool,
    /// Whether it is within a subquery in FROM.
    pub is_in_from: bool,
}

impl Scope {
    pub fn of_statement(relations: Vec<Relation>, depth: usize) -> Self {
        Self {
            relations,
            depth,
            may_call: true,
            ..Self::default()
        }
    }

    pub fn of_view(relations: &[Relation]) -> Self {
        Self::of_statement(relations.into(), 0).without_revocable()
    }

    pub fn of_policy(table: &Relation, earlier: &[Relation]) -> Self {
        Self {
            columns: table.columns_as(&table.name),
            relations: earlier.into(),
            depth: 1,
            ..Self::default()
        }
    }

    /// For a query within this one, which sees its columns.
    pub fn nested(&self) -> Self {
        Self {
            columns: Vec::new(),
            outer: [&self.outer[..], &self.columns].concat(),
            depth: self.depth.saturating_sub(1),
            ..self.clone()
        }
    }

    pub fn without_revocable(mut self) -> Self {
        self.relations.retain(|relation| !relation.is_revocable);
        self
    }

    /// For an aggregate's arguments. With only outer columns, it would belong to the outer query.
    pub fn own_columns(&self) -> Self {
        Self {
            columns: self.columns.clone(),
            ..Self::default()
        }
    }
}

const COMPARISONS: &[&str] = &[
    "=",
    "=",
    "<>",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
    "IS DISTINCT FROM",
    "IS NOT DISTINCT FROM",
];

impl Grammar<'_> {
    pub fn column(&self, columns: &[Column], kind: Kind) -> Option<String> {
        let fitting: Vec<&Column> = columns.iter().filter(|column| column.kind == kind).collect();
        (!fitting.is_empty()).then(|| self.dice.pick(&fitting).name.clone())
    }

    /// A literal or a parameter, whose type follows from where it stands.
    fn untyped(&self, kind: Kind) -> String {
        let value = kind.value(self.dice);
        if self.dice.chance(30) {
            parameter(&value)
        } else {
            format!("'{value}'")
        }
    }

    pub fn constant(&self, kind: Kind) -> String {
        match kind {
            _ if self.dice.chance(4) => format!("NULL::{}", kind.name()),
            Kind::Person if self.dice.chance(60) => "auth.uid()".into(),
            Kind::Int if self.dice.chance(10) => "my_team()".into(),
            Kind::Int if self.dice.chance(60) => self.dice.below(6).to_string(),
            _ => format!("{}::{}", self.untyped(kind), kind.name()),
        }
    }

    /// A column, if there is one of that type.
    pub fn leaf(&self, scope: &Scope, kind: Kind) -> String {
        let own = self.column(&scope.columns, kind);
        let outer = self.column(&scope.outer, kind);
        let column = if self.dice.chance(10) {
            outer.or(own)
        } else {
            own.or(outer)
        };
        column.unwrap_or_else(|| self.constant(kind))
    }

    pub fn expression(&self, scope: &Scope, kind: Kind) -> String {
        let leaf = || self.leaf(scope, kind);
        match self.dice.below(24) {
            0 => self.constant(kind),
            1 => format!("coalesce({}, {})", leaf(), self.expression(scope, kind)),
            2 => {
                let otherwise = self.dice.maybe(70, format!(" ELSE {}", self.expression(scope, kind)));
                format!("CASE WHEN {} THEN {}{otherwise} END", self.condition(scope), leaf())
            }
            3 => format!(
                "{}({}, {})",
                self.dice.word(&["nullif", "greatest", "least"]),
                leaf(),
                leaf()
            ),
            4..=6 if scope.depth > 0 => self.scalar_subquery(&scope.nested().without_revocable(), kind),
            7..=10 => self.operation(scope, kind),
            _ => leaf(),
        }
    }

    fn operation(&self, scope: &Scope, kind: Kind) -> String {
        let of = |kind| self.leaf(scope, kind);
        match (kind, self.dice.below(5)) {
            (Kind::Int, 0) => format!("({} ->> 'k')::int", of(Kind::Json)),
            (Kind::Int, 1) => format!("({})[1]", of(Kind::Ints)),
            (Kind::Int, 2) => format!("({} % 3)", of(kind)),
            (Kind::Int, 3) => format!("length({})", of(Kind::Text)),
            (Kind::Int, _) => format!("({} {} {})", of(kind), self.dice.word(&["+", "-"]), of(kind)),
            (Kind::Numeric, 0..=1) => format!("({} * {})", of(kind), of(Kind::Int)),
            (Kind::Numeric, _) => format!("({} - {})", of(kind), of(kind)),
            (Kind::Text, 0) => format!("({} ->> 's')", of(Kind::Json)),
            (Kind::Text, 1) => format!("({})::text", of(Kind::Level)),
            (Kind::Text, 2) => format!("lower({})", of(kind)),
            (Kind::Text, 3) => format!("concat({}, {})", of(kind), of(Kind::Int)),
            (Kind::Text, _) => format!("({} || {})", of(kind), of(kind)),
            (Kind::Level, _) => format!("level_in({})", of(Kind::Int)),
            (Kind::Time, 0..=1) => format!("date_trunc('day', {})", of(kind)),
            (Kind::Time, _) => format!("({} + interval '1 day')", of(kind)),
            (Kind::Bool, _) => self.condition(scope),
            (Kind::Ints, 0..=2) if scope.depth > 0 => {
                let select = self.select(&scope.nested().without_revocable(), &[Kind::Int]);
                format!("ARRAY(SELECT c0::int FROM ({}) list ORDER BY 1)", select.text)
            }
            (Kind::Ints, _) => format!("ARRAY[{}, {}]::int[]", of(Kind::Int), of(Kind::Int)),
            (Kind::Json, _) => format!("jsonb_build_object('k', {}, 's', {})", of(Kind::Int), of(Kind::Text)),
            (Kind::Person, _) => "(SELECT auth.uid())".into(),
        }
    }

    pub fn condition(&self, scope: &Scope) -> String {
        match self.dice.below(20) {
            0..=1 => format!("({} AND {})", self.condition(scope), self.condition(scope)),
            2..=4 => format!("({} OR {})", self.condition(scope), self.condition(scope)),
            5 => format!("(NOT {})", self.condition(scope)),
            6 => {
                let test = self.dice.word(&["IS NOT TRUE", "IS NOT FALSE", "IS NOT NULL"]);
                format!("({} {test})", self.condition(scope))
            }
            7..=12 if scope.depth > 0 => format!("({})", self.subquery_test(scope)),
            _ => format!("({})", self.test(scope)),
        }
    }

    fn test(&self, scope: &Scope) -> String {
        let Column { name, kind } = self.dice.pick(&scope.columns);
        let value = || self.untyped(*kind);
        let int = || self.leaf(scope, Kind::Int);
        let comparison = self.dice.word(COMPARISONS);
        let not = self.dice.maybe(40, "NOT ");
        match (kind, self.dice.below(16)) {
            (_, 0) => format!("{name} IS {not}NULL"),
            (_, 1) => format!("{name} {not}IN ({}, {}, {})", value(), value(), self.constant(*kind)),
            (_, 2) => format!("{name} {not}BETWEEN {} AND {}", value(), value()),
            (_, 3) => format!("({name}, {}) {comparison} ({}, {})", int(), self.constant(*kind), int()),
            (_, 4..=6) => format!("{name} {comparison} {}", self.expression(scope, *kind)),
            (Kind::Int, 7) => format!(
                "{name} {} ({})",
                self.dice.word(&["= ANY", "<> ALL"]),
                self.leaf(scope, Kind::Ints)
            ),
            (Kind::Int, 8) => format!("is_member({name})"),
            (Kind::Int, 9) if scope.may_call => format!("sees_t1({name})"),
            (Kind::Text, 7..=10) => format!(
                "{name} {not}{}",
                self.dice.word(&["LIKE 'a%'", "ILIKE '%b%'", "LIKE '_'"])
            ),
            (Kind::Bool, 7..=12) => format!("{not}{name}"),
            (Kind::Ints, 7..=12) => format!("{name} {} {}", self.dice.word(&["&&", "@>", "<@"]), value()),
            (Kind::Json, 7..=12) => format!("{name} {}", self.dice.word(&["? 's'", r#"@> '{"k": 1}'"#])),
            (Kind::Person, 7..=12) => format!("{name} {comparison} auth.uid()"),
            _ => format!("{name} {comparison} {}", value()),
        }
    }

    fn subquery_test(&self, scope: &Scope) -> String {
        let Column { name, kind } = self.dice.pick(&scope.columns);
        let inner = scope.nested().without_revocable();
        let select = |kinds: &[Kind]| self.select(&inner, kinds).text;
        let not = self.dice.maybe(40, "NOT ");
        match self.dice.below(10) {
            0..=3 => format!("{not}EXISTS ({})", select(&[*kind])),
            4..=6 => format!("{name} {not}IN ({})", select(&[*kind])),
            7 => {
                let int = self.leaf(scope, Kind::Int);
                format!("({name}, {int}) {not}IN ({})", select(&[*kind, Kind::Int]))
            }
            8 => {
                let comparison = self.dice.word(&["> ANY", "<> ANY", "<= ALL", "= ALL"]);
                format!("{name} {comparison} ({})", select(&[*kind]))
            }
            _ => format!(
                "{name} {} {}",
                self.dice.word(COMPARISONS),
                self.scalar_subquery(&inner, *kind)
            ),
        }
    }

    /// A call of an aggregate. `over` is its window, if any, and gives the order of those that need one.
    pub fn aggregate(&self, scope: &Scope, kind: Kind, over: &str) -> String {
        let scope = &scope.own_columns();
        let distinct = if over.is_empty() {
            self.dice.maybe(25, "DISTINCT ")
        } else {
            String::new()
        };
        let argument = |kind| format!("{distinct}{}", self.expression(scope, kind));
        let listed = |value: String, rest: &str| {
            // Under DISTINCT, it must be the very expression that is sorted by, so it has no parameter.
            let value = super::query::with_literals(&value);
            let first = match distinct.is_empty() {
                true => self.dice.maybe(50, format!("{}, ", self.sort_key(scope))),
                false => String::new(),
            };
            match over {
                "" => format!("{distinct}{value}{rest} ORDER BY {first}{value}{}", self.direction()),
                _ => format!("{value}{rest}"),
            }
        };
        let of = |kind| self.leaf(scope, kind);
        let end = self
            .dice
            .maybe(20, format!(" FILTER (WHERE {})", self.condition(scope)))
            + over;
        let extreme = self.dice.word(&["min", "max"]);
        match (kind, self.dice.below(4)) {
            (Kind::Int, 0) => format!("count(*){end}"),
            (Kind::Int, 1) => format!("count({}){end}", argument(Kind::random(self.dice))),
            (Kind::Int, 2) => format!("(sum({}){end})::bigint", argument(kind)),
            (Kind::Numeric, 0) => format!("sum({}){end}", argument(kind)),
            (Kind::Numeric, 1) => format!("round(avg({}){end}, 2)", argument(kind)),
            (Kind::Numeric, 2) => format!("round(avg({}){end}, 2)", argument(Kind::Int)),
            (Kind::Text, 0..=1) => format!("string_agg({}){end}", listed(format!("{}::text", of(kind)), ", ','")),
            (Kind::Bool, _) => format!("{}({}){end}", self.dice.word(&["bool_and", "bool_or"]), argument(kind)),
            (Kind::Ints, _) => format!("array_agg({}){end}", listed(format!("{}::int", of(Kind::Int)), "")),
            (Kind::Json, 0..=1) => {
                let row = format!("jsonb_build_array({}, {})", of(Kind::Int), of(Kind::random(self.dice)));
                format!("(json_agg({}){end})::jsonb", listed(row, ""))
            }
            (Kind::Json, _) => format!("jsonb_agg({}){end}", listed(of(Kind::random(self.dice)), "")),
            (Kind::Person, _) => format!("(array_agg({}){end})[1]", listed(of(kind), "")),
            _ => format!("{extreme}({}){end}", argument(kind)),
        }
    }

    /// The query must define the window `w`, in which only equal rows tie.
    pub fn window_call(&self, scope: &Scope, kind: Kind) -> String {
        let own = &scope.own_columns();
        let frame = self.dice.word(&[
            "",
            " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
            " ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING",
            " ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
            " ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW",
        ]);
        let partition = self
            .dice
            .maybe(70, format!("PARTITION BY {}", self.dice.pick(&own.columns).name));
        let with_peers = format!("{partition} ORDER BY {}", self.sort_key(own));
        let value = self.leaf(own, kind);
        match (kind, self.dice.below(10)) {
            (Kind::Int, 0..=1) => "row_number() OVER w".into(),
            (Kind::Int, 2) => format!("{}() OVER ({with_peers})", self.dice.word(&["rank", "dense_rank"])),
            (Kind::Int, 3) => "ntile(3) OVER w".into(),
            (Kind::Int | Kind::Numeric | Kind::Bool | Kind::Time, 4..=5) => {
                let frame = self
                    .dice
                    .word(&["", "", " GROUPS 1 PRECEDING", " RANGE CURRENT ROW EXCLUDE TIES"]);
                self.aggregate(own, kind, &format!(" OVER ({with_peers}{frame})"))
            }
            (_, 0 | 6) => format!("{}({value}) OVER w", self.dice.word(&["lag", "lead"])),
            (_, 1 | 7) => format!(
                "{}({value}) OVER (w{frame})",
                self.dice.word(&["first_value", "last_value"])
            ),
            _ => self.aggregate(own, kind, &format!(" OVER (w{frame})")),
        }
    }

    pub fn sort_key(&self, scope: &Scope) -> String {
        format!("{}{}", self.dice.pick(&scope.columns).name, self.direction())
    }

    pub fn direction(&self) -> &'static str {
        self.dice
            .word(&["", "", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }
}
