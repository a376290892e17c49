//! Random tables with their keys, indexes and views.

use super::dice::Dice;
use super::rights;
use super::values::Kind;
use super::writes;

const TABLES: usize = 4;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

/// A table, a view or a common table expression.
#[derive(Clone, Default)]
pub struct Relation {
    pub name: String,
    pub columns: Vec<Column>,
    /// A table's primary key.
    pub key: Vec<String>,
    /// The table that its column `link` refers to.
    pub linked: Option<String>,
    /// Its grants come and go. PostgreSQL does not check those of a subquery that it can tell is never run, so
    /// such a relation is not read in views, common tables or the subqueries of expressions.
    pub is_revocable: bool,
}

pub struct Schema {
    /// `members` is the first. A table's policies and foreign keys read only those before it.
    pub tables: Vec<Relation>,
    pub views: Vec<Relation>,
    /// Ids go from 1 to this.
    pub ids: usize,
    /// The statements that make it, with its first rows.
    pub statements: Vec<String>,
}

const MEMBERS: &str = "CREATE TYPE level AS ENUM ('low', 'mid', 'high');
CREATE TABLE members (owner uuid, team int, level level, PRIMARY KEY (owner, team))";

/// A table has some of these, each with one of the types.
const OPTIONAL_COLUMNS: &[(&str, Kind, &[&str])] = &[
    ("n", Kind::Int, &["int", "bigint", "smallint"]),
    ("amount", Kind::Numeric, &["numeric(8, 2)"]),
    (
        "title",
        Kind::Text,
        &["text", "varchar(9)", "text COLLATE \"en_US.utf8\""],
    ),
    ("level", Kind::Level, &["level"]),
    ("at", Kind::Time, &["timestamptz"]),
    ("flag", Kind::Bool, &["bool"]),
    ("tags", Kind::Ints, &["int[]"]),
    ("doc", Kind::Json, &["jsonb"]),
];

impl Column {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        let name = name.into();
        Self { name, kind }
    }
}

impl Relation {
    /// With the columns `c0`, `c1` and so on, as a generated query has.
    pub fn of_query(name: &str, kinds: &[Kind]) -> Self {
        let column = |(place, kind): (usize, &Kind)| Column::new(format!("c{place}"), *kind);
        Self {
            name: name.into(),
            columns: kinds.iter().enumerate().map(column).collect(),
            ..Self::default()
        }
    }

    /// Its columns as a query names them.
    pub fn columns_as(&self, alias: &str) -> Vec<Column> {
        let qualified = |column: &Column| Column::new(format!("{alias}.{}", column.name), column.kind);
        self.columns.iter().map(qualified).collect()
    }
}

impl Schema {
    pub fn new(dice: &Dice) -> Self {
        let members = Relation {
            name: "members".into(),
            columns: vec![
                Column::new("owner", Kind::Person),
                Column::new("team", Kind::Int),
                Column::new("level", Kind::Level),
            ],
            key: vec!["owner".into(), "team".into()],
            ..Relation::default()
        };
        let mut schema = Self {
            tables: vec![members],
            views: Vec::new(),
            ids: *dice.pick(&[8, 12, 16]),
            statements: vec![MEMBERS.into()],
        };
        for number in 1..=TABLES {
            schema.add_table(dice, number);
        }
        for table in schema.tables.clone() {
            schema.add_indexes(dice, &table);
            let rows = (0..schema.ids * 3).map(|_| writes::insert(dice, &schema, &table));
            let rows = writes::transaction(&rows.collect::<Vec<_>>());
            schema.statements.push(rows);
        }
        for name in ["v1", "v2", "v3"] {
            let kinds = [Kind::Int, Kind::Int, Kind::random(dice), Kind::random(dice)];
            schema.views.push(Relation::of_query(name, &kinds));
        }
        let rights = rights::at_first(dice, &schema);
        schema.statements.extend(rights);
        schema
    }

    fn add_table(&mut self, dice: &Dice, number: usize) {
        let name = format!("t{number}");
        let linked = format!("t{}", dice.between(1, number.max(2) - 1));
        let id_type = dice.word(&["int", "bigint"]);
        let reference = |table: &str| {
            let on_delete = dice.word(&["CASCADE", "SET NULL", "SET NULL"]);
            dice.maybe(
                70,
                format!(" REFERENCES {table} ON UPDATE CASCADE ON DELETE {on_delete}"),
            )
        };
        let mut columns = vec![
            ("id", Kind::Int, format!("{id_type} PRIMARY KEY")),
            ("team", Kind::Int, format!("int{}", dice.maybe(50, " NOT NULL"))),
            ("owner", Kind::Person, "uuid".into()),
            ("parent", Kind::Int, format!("{id_type}{}", reference(&name))),
            ("link", Kind::Int, format!("int{}", reference(&linked))),
        ];
        for (name, kind, types) in OPTIONAL_COLUMNS.iter().filter(|_| dice.chance(60)) {
            let definition = format!("{}{}", dice.word(types), dice.maybe(20, " NOT NULL"));
            columns.push((name, *kind, definition));
        }
        let definitions: Vec<String> = columns.iter().map(|(name, _, rest)| format!("{name} {rest}")).collect();
        self.statements
            .push(format!("CREATE TABLE {name} ({})", definitions.join(", ")));
        self.tables.push(Relation {
            name,
            columns: columns
                .iter()
                .map(|(name, kind, _)| Column::new(*name, *kind))
                .collect(),
            key: vec!["id".into()],
            linked: Some(linked),
            is_revocable: number == TABLES,
        });
    }

    fn add_indexes(&mut self, dice: &Dice, table: &Relation) {
        for _ in 0..*dice.pick(&[0, 2, 6]) {
            self.statements.push(index(dice, table));
        }
    }

    pub fn relations(&self) -> Vec<Relation> {
        [&self.tables[..], &self.views].concat()
    }
}

pub fn index(dice: &Dice, table: &Relation) -> String {
    let columns = dice.shuffled(table.columns.iter().collect());
    let with_direction = |column: &&Column| format!("{}{}", column.name, dice.maybe(20, " DESC"));
    let parts: Vec<String> = columns[..dice.between(1, 3)].iter().map(with_direction).collect();
    let partial = dice.maybe(10, " WHERE team > 1");
    format!("CREATE INDEX ON {} ({}){partial}", table.name, parts.join(", "))
}
