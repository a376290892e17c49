//! Random schema changes between random writes, while the sidecar runs, is frozen or is stopped.
//! `SEED` and `ROUNDS` choose other runs.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Sidecar, assert_mirrored, assert_no_crash, obey_check};
use crate::support::postgres::Cluster;
use crate::support::setting;

const SCHEMA: &str = "CREATE SCHEMA away; CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (a int, b int);
    CREATE TABLE plain (id int PRIMARY KEY, n int, m mood, p pair, twice int GENERATED ALWAYS AS (id * 2) STORED);
    ALTER TABLE plain REPLICA IDENTITY FULL;
    CREATE TABLE parted (id int PRIMARY KEY, n int, m mood, p pair) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF parted FOR VALUES FROM (10) TO (20)";
const TABLES: [&str; 2] = ["plain", "parted"];
/// Types, each with a default.
const TYPES: [(&str, &str); 4] = [
    ("int", "7"),
    ("text", "'a, b'"),
    ("int[]", "'{1,2}'"),
    ("box", "'(1,1),(0,0)'"),
];

/// The database's owner, who knows enough of the schema to write only SQL that must succeed.
struct Owner {
    random: StdRng,
    role: String,
    /// The SQL that `check` printed for it.
    create_publication: String,
    /// Those that come and go.
    columns: Vec<Column>,
    /// Of the type `pair`, after `a`.
    attribute: String,
    /// Makes names unique.
    count: u32,
}

struct Column {
    table: &'static str,
    name: String,
    kind: &'static str,
}

impl Owner {
    fn write(&mut self, table: &str) -> String {
        let id = self.random.random_range(0..20);
        let n = self.random.random_range(100_000_000..200_000_000);
        let mut sets = format!("n = {n}, m = (enum_range(NULL::mood))[{}], p.a = {id}", n % 3 + 1);
        for column in self.columns.iter().filter(|column| table.ends_with(column.table)) {
            let value = match column.kind {
                "int[]" => format!("{{{n}}}"),
                "box" => format!("({n},1),(0,0)"),
                _ => n.to_string(),
            };
            sets += &format!(", {} = '{value}'", column.name);
        }
        format!(
            "DELETE FROM {table} WHERE id = {}; INSERT INTO {table} (id) VALUES ({id}) ON CONFLICT DO NOTHING;
            UPDATE {table} SET {sets} WHERE id % 5 = {id} % 5",
            n % 20
        )
    }

    /// Statements that change the schema, some with a write in their midst.
    fn change(&mut self, table: &'static str) -> Vec<String> {
        self.count += 1;
        let count = self.count;
        let write = self.write(table);
        let alter = |change: &str| format!("ALTER TABLE {table} {change}");
        let identity = *["FULL", "DEFAULT"].choose(&mut self.random).unwrap();
        match self.random.random_range(0..24) {
            0..12 => vec![self.change_column(table)],
            12 => vec![alter(&format!(
                "ALTER n TYPE {}",
                if count.is_multiple_of(2) {
                    "text"
                } else {
                    "int USING n::int"
                }
            ))],
            13 => vec![format!("ALTER TYPE mood ADD VALUE 'label{count}' BEFORE 'ok'")],
            14 => {
                let old = std::mem::replace(&mut self.attribute, format!("b{count}"));
                vec![
                    format!("ALTER TYPE pair ADD ATTRIBUTE b{count} int"),
                    write,
                    format!("ALTER TYPE pair DROP ATTRIBUTE {old}"),
                ]
            }
            15 => vec![format!("TRUNCATE {}", [table, "low"].choose(&mut self.random).unwrap())],
            16 => vec![format!("VACUUM FULL {table}")],
            17 => vec![format!(
                "ALTER TABLE plain REPLICA IDENTITY {identity}; ALTER TABLE low REPLICA IDENTITY {identity}"
            )],
            18 => vec![
                "CREATE TABLE rest PARTITION OF parted DEFAULT".into(),
                "INSERT INTO parted (id) VALUES (25)".into(),
                "DROP TABLE rest".into(),
            ],
            19 => vec![
                "ALTER TABLE parted DETACH PARTITION high".into(),
                "UPDATE high SET n = 1".into(),
                "ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (20)".into(),
            ],
            20 => vec![
                alter("SET SCHEMA away"),
                self.write(&format!("away.{table}")),
                format!("ALTER TABLE away.{table} SET SCHEMA public"),
            ],
            21 => vec![
                format!("ALTER PUBLICATION lqrouter DROP TABLE {table}"),
                write,
                format!("ALTER PUBLICATION lqrouter ADD TABLE {table}"),
            ],
            22 => vec![
                "ALTER PUBLICATION lqrouter RENAME TO away".into(),
                write,
                "ALTER PUBLICATION away RENAME TO lqrouter".into(),
            ],
            _ => vec![
                "DROP PUBLICATION lqrouter".into(),
                write,
                self.create_publication.clone(),
            ],
        }
    }

    /// There are few names, so that they pass from one column to another.
    fn change_column(&mut self, table: &'static str) -> String {
        let name = format!("c{}", self.random.random_range(0..4));
        let other = format!("c{}", self.random.random_range(0..4));
        let place = |name: &str| {
            self.columns
                .iter()
                .position(|column| column.table == table && column.name == name)
        };
        let is_other_free = place(&other).is_none();
        let role = &self.role;
        let Some(at) = place(&name) else {
            let (kind, default) = *TYPES.choose(&mut self.random).unwrap();
            let default = if self.random.random() { default } else { "NULL" };
            let sql = format!("ALTER TABLE {table} ADD {name} {kind} DEFAULT {default}");
            self.columns.push(Column { table, name, kind });
            return sql;
        };
        match self.random.random_range(0..6) {
            0 => format!("GRANT SELECT ({name}) ON {table} TO {role}"),
            1 => format!("REVOKE SELECT ({name}) ON {table} FROM {role}"),
            2 => {
                self.columns[at].kind = "text";
                format!("ALTER TABLE {table} ALTER {name} DROP DEFAULT, ALTER {name} TYPE text")
            }
            3 if is_other_free => {
                self.columns[at].name = other.clone();
                format!("ALTER TABLE {table} RENAME {name} TO {other}")
            }
            _ => {
                self.columns.remove(at);
                format!("ALTER TABLE {table} DROP {name}")
            }
        }
    }

    fn round(&mut self) -> Vec<String> {
        let mut statements = Vec::new();
        for _ in 0..self.random.random_range(1..6) {
            let table = *TABLES.choose(&mut self.random).unwrap();
            statements.push(self.write(table));
            statements.extend(self.change(table));
            statements.push(self.write(table));
        }
        statements
    }
}

#[tokio::test]
async fn no_schema_change_harms_postgresql_or_the_mirror() {
    let seed = setting("SEED", 1);
    let database = Cluster::start().database(SCHEMA);
    // `plain` is granted by column, and `parted` as a whole.
    database.run(&format!("REVOKE ALL ON plain FROM {}", database.name));
    let config = database.section(&TABLES);
    let printed = obey_check(&database, &config);
    let mut owner = Owner {
        random: StdRng::seed_from_u64(seed),
        role: database.name.clone(),
        create_publication: printed
            .lines()
            .find(|line| line.starts_with("CREATE PUBLICATION"))
            .unwrap()
            .into(),
        columns: Vec::new(),
        attribute: "b".into(),
        count: 0,
    };
    let mut sidecar = Sidecar::start(&config).await;
    for round in 0..setting("ROUNDS", 18) {
        let statements = owner.round();
        let run = || statements.iter().for_each(|sql| drop(database.run(sql)));
        match round % 3 {
            0 => run(),
            1 => {
                sidecar.daemon.freeze().await;
                run();
                sidecar.daemon.signal("CONT");
            }
            _ => {
                sidecar.stop(&database).await;
                run();
                sidecar.restart_harmlessly(&database).await;
            }
        }
        let context = format!("round {round} of SEED={seed}:\n{}", statements.join(";\n"));
        for table in TABLES {
            assert_mirrored(&database, &mut sidecar, table, &context).await;
        }
        assert_no_crash(&database);
    }
}
