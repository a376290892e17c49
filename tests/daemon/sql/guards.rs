//! What a function or a view withholds stays withheld, however the query around it is optimized.

use serde_json::{Value, json};

use super::app::App;

const SCHEMA: &str = "
    CREATE TABLE notes (id int PRIMARY KEY, owner text, body text);
    INSERT INTO notes VALUES (1, 'member', 'mine'), (2, 'other', 'secret');
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON notes USING (lower(owner) = current_user);
    CREATE TABLE docs (id int PRIMARY KEY, token text, body text, wage int);
    CREATE INDEX ON docs (token);
    INSERT INTO docs VALUES (1, 'secret-a', 'secret one', 7), (2, 'secret-b', 'secret two', 9);
    CREATE TABLE admins (who uuid PRIMARY KEY);

    CREATE FUNCTION require_admin() RETURNS bool LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
        IF NOT EXISTS (SELECT FROM admins WHERE who = auth.uid()) THEN RAISE 'not an admin'; END IF;
        RETURN true;
    END $$;
    CREATE FUNCTION either_way() RETURNS bool LANGUAGE plpgsql
        AS 'BEGIN IF require_admin() THEN RETURN true; END IF; RETURN true; END';
    CREATE TABLE guarded (id int PRIMARY KEY);
    INSERT INTO guarded VALUES (1);
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE POLICY admins ON guarded USING (either_way());

    CREATE FUNCTION by_token(t text) RETURNS SETOF docs LANGUAGE sql SECURITY DEFINER
        AS 'SELECT * FROM docs WHERE token = t';
    CREATE FUNCTION is_after(guess text, n int) RETURNS int LANGUAGE plpgsql SECURITY DEFINER
        AS 'BEGIN IF EXISTS (SELECT FROM docs WHERE token > guess) THEN RETURN n; END IF; RETURN 0; END';
    CREATE FUNCTION unfiltered() RETURNS bigint LANGUAGE sql SET row_security = off AS 'SELECT count(*) FROM notes';
    CREATE VIEW shared WITH (security_barrier) AS SELECT id, body FROM docs WHERE token IN (SELECT who::text FROM admins);
    CREATE VIEW bands AS SELECT count(*) AS n FROM docs GROUP BY wage;
    GRANT SELECT ON notes, guarded, shared, bands TO member;";

/// Bodies of a SECURITY DEFINER function that gives an admin all documents.
const GUARDED_BODIES: [(&str, &str); 13] = [
    ("plpgsql", "BEGIN PERFORM require_admin(); RETURN QUERY TABLE docs; END"),
    (
        "plpgsql",
        "DECLARE ok bool; BEGIN ok := require_admin(); RETURN QUERY TABLE docs; END",
    ),
    (
        "plpgsql",
        "DECLARE ok bool := require_admin(); BEGIN RETURN QUERY TABLE docs; END",
    ),
    (
        "plpgsql",
        "DECLARE ok bool; BEGIN SELECT require_admin() INTO ok; RETURN QUERY TABLE docs; END",
    ),
    ("plpgsql", "BEGIN RETURN QUERY TABLE docs; PERFORM require_admin(); END"),
    ("sql", "SELECT docs.* FROM require_admin(), docs"),
    (
        "sql",
        "WITH guard AS (SELECT require_admin()) SELECT docs.* FROM guard, docs",
    ),
    ("sql", "SELECT docs.* FROM docs LEFT JOIN require_admin() ON true"),
    ("sql", "SELECT * FROM docs WHERE id = 1 OR require_admin()"),
    (
        "sql",
        "TABLE docs UNION ALL SELECT * FROM docs WHERE NOT require_admin()",
    ),
    (
        "sql",
        "SELECT id, token, body, CASE WHEN require_admin() THEN wage END FROM docs",
    ),
    (
        "plpgsql",
        "BEGIN RETURN QUERY SELECT id, token, body, require_admin()::int FROM docs; END",
    ),
    (
        "plpgsql",
        "BEGIN PERFORM require_admin(); RETURN QUERY SELECT * FROM docs ORDER BY id LIMIT 5; END",
    ),
];

#[tokio::test]
async fn a_guard_that_raises_holds_though_nothing_reads_its_result() {
    let mut schema = SCHEMA.to_owned();
    let mut queries = vec!["SELECT * FROM guarded".to_owned()];
    for (number, (language, body)) in GUARDED_BODIES.iter().enumerate() {
        let name = format!("docs_{number}()");
        schema +=
            &format!("CREATE FUNCTION {name} RETURNS SETOF docs LANGUAGE {language} SECURITY DEFINER AS '{body}';");
        queries.push(format!("SELECT id FROM {name}"));
        queries.push(format!("SELECT EXISTS (SELECT FROM {name} WHERE id = 1)"));
    }
    let app = App::start(&(schema + "INSERT INTO admins VALUES (person(2))")).await;
    let mut member = app.member(1).await;
    let mut admin = app.member(2).await;
    for query in &queries {
        let refusal = member.once(query, &[]).await.expect_err(query);
        assert_eq!(refusal.message, "not an admin", "{query}");
        assert_ne!(admin.once(query, &[]).await.expect(query), Vec::<Value>::new());
    }
    for number in 0..GUARDED_BODIES.len() {
        // The error must not depend on whether a hidden row matches.
        for condition in ["body::int > 0", "id = 99", "body > 'z'"] {
            let query = format!("SELECT id FROM docs_{number}() WHERE {condition}");
            let refusal = member.once(&query, &[]).await.expect_err(&query);
            assert_eq!(refusal.message, "not an admin", "{query}");
        }
    }
}

/// Views and functions that show a member nothing of `docs`, or of a note's body.
const WITHHOLDING: &str = "
    CREATE TABLE pub (id int PRIMARY KEY, n int);
    INSERT INTO pub VALUES (1, 1), (2, 2);
    CREATE TABLE acl (doc int PRIMARY KEY, who text);
    CREATE VIEW summary WITH (security_barrier) AS
        SELECT (SELECT max(body) FROM docs) AS last WHERE auth.jwt() ->> 'admin' = 'true';
    CREATE FUNCTION first_body(k int) RETURNS SETOF text LANGUAGE sql SECURITY DEFINER
        AS 'SELECT (SELECT body FROM docs WHERE id = 1) WHERE EXISTS (SELECT FROM acl WHERE doc = k)';
    CREATE VIEW listed WITH (security_barrier) AS
        SELECT docs.* FROM docs JOIN acl ON doc + 0 >= id + 0 WHERE lower(who) = 'me';
    CREATE VIEW checked WITH (security_barrier) AS SELECT require_admin() AS ok, id, body FROM docs;
    CREATE FUNCTION for_tenant() RETURNS SETOF docs LANGUAGE sql SECURITY DEFINER
        AS $$ WITH tenant AS MATERIALIZED (SELECT current_setting('app.tenant')::int) SELECT docs.* FROM tenant, docs $$;
    CREATE FUNCTION if_allowed(k int) RETURNS SETOF docs LANGUAGE plpgsql SECURITY DEFINER
        AS $$ BEGIN IF k > 0 THEN RAISE 'not an admin'; END IF; RETURN QUERY TABLE docs; END $$;

    CREATE TABLE keyed (id text PRIMARY KEY);
    INSERT INTO keyed VALUES ('x');
    ALTER TABLE keyed ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON keyed USING (id::uuid = auth.uid());
    CREATE VIEW mine WITH (security_barrier) AS SELECT docs.* FROM docs JOIN acl ON who = current_user;
    CREATE VIEW tagged WITH (security_barrier) AS SELECT body, generate_series(1, wage - 9) AS tag FROM docs;
    CREATE FUNCTION pair(OUT ok bool, OUT body text) LANGUAGE sql SECURITY DEFINER
        AS 'SELECT require_admin(), (SELECT body FROM docs WHERE id = 1)';
    GRANT SELECT ON keyed, mine, tagged TO member;

    GRANT SELECT ON notes TO keeper;
    INSERT INTO notes VALUES (3, 'keeper', 'kept');
    CREATE VIEW note_ids AS SELECT id FROM notes;
    CREATE FUNCTION note_body(k int) RETURNS text LANGUAGE sql SECURITY DEFINER AS 'SELECT body FROM notes WHERE id = k';
    ALTER VIEW note_ids OWNER TO keeper;
    ALTER FUNCTION note_body OWNER TO keeper;
    GRANT SELECT ON pub, summary, listed, checked, note_ids TO member;";

#[tokio::test]
async fn what_a_view_or_a_function_withholds_meets_no_expression_of_the_query() {
    let app = App::start(&format!("{SCHEMA} {WITHHOLDING}")).await;
    let mut member = app.member(1).await;
    let large = |column: &str| {
        let part = format!("repeat('a', CASE WHEN {column} > 'r' THEN 1000000 ELSE 1 END)");
        format!("num_nulls({})", vec![part; 90].join(", "))
    };
    let empty = [
        "SELECT id FROM pub WHERE EXISTS (SELECT FROM summary WHERE last::int > 0)".into(),
        "SELECT id FROM pub WHERE EXISTS (SELECT FROM first_body(id) body WHERE body::int > 0)".into(),
        format!(
            "SELECT pub.id FROM listed JOIN pub ON pub.id = {} WHERE listed.id = 1",
            large("body")
        ),
        format!(
            "SELECT pub.id FROM listed JOIN pub ON pub.n = {} WHERE listed.id = 1",
            large("body")
        ),
        "SELECT id FROM note_ids WHERE note_body(id) IS NOT NULL".into(),
        "SELECT FROM mine JOIN keyed ON keyed.id = CASE WHEN body > 'r' THEN 'x' END WHERE mine.id = 1".into(),
        "SELECT FROM mine, keyed WHERE mine.id = 1 AND body > 'r' AND keyed.id > 'a'".into(),
        "SELECT body FROM tagged WHERE body::int > 0".into(),
    ];
    for query in &empty {
        assert_eq!(member.once(query, &[]).await, Ok(Vec::new()), "{query:.100}");
    }
    for query in [
        "SELECT body FROM checked",
        "SELECT (pair()).body",
        "SELECT doc.id FROM pub, if_allowed(pub.n) doc WHERE doc.id = 99",
    ] {
        let refusal = member.once(query, &[]).await.expect_err(query);
        assert_eq!(refusal.message, "not an admin", "{query}");
    }
    // The query's own failure must not tell whether the view has begun with a hidden row.
    let mut answers = Vec::new();
    for guess in ["r", "t"] {
        let query = format!(
            "SELECT FROM (SELECT FROM pub WHERE id = 1 AND 1 / (n - 1) > 0) failing, mine WHERE mine.id = 1 AND body > '{guess}'"
        );
        answers.push(member.once(&query, &[]).await);
    }
    assert_eq!(answers[0], answers[1]);
    let refusal = member.once("SELECT body FROM for_tenant()", &[]).await.unwrap_err();
    assert_eq!(refusal.code, "42704");
}

#[tokio::test]
async fn a_definer_that_needs_a_setting_fails_without_it() {
    let bodies = [
        (
            "plpgsql",
            "BEGIN PERFORM @; RETURN QUERY SELECT '', token FROM docs; END",
        ),
        ("sql", "SELECT '', token FROM @, docs"),
        ("sql", "SELECT @, token FROM docs"),
        (
            "sql",
            "WITH one AS (SELECT @) SELECT '', token FROM one, one other, docs",
        ),
    ];
    let mut schema = SCHEMA.to_owned();
    for (number, (language, body)) in bodies.iter().enumerate() {
        let body = body.replace('@', "current_setting('app.admin')");
        schema += &format!(
            "CREATE FUNCTION docs_{number}() RETURNS TABLE (tenant text, secret text) LANGUAGE {language} SECURITY DEFINER AS $$ {body} $$;"
        );
    }
    let app = App::start(&schema).await;
    let mut member = app.member(1).await;
    for (number, (_, body)) in bodies.iter().enumerate() {
        let answer = member.once(&format!("SELECT secret FROM docs_{number}()"), &[]).await;
        assert_eq!(answer.expect_err(body).code, "42704", "{body}");
    }
}

#[tokio::test]
async fn whether_a_query_fails_does_not_depend_on_a_hidden_value() {
    let app = App::start(SCHEMA).await;
    let mut member = app.member(1).await;
    let long = "a".repeat(20_000);
    let mut queries = Vec::new();
    for relation in ["notes", "shared"] {
        let too_large = format!("replace(CASE WHEN body > 'r' THEN '{long}' ELSE '' END, 'a', '{long}')");
        queries.push(format!(
            "SELECT id FROM {relation} WHERE id = 2 AND length({too_large}) > 0"
        ));
        queries.push(format!(
            "SELECT id FROM {relation} WHERE id = 2 ORDER BY {too_large} LIMIT 1"
        ));
    }
    queries.push(
        "SELECT id FROM notes WHERE EXISTS (SELECT FROM by_token(body) doc WHERE doc.id = 2 AND doc.token::int > 0)"
            .into(),
    );
    for query in &queries {
        assert_eq!(member.once(query, &[]).await, Ok(Vec::new()), "{query:.80}");
    }
    for guess in ["a", "z"] {
        let query = format!(
            "SELECT FROM generate_series(0, 0) g, LATERAL (SELECT 1 / g AS n) x WHERE is_after('{guess}', n) = 0"
        );
        assert_eq!(member.once(&query, &[]).await.expect_err(guess).code, "22012");
    }
    assert_eq!(member.once("SELECT unfiltered()", &[]).await.unwrap_err().code, "42501");
    let negative = member
        .once("SELECT id FROM notes WHERE id = 1 LIMIT $1", &[json!(-1)])
        .await;
    assert_eq!(negative.unwrap_err().code, "2201W");
}

#[tokio::test]
async fn the_key_of_a_row_cannot_be_matched_with_that_of_a_guess() {
    let app = App::start(SCHEMA).await;
    let mut member = app.member(1).await;
    member.hold("SELECT * FROM bands").await;
    member
        .hold("SELECT DISTINCT wage FROM generate_series(1, 10) wage")
        .await;
    let [bands, guesses] = [0, 1].map(|place| &member.results[place].changes);
    assert_eq!((bands.len(), guesses.len()), (2, 10));
    for band in bands {
        assert!(guesses.iter().all(|guess| guess["record"] != band["record"]));
    }
}

#[tokio::test]
async fn a_short_query_cannot_make_a_huge_plan() {
    let app = App::start(SCHEMA).await;
    let mut member = app.member(1).await;
    let doubling = (1..28).map(|n| format!(", c{n} AS (SELECT ROW(a, a) AS a FROM c{})", n - 1));
    let records = format!(
        "WITH c0 AS (SELECT 1 AS a){} SELECT a FROM c27",
        String::from_iter(doubling)
    );
    assert_eq!(member.once(&records, &[]).await.unwrap_err().code, "54000");

    let greatest = |value: &str, times| format!("greatest({})", vec![value; times].join(", "));
    let joins = (1..4).map(|n| {
        format!(
            " JOIN notes t{n} ON t{n}.id = {}",
            greatest(&format!("t{}.id", n - 1), 300)
        )
    });
    let pins = format!("SELECT t3.id FROM notes t0{} WHERE t0.id = 1", String::from_iter(joins));
    let copies = format!(
        "SELECT (SELECT {} FROM (SELECT {} AS a) s) AS id",
        greatest("a", 5000),
        greatest("1", 4000)
    );
    for query in [pins, copies] {
        assert_eq!(member.once(&query, &[]).await, Ok(vec![json!({ "id": 1 })]));
    }
    assert!(app.daemon.memory("VmHWM:") < 400 << 20);
}
