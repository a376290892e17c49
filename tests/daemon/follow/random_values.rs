//! Random values of each type, copied and streamed, against PostgreSQL's order, equality, groups and sums.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::{Database, Sidecar};
use crate::support::replica::{Held, Replica};
use crate::support::setting;

/// How many rows are copied, and how many more are streamed.
const ROWS: usize = 30;
const PROBES: usize = 4;

const TYPES: &str = "CREATE EXTENSION citext;
    CREATE TYPE level AS ENUM ('low', 'medium', 'high');
    CREATE COLLATION english (provider = libc, locale = 'en_US.UTF-8');
    CREATE COLLATION swedish (provider = libc, locale = 'sv_SE.UTF-8');
    CREATE COLLATION german (provider = icu, locale = 'de');
    CREATE COLLATION counting (provider = icu, locale = 'en-u-kn-true');
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE DOMAIN amount AS numeric;";

type Generator = fn(&mut StdRng) -> String;

fn pick(random: &mut StdRng, choices: &[&str]) -> String {
    choices.choose(random).unwrap().to_string()
}

fn digits(random: &mut StdRng, most: usize) -> String {
    let count = random.random_range(1..=most);
    (0..count).map(|_| pick(random, &["0", "0", "1", "5", "9"])).collect()
}

/// One time in three it is one of the edges.
fn edge_or(random: &mut StdRng, edges: &[&str], usual: impl FnOnce(&mut StdRng) -> String) -> String {
    if random.random_ratio(1, 3) {
        pick(random, edges)
    } else {
        usual(random)
    }
}

fn decimal(random: &mut StdRng, whole: usize, places: usize) -> String {
    let sign = pick(random, &["", "", "-"]);
    format!("{sign}{}.{}", digits(random, whole), digits(random, places))
}

fn finite_numeric(random: &mut StdRng) -> String {
    let edges = [
        "0",
        "1.0",
        "1.00",
        "1",
        "-0.0",
        "1e-40",
        "79228162514264337593543950336",
        "9223372036854775808",
    ];
    edge_or(random, &edges, |random| decimal(random, 35, 30))
}

fn numeric(random: &mut StdRng) -> String {
    edge_or(
        random,
        &["NaN", "Infinity", "-Infinity", "1e300", "-1e300"],
        finite_numeric,
    )
}

fn float(random: &mut StdRng) -> String {
    let edges = [
        "NaN",
        "Infinity",
        "-Infinity",
        "0",
        "-0",
        "5e-324",
        "1.7976931348623157e308",
        "0.1",
    ];
    edge_or(random, &edges, |random| decimal(random, 20, 20))
}

fn real(random: &mut StdRng) -> String {
    let edges = [
        "NaN",
        "Infinity",
        "-Infinity",
        "-0",
        "1e-45",
        "3.4028235e38",
        "0.1",
        "16777217",
    ];
    edge_or(random, &edges, |random| decimal(random, 9, 9))
}

/// Floats that add up with no rounding.
fn eighths(random: &mut StdRng) -> String {
    (f64::from(random.random_range(-800..800)) / 8.0).to_string()
}

fn integer(random: &mut StdRng) -> String {
    let edges = ["9223372036854775807", "-9223372036854775808", "0", "9007199254740993"];
    edge_or(random, &edges, |random| random.random_range(-5..5).to_string())
}

fn money(random: &mut StdRng) -> String {
    edge_or(random, &["0", "9.99", "10", "-1000.00", "1000000"], |random| {
        decimal(random, 6, 2)
    })
}

fn day(random: &mut StdRng) -> String {
    let year = pick(
        random,
        &["0001", "0044", "1969", "2031", "2031", "9999", "10000", "200000"],
    );
    format!(
        "{year}-{:02}-{:02}",
        random.random_range(1..=12),
        random.random_range(1..=28)
    )
}

fn clock(random: &mut StdRng) -> String {
    let fraction = pick(random, &["", "", ".5", ".000001"]);
    format!(
        "{:02}:{:02}:00{fraction}",
        random.random_range(0..24),
        random.random_range(0..2) * 30
    )
}

fn zone(random: &mut StdRng) -> String {
    pick(random, &["+00", "+02", "-08", "+05:30"])
}

const FAR_DATES: [&str; 6] = [
    "infinity",
    "-infinity",
    "9999-12-31",
    "4713-01-01 BC",
    "0044-03-15 BC",
    "0001-12-31 BC",
];

fn date(random: &mut StdRng) -> String {
    edge_or(random, &FAR_DATES, day)
}

fn timestamp(random: &mut StdRng) -> String {
    edge_or(random, &FAR_DATES, |random| {
        format!("{} {}", day(random), clock(random))
    })
}

fn instant(random: &mut StdRng) -> String {
    let edges = [
        "infinity",
        "-infinity",
        "9999-12-31 23:59:59.999999+00",
        "0044-03-15 12:00:00+00 BC",
    ];
    edge_or(random, &edges, |random| {
        format!("{} {}{}", day(random), clock(random), zone(random))
    })
}

fn interval(random: &mut StdRng) -> String {
    let edges = [
        "1 month",
        "30 days",
        "720 hours",
        "0",
        "-1 second",
        "1 year",
        "360 days",
        "P1DT2H",
        "01:30:00",
    ];
    edge_or(random, &edges, |random| {
        let [months, days, minutes] = [14, 40, 3000].map(|most| random.random_range(-most..most));
        format!("{months} months {days} days {minutes} minutes")
    })
}

fn time(random: &mut StdRng) -> String {
    edge_or(random, &["00:00", "24:00:00", "23:59:59.999999", "9:30"], clock)
}

fn time_with_zone(random: &mut StdRng) -> String {
    clock(random) + &zone(random)
}

fn address(random: &mut StdRng) -> String {
    let edges = [
        "0.0.0.0/0",
        "::",
        "::1",
        "::ffff:10.0.0.1",
        "2001:db8::1/32",
        "2001:db8::/64",
        "255.255.255.255",
    ];
    edge_or(random, &edges, |random| {
        let [first, last] = [0; 2].map(|_| pick(random, &["9", "10", "100"]));
        format!("{first}.0.0.{last}{}", pick(random, &["", "/8", "/24", "/30"]))
    })
}

/// `ends` is in order.
fn range(random: &mut StdRng, ends: &[&str]) -> String {
    edge_or(random, &["empty", "(,)"], |random| {
        let start = random.random_range(0..ends.len());
        let end = random.random_range(start..ends.len());
        let [start, end] = [start, end].map(|at| if random.random_ratio(1, 6) { "" } else { ends[at] });
        format!(
            "{}{start},{end}{}",
            pick(random, &["[", "("]),
            pick(random, &["]", ")"])
        )
    })
}

fn multirange(random: &mut StdRng) -> String {
    let ranges: Vec<String> = (0..random.random_range(0..3))
        .map(|_| range(random, &["-3", "1", "2", "9", "10"]))
        .collect();
    format!("{{{}}}", ranges.join(","))
}

fn text(random: &mut StdRng) -> String {
    let letters = [
        "a", "A", "b", "B", "ä", "Ä", "z", "é", "e", " ", "-", "_", "2", "10", "ß", "ss", "ж",
    ];
    (0..random.random_range(0..4)).map(|_| pick(random, &letters)).collect()
}

fn short_text(random: &mut StdRng) -> String {
    (0..random.random_range(0..3))
        .map(|_| pick(random, &["a", "A", " ", "é", "É", "!"]))
        .collect()
}

fn uuid(random: &mut StdRng) -> String {
    format!(
        "{}0000000-0000-4000-8000-00000000000{}",
        pick(random, &["0", "7", "8", "F"]),
        pick(random, &["1", "a"])
    )
}

struct Case {
    table: String,
    column_type: &'static str,
    generate: Generator,
}

impl Case {
    fn insert(&self, random: &mut StdRng, first: usize) -> String {
        let mut row = |id| match random.random_ratio(1, 8) {
            true => format!("({id}, NULL)"),
            false => format!("({id}, '{}')", (self.generate)(random)),
        };
        let rows: Vec<String> = (first..first + ROWS).map(&mut row).collect();
        format!("INSERT INTO {} VALUES {};", self.table, rows.join(", "))
    }

    /// Each as we say it, and as PostgreSQL does. Both give a list of ids.
    fn questions(&self, probes: &[String]) -> Vec<[String; 2]> {
        let mut clauses = vec![
            ["ORDER BY v".into(), "ORDER BY v NULLS FIRST, id".into()],
            ["ORDER BY v NULLS LAST, id".into(), "ORDER BY v, id".into()],
            [
                "ORDER BY v DESC NULLS FIRST, id DESC LIMIT 20".into(),
                "ORDER BY v DESC, id DESC LIMIT 20".into(),
            ],
            [
                "ORDER BY v DESC, id LIMIT 9".into(),
                "ORDER BY v DESC NULLS LAST, id LIMIT 9".into(),
            ],
        ];
        let mut filter =
            |ours: String, theirs: String| clauses.push([ours, theirs].map(|test| format!("WHERE {test} ORDER BY id")));
        for (probe, next) in probes.iter().zip(probes.iter().cycle().skip(1)) {
            for operator in ["<", "<=", "=", ">=", ">"] {
                filter(format!("v {operator} '{probe}'"), format!("v {operator} '{probe}'"));
            }
            filter(format!("!(v < '{probe}')"), format!("NOT v < '{probe}'"));
            filter(format!("v != '{probe}'"), format!("v IS DISTINCT FROM '{probe}'"));
            filter(
                format!("v IN ['{probe}', '{next}']"),
                format!("v IN ('{probe}', '{next}')"),
            );
            filter(
                format!("v IN '{probe}'..='{next}'"),
                format!("v BETWEEN '{probe}' AND '{next}'"),
            );
            // No index serves this one, and its constant is converted as each row is read.
            filter(format!("[v >= '{probe}'][0]"), format!("v >= '{probe}'"));
        }
        let table = &self.table;
        let whole = |[ours, theirs]: [String; 2]| {
            [
                format!("SELECT VALUE id.id() FROM {table} {ours}"),
                format!("SELECT id FROM {table} {theirs}"),
            ]
        };
        let mut questions: Vec<[String; 2]> = clauses.into_iter().map(whole).collect();
        questions.push([
            format!("(SELECT v, math::min(id.id()) * 1000 + count() AS n FROM {table} GROUP BY v ORDER BY n).n"),
            format!("SELECT min(id) * 1000 + count(*) FROM {table} GROUP BY v ORDER BY 1"),
        ]);
        questions
    }

    fn live_queries(&self, probes: &[String]) -> Vec<String> {
        let table = &self.table;
        vec![
            format!("v FROM {table} WHERE v = '{}'", probes[0]),
            format!("v FROM {table} WHERE v > '{}'", probes[1]),
            format!("v FROM {table} WHERE v <= '{}' ORDER BY v DESC LIMIT 5", probes[2]),
            format!("v FROM {table} ORDER BY v DESC NULLS FIRST LIMIT 12"),
            format!("count() AS n FROM {table} WHERE v < '{}' GROUP ALL", probes[3]),
        ]
    }
}

/// Gives the database and its sidecar, with half of each table's rows copied and half streamed.
async fn assert_agree(types: &[(&'static str, Generator)]) -> (Database, Sidecar) {
    let seed = setting("SEED", 1);
    let mut random = StdRng::seed_from_u64(seed);
    let case = |(at, (column_type, generate)): (usize, &(&'static str, Generator))| Case {
        table: format!("t{at}"),
        column_type,
        generate: *generate,
    };
    let cases: Vec<Case> = types.iter().enumerate().map(case).collect();
    let database = Database::new(TYPES);
    for case in &cases {
        database.run(&format!(
            "CREATE TABLE {} (id int PRIMARY KEY, v {}); {}",
            case.table,
            case.column_type,
            case.insert(&mut random, 0)
        ));
    }
    let tables: Vec<&str> = cases.iter().map(|case| case.table.as_str()).collect();
    let mut sidecar = Sidecar::of(&database, &tables).await;

    for case in &cases {
        let context = format!("{} with seed {seed}", case.column_type);
        let probes: Vec<String> = (0..PROBES).map(|_| (case.generate)(&mut random)).collect();
        let mut listener = sidecar.daemon.root().await;
        listener.hello().await;
        let mut replica = Replica::default();
        for query in case.live_queries(&probes) {
            replica.subscribe(&mut listener, Held::new(&query)).await;
        }
        replica.verify(&mut listener).await;
        database.run(&case.insert(&mut random, ROWS));
        database.run(&format!(
            "UPDATE {0} SET v = (SELECT v FROM {0} other WHERE other.id = {0}.id + 1) WHERE id % 7 = 0",
            case.table
        ));
        replica.verify(&mut listener).await;

        let questions = case.questions(&probes);
        let lists: Vec<String> = questions.iter().map(|[_, theirs]| format!("ARRAY({theirs})")).collect();
        let answers: Vec<Value> =
            serde_json::from_str(&database.run(&format!("SELECT json_build_array({})", lists.join(", ")))).unwrap();
        for preparation in ["1".into(), format!("DEFINE INDEX by_v ON {} FIELDS v", case.table)] {
            sidecar.read(&preparation).await;
            for ([ours, _], answer) in questions.iter().zip(&answers) {
                let found = sidecar.root.run(ours).await;
                let rows = || database.run(&format!("SELECT id, v FROM {} ORDER BY v, id", case.table));
                assert!(
                    found == *answer,
                    "{context}, after `{preparation}`: {ours}\n  ours: {found}\ntheirs: {answer}\n{}",
                    rows()
                );
            }
        }
        let plan = sidecar
            .root
            .run(&format!(
                "SELECT * FROM {} WHERE v > '{}' EXPLAIN",
                case.table, probes[0]
            ))
            .await;
        assert!(plan.to_string().contains("by_v"), "{context}: {plan}");
    }
    assert_eq!(sidecar.copies().await, cases.len() as f64);
    (database, sidecar)
}

/// `as_text` is how PostgreSQL writes a sum the way that we do.
async fn assert_sum(database: &Database, sidecar: &mut Sidecar, table: &str, as_text: &str) {
    let theirs = database.run(&format!("SET intervalstyle = iso_8601; SELECT {as_text} FROM {table}"));
    let ours = sidecar
        .read(&format!("SELECT math::sum(v) AS sum FROM {table} GROUP ALL"))
        .await;
    assert_eq!(ours, json!([{ "sum": theirs }]), "{table}");
}

/// For a sum that we send as a number, unless JSON has none for it. `normalized` gives one spelling of a number.
async fn assert_number_sum(database: &Database, sidecar: &mut Sidecar, table: &str, normalized: fn(&str) -> String) {
    let theirs = database.run(&format!("SELECT sum(v) FROM {table}"));
    let ours = sidecar
        .read(&format!("(SELECT math::sum(v) AS sum FROM {table} GROUP ALL)[0].sum"))
        .await;
    assert_eq!(
        normalized(ours.to_string().trim_matches('"')),
        normalized(&theirs),
        "{table}"
    );
}

#[tokio::test]
async fn numbers_agree_with_postgresql() {
    let (database, mut sidecar) = assert_agree(&[
        ("amount", finite_numeric),
        ("numeric", numeric),
        ("numeric(78, 0)", |random| digits(random, 78)),
        ("numeric(65, 30)", |random| decimal(random, 35, 30)),
        ("money", money),
        ("float8", float),
        ("int8", integer),
        ("int8", |random| (i64::MAX - random.random_range(0..9)).to_string()),
        ("int4", |random| random.random::<i32>().to_string()),
        ("float8", eighths),
        ("float4", eighths),
        ("float4", real),
    ])
    .await;
    for table in ["t6", "t7", "t8"] {
        assert_number_sum(&database, &mut sidecar, table, |text| {
            text.parse::<i128>().unwrap().to_string()
        })
        .await;
    }
    // PostgreSQL's sum of floats depends on the order of its rows, unless no step rounds or one row decides it.
    database.run("DELETE FROM t5 WHERE v NOT IN ('NaN', 'Infinity', '-Infinity', 0)");
    for table in ["t5", "t9", "t10"] {
        assert_number_sum(&database, &mut sidecar, table, |text| {
            text.parse::<f64>().unwrap().to_string()
        })
        .await;
    }
    for table in ["t0", "t1", "t2", "t3", "t4"] {
        assert_sum(&database, &mut sidecar, table, "sum(v)::numeric").await;
    }
}

#[tokio::test]
async fn times_agree_with_postgresql() {
    let (database, mut sidecar) = assert_agree(&[
        ("interval", interval),
        ("date", date),
        ("timestamp", timestamp),
        ("timestamptz", instant),
        ("time", time),
        ("timetz", time_with_zone),
    ])
    .await;
    assert_sum(&database, &mut sidecar, "t0", "sum(v)").await;
    let mean = database.run("SET intervalstyle = iso_8601; SELECT avg(v) FROM t0");
    let ours = sidecar.read("SELECT math::mean(v) AS mean FROM t0 GROUP ALL").await;
    assert_eq!(ours, json!([{ "mean": mean }]));
}

#[tokio::test]
async fn texts_agree_with_postgresql() {
    assert_agree(&[
        ("text", text),
        ("text COLLATE english", text),
        ("varchar(9) COLLATE swedish", text),
        ("text COLLATE german", text),
        ("text COLLATE counting", text),
        ("text COLLATE caseless", short_text),
        ("citext", short_text),
        ("char(3)", short_text),
        ("char(3) COLLATE german", short_text),
    ])
    .await;
}

#[tokio::test]
async fn labels_addresses_and_ranges_agree_with_postgresql() {
    assert_agree(&[
        ("level", |random| pick(random, &["low", "medium", "high"])),
        ("uuid", uuid),
        ("inet", address),
        ("int4range", |random| range(random, &["-3", "1", "2", "9", "10"])),
        ("numrange", |random| {
            range(random, &["-3", "1.0", "1.00", "9.5", "10", "1e40"])
        }),
        ("daterange", |random| {
            range(
                random,
                &["-infinity", "2031-03-04", "2031-03-05", "12000-01-01", "infinity"],
            )
        }),
        ("tstzrange", |random| {
            range(random, &["2031-03-04 10:00+02", "2031-03-04 09:00+00", "infinity"])
        }),
        ("int4multirange", multirange),
    ])
    .await;
}
