//! Random FROM and WHERE clauses.

use super::expression::Scope;
use super::query::Grammar;
use super::schema::{Column, Relation};
use super::values::Kind;

/// One item of FROM, or several that are joined.
pub struct Source {
    pub text: String,
    pub columns: Vec<Column>,
    /// Rows that are equal in these are equal in all columns.
    pub identity: Vec<String>,
}

impl Source {
    fn new(text: &str, alias: &str, relation: &Relation) -> Self {
        let columns = relation.columns_as(alias);
        let identity = match &relation.key[..] {
            [] => columns.iter().map(|column| column.name.clone()).collect(),
            key => key.iter().map(|name| format!("{alias}.{name}")).collect(),
        };
        Self {
            text: text.into(),
            columns,
            identity,
        }
    }

    fn joined(self, text: String, other: Self) -> Self {
        Self {
            text,
            columns: [self.columns, other.columns].concat(),
            identity: [self.identity, other.identity].concat(),
        }
    }

    fn column_named(&self, name: &str) -> Option<&str> {
        let mut names = self.columns.iter().map(|column| column.name.as_str());
        names.rfind(|qualified| qualified.split('.').nth(1) == Some(name))
    }
}

/// The columns that an app would join by.
const JOIN_KEYS: &[(&str, &str)] = &[
    ("id", "link"),
    ("link", "id"),
    ("id", "parent"),
    ("parent", "id"),
    ("id", "id"),
    ("team", "team"),
    ("owner", "owner"),
];

impl Grammar<'_> {
    /// `FROM … WHERE …`, and the scope of the clauses that read its rows.
    pub fn rows(&self, around: &Scope) -> (Source, Scope) {
        let is_nested = !around.outer.is_empty();
        let joins = *self.dice.pick(if is_nested { &[0, 0, 0, 1] } else { &[0, 1, 1, 2] });
        let mut source = self.source(around);
        for number in 0..joins {
            source = self.join(around, source, number == 0);
        }
        let mut scope = around.clone();
        scope.columns = source.columns.clone();

        let mut conditions = Vec::new();
        if is_nested && self.dice.chance(70) {
            conditions.push(self.equality(&scope.columns, &scope.outer));
        }
        if self.dice.chance(if is_nested { 30 } else { 60 }) {
            conditions.push(self.condition(&scope));
        }
        source.text = format!("FROM {}", source.text);
        if !conditions.is_empty() {
            source.text += &format!(" WHERE {}", conditions.join(" AND "));
        }
        (source, scope)
    }

    fn source(&self, around: &Scope) -> Source {
        let alias = self.alias();
        let single = |text: String| Source::new(&text, &alias, &Relation::of_query("", &[Kind::Int]));
        match self.dice.below(40) {
            0..=7 if around.depth > 0 => self.subquery(around),
            8..=9 => self.recursion(around),
            10 => single(format!("generate_series(1, {}) {alias}(c0)", self.dice.below(5))),
            11 => single(format!("(VALUES (1), (2), (2), (NULL)) {alias}(c0)")),
            12 => single(format!("my_teams() {alias}(c0)")),
            _ => {
                let relation = self.dice.pick(&around.relations);
                if relation.is_revocable && around.is_in_from {
                    self.may_go_unchecked.set(true);
                }
                Source::new(&format!("{} {alias}", relation.name), &alias, relation)
            }
        }
    }

    fn subquery(&self, around: &Scope) -> Source {
        let scope = &Scope {
            is_in_from: true,
            ..around.nested()
        };
        let alias = self.alias();
        let kinds = [Kind::Int, Kind::random(self.dice), Kind::random(self.dice)];
        let text = format!("({}) {alias}", self.select(scope, &kinds).text);
        Source::new(&text, &alias, &Relation::of_query("", &kinds))
    }

    /// Walks up or down `parent`, which may go in a circle.
    fn recursion(&self, around: &Scope) -> Source {
        let alias = self.alias();
        let is_tree = |relation: &&Relation| relation.linked.is_some() && !relation.is_revocable;
        let trees: Vec<&Relation> = around.relations.iter().filter(is_tree).collect();
        if trees.is_empty() {
            return self.source(around);
        }
        let table = &self.dice.pick(&trees).name;
        let start = match self.column(&around.outer, Kind::Int) {
            Some(outer) => format!("id = {outer}"),
            None => self
                .dice
                .word(&["parent IS NULL", "team = 1", "owner = auth.uid()"])
                .into(),
        };
        let (near, far) = *self.dice.pick(&[("id", "parent"), ("parent", "id")]);
        let step = format!("FROM {table} next JOIN walk ON next.{near} = walk.c0");
        let rest = match self.dice.chance(50) {
            true => format!("UNION SELECT next.{far}, 1 {step}"),
            false => format!("UNION ALL SELECT next.{far}, c1 + 1 {step} WHERE c1 < 3"),
        };
        let text = format!(
            "(WITH RECURSIVE walk(c0, c1) AS (SELECT id, 0 FROM {table} WHERE {start} {rest}) SELECT * FROM walk) {alias}"
        );
        Source::new(&text, &alias, &Relation::of_query("", &[Kind::Int, Kind::Int]))
    }

    fn join(&self, around: &Scope, left: Source, is_first: bool) -> Source {
        let mut scope = around.clone();
        scope.columns = left.columns.clone();
        if self.dice.chance(25) {
            let right = self.lateral(&scope);
            let kind = self.dice.word(&["JOIN", "LEFT JOIN"]);
            let text = format!("{} {kind} LATERAL {} ON true", left.text, right.text);
            return left.joined(text, right);
        }
        let mut right = self.source(around);
        let is_pair = self.dice.chance(8);
        if is_pair {
            right = self.join(around, right, false);
            right.text = format!("({})", right.text);
        }
        scope.columns.extend(right.columns.clone());

        let kind = self.dice.word(&[
            "JOIN",
            "JOIN",
            "JOIN",
            "LEFT JOIN",
            "LEFT JOIN",
            "RIGHT JOIN",
            "FULL JOIN",
        ]);
        let is_plain = is_first && !is_pair;
        let have_teams = left.column_named("team").and(right.column_named("team")).is_some();
        let rest = match self.dice.below(20) {
            0 if is_plain => format!("CROSS JOIN {}", right.text),
            1 if is_plain && kind != "FULL JOIN" => format!("{kind} {} ON {}", right.text, self.condition(&scope)),
            2..=3 if is_plain && have_teams => format!("{kind} {} USING (team)", right.text),
            _ => {
                let more = self.dice.maybe(25, format!(" AND {}", self.condition(&scope)));
                format!("{kind} {} ON {}{more}", right.text, self.join_key(&left, &right))
            }
        };
        let text = format!("{} {rest}", left.text);
        left.joined(text, right)
    }

    fn lateral(&self, scope: &Scope) -> Source {
        match self.column(&scope.columns, Kind::Ints) {
            Some(array) if self.dice.chance(30) => {
                let alias = self.alias();
                let text = format!("unnest({array}) WITH ORDINALITY {alias}(c0, c1)");
                Source::new(&text, &alias, &Relation::of_query("", &[Kind::Int, Kind::Int]))
            }
            _ => self.subquery(scope),
        }
    }

    fn join_key(&self, left: &Source, right: &Source) -> String {
        let (near, far) = self.dice.pick(JOIN_KEYS);
        match left.column_named(near).zip(right.column_named(far)) {
            Some((near, far)) if self.dice.chance(80) => format!("{near} = {far}"),
            _ => self.equality(&left.columns, &right.columns),
        }
    }

    /// Every source has a whole number, which serves if they share no other type.
    fn equality(&self, left: &[Column], right: &[Column]) -> String {
        let of = |kind| self.column(left, kind).zip(self.column(right, kind));
        let (left, right) = of(Kind::random(self.dice)).or_else(|| of(Kind::Int)).unwrap();
        format!("{left} = {right}")
    }
}
