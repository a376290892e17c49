//! Random queries, each with exactly one right answer: wherever an order matters, only equal rows tie in it.

use std::cell::Cell;

use serde_json::Value;

use super::dice::Dice;
use super::expression::Scope;
use super::schema::{Relation, Schema};
use super::values::Kind;

/// A parameter's value stands between two of these, until the whole query is there and they can be numbered.
const MARK: char = '§';

pub struct Grammar<'a> {
    pub dice: &'a Dice,
    aliases: Cell<usize>,
    /// See [`Query::may_go_unchecked`].
    pub may_go_unchecked: Cell<bool>,
}

pub struct Select {
    pub text: String,
    pub is_ordered: bool,
}

pub struct Query {
    /// With `$1`, `$2` and so on.
    pub text: String,
    pub values: Vec<Value>,
    /// The same with literals, for PostgreSQL.
    pub literal: String,
    pub is_ordered: bool,
    /// A subquery in FROM reads the table whose grants come and go. We always check those grants. Whether PostgreSQL
    /// does depends on its planner's choice: it skips them if it plans the subquery apart, and then drops the join.
    /// 15 and 18 drop a join whose condition folds to false or NULL, and 18 also a LEFT JOIN to distinct rows whose
    /// columns nothing reads. So PostgreSQL may answer where we deny, though never the reverse.
    pub may_go_unchecked: bool,
}

pub fn parameter(value: &str) -> String {
    format!("{MARK}{value}{MARK}")
}

pub fn with_literals(text: &str) -> String {
    text.replace(MARK, "'")
}

impl Query {
    pub fn random(dice: &Dice, schema: &Schema) -> Self {
        let scope = Scope::of_statement(schema.relations(), *dice.pick(&[0, 1, 1, 1, 2]));
        let kinds: Vec<Kind> = (0..dice.between(1, 4)).map(|_| Kind::random(dice)).collect();
        let grammar = Grammar::new(dice);
        let select = grammar.select(&scope, &kinds);
        let mut text = String::new();
        let mut values = Vec::new();
        for (place, piece) in select.text.split(MARK).enumerate() {
            if place % 2 == 0 {
                text += piece;
            } else {
                values.push(piece.into());
                text += &format!("${}", values.len());
            }
        }
        Self {
            text,
            values,
            literal: with_literals(&select.text),
            is_ordered: select.is_ordered,
            may_go_unchecked: grammar.may_go_unchecked.get(),
        }
    }
}

/// `a AS c0, b AS c1`
fn outputs(values: impl IntoIterator<Item = String>) -> String {
    let named = |(place, value)| format!("{value} AS c{place}");
    values.into_iter().enumerate().map(named).collect::<Vec<_>>().join(", ")
}

impl<'a> Grammar<'a> {
    pub fn new(dice: &'a Dice) -> Self {
        Self {
            dice,
            aliases: Cell::new(0),
            may_go_unchecked: Cell::new(false),
        }
    }

    pub fn alias(&self) -> String {
        self.aliases.set(self.aliases.get() + 1);
        format!("a{}", self.aliases.get())
    }

    /// Its columns are `c0`, `c1` and so on, of these types.
    pub fn select(&self, scope: &Scope, kinds: &[Kind]) -> Select {
        let ordered = |text| Select { text, is_ordered: true };
        let text = match self.dice.below(24) {
            0..=4 => return ordered(self.page(scope, kinds)),
            5 => return ordered(self.distinct_on(scope, kinds)),
            6 if scope.depth > 0 => return self.with_common_table(scope, kinds),
            7..=8 if scope.depth > 0 => self.set_operation(scope, kinds),
            9..=13 => self.grouped(scope, kinds),
            14..=15 => self.windowed(scope, kinds),
            _ => {
                let (rows, scope) = self.rows(scope);
                let distinct = self.dice.maybe(20, "DISTINCT ");
                format!("SELECT {distinct}{} {}", self.values(&scope, kinds), rows.text)
            }
        };
        if self.dice.chance(30) {
            return ordered(format!("{text} ORDER BY {}{}", self.all_outputs(kinds), self.limit()));
        }
        Select {
            text,
            is_ordered: false,
        }
    }

    /// In its parentheses. It gives at most one row.
    pub fn scalar_subquery(&self, scope: &Scope, kind: Kind) -> String {
        let (rows, scope) = self.rows(scope);
        if self.dice.chance(60) {
            return format!("(SELECT {} {})", self.aggregate(&scope, kind, ""), rows.text);
        }
        let value = self.expression(&scope, kind);
        format!(
            "(SELECT {value} {} ORDER BY {}, 1 LIMIT 1)",
            rows.text,
            self.sort_key(&scope)
        )
    }

    fn values(&self, scope: &Scope, kinds: &[Kind]) -> String {
        outputs(kinds.iter().map(|kind| self.expression(scope, *kind)))
    }

    /// Sort keys that leave no two different rows tied.
    fn all_outputs(&self, kinds: &[Kind]) -> String {
        let keys = (1..=kinds.len()).map(|place| format!("{place}{}", self.direction()));
        self.dice.shuffled(keys.collect()).join(", ")
    }

    fn limit(&self) -> String {
        let count = self.dice.word(&["1", "1", "2", "2", "3", "5", "9"]);
        let offset = self.dice.maybe(25, format!(" OFFSET {}", self.dice.below(4)));
        match self.dice.below(20) {
            0..=4 => offset,
            5 => format!("{offset} FETCH FIRST {count} ROWS ONLY"),
            6..=8 => format!(" LIMIT {}{offset}", parameter(&self.dice.below(5).to_string())),
            _ => format!(" LIMIT {count}{offset}"),
        }
    }

    /// It is sorted by columns of its tables, so an index may serve it.
    fn page(&self, scope: &Scope, kinds: &[Kind]) -> String {
        let (rows, scope) = self.rows(scope);
        let mut keys: Vec<String> = (0..self.dice.below(3)).map(|_| self.sort_key(&scope)).collect();
        if self.dice.chance(60) {
            keys.extend(
                rows.identity
                    .iter()
                    .map(|column| format!("{column}{}", self.direction())),
            );
        } else {
            keys.push(self.all_outputs(kinds));
        }
        let values = self.values(&scope, kinds);
        format!(
            "SELECT {values} {} ORDER BY {}{}",
            rows.text,
            keys.join(", "),
            self.limit()
        )
    }

    fn distinct_on(&self, scope: &Scope, kinds: &[Kind]) -> String {
        let (rows, scope) = self.rows(scope);
        let key = &self.dice.pick(&scope.columns).name;
        format!(
            "SELECT DISTINCT ON ({key}) {} {} ORDER BY {key}{}, {}, {}{}",
            self.values(&scope, kinds),
            rows.text,
            self.direction(),
            self.sort_key(&scope),
            self.all_outputs(kinds),
            self.limit()
        )
    }

    fn grouped(&self, scope: &Scope, kinds: &[Kind]) -> String {
        let (rows, scope) = self.rows(scope);
        let own = scope.own_columns();
        let mut keys = Vec::new();
        let mut values = Vec::new();
        for (place, kind) in kinds.iter().enumerate() {
            if self.dice.chance(35) {
                keys.push((place + 1).to_string());
                values.push(self.expression(&own, *kind));
            } else {
                values.push(self.aggregate(&scope, *kind, ""));
            }
        }
        if self.dice.chance(40) {
            keys.push(self.dice.pick(&own.columns).name.clone());
        }
        let mut text = format!("SELECT {} {}", outputs(values), rows.text);
        if !keys.is_empty() {
            text += &format!(" GROUP BY {}", keys.join(", "));
        }
        if self.dice.chance(25) {
            let total = self.aggregate(&scope, Kind::Int, "");
            text += &format!(
                " HAVING {total} {} {}",
                self.dice.word(&[">", "<>", "<="]),
                self.constant(Kind::Int)
            );
        }
        text
    }

    fn windowed(&self, scope: &Scope, kinds: &[Kind]) -> String {
        let (rows, scope) = self.rows(scope);
        let values = outputs(kinds.iter().map(|kind| match self.dice.chance(60) {
            true => self.window_call(&scope, *kind),
            false => self.expression(&scope, *kind),
        }));
        let partition = self
            .dice
            .maybe(70, format!("PARTITION BY {} ", self.dice.pick(&scope.columns).name));
        let order = format!("{}, {}", self.sort_key(&scope), rows.identity.join(", "));
        format!(
            "SELECT {values} {} WINDOW w AS ({partition}ORDER BY {order})",
            rows.text
        )
    }

    fn set_operation(&self, scope: &Scope, kinds: &[Kind]) -> String {
        let operator = self.dice.word(&["UNION", "UNION", "UNION", "INTERSECT", "EXCEPT"]);
        let [left, right] = [(); 2].map(|()| self.select(&scope.nested(), kinds).text);
        format!("({left}) {operator}{} ({right})", self.dice.maybe(50, " ALL"))
    }

    fn with_common_table(&self, scope: &Scope, kinds: &[Kind]) -> Select {
        let own_kinds = [Kind::Int, Kind::Int, Kind::random(self.dice)];
        let table = Relation::of_query(&format!("w{}", self.alias()), &own_kinds);
        let definition = self.select(&scope.nested().without_revocable(), &own_kinds).text;
        let materialized = self.dice.word(&["", "", "MATERIALIZED ", "NOT MATERIALIZED "]);
        let head = format!("WITH {} AS {materialized}({definition})", table.name);

        let mut scope = scope.clone();
        scope.relations.extend(vec![table; scope.relations.len() * 2]);
        loop {
            // A query has one WITH.
            let Select { text, is_ordered } = self.select(&scope, kinds);
            if !text.starts_with("WITH") {
                let text = format!("{head} {text}");
                return Select { text, is_ordered };
            }
        }
    }
}
