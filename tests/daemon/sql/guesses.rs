//! An error tells nothing of a guess at a hidden value, and no row gets past a guard that fails in PostgreSQL.

use serde_json::json;

use super::app::{App, person};
use super::listed::{assert_answers_as_postgres, comparable};
use super::seeded::referee::{self, Referee};
use super::viewer::{Answer, Viewer};

/// A member may read only the copies, and `mine`.
const SCHEMA: &str = "
    CREATE TABLE secret (id int PRIMARY KEY, owner int, pw text);
    INSERT INTO secret VALUES (1, 1, 'mine'), (2, 2, 'hunter2');
    CREATE TABLE teams (id int PRIMARY KEY, secret int, team text);
    INSERT INTO teams VALUES (1, 1, '1'), (2, 2, '1');
    CREATE TABLE secret_copy (LIKE secret INCLUDING ALL); INSERT INTO secret_copy TABLE secret;
    CREATE TABLE teams_copy (LIKE teams INCLUDING ALL); INSERT INTO teams_copy TABLE teams;
    CREATE TABLE mine (id int PRIMARY KEY);
    INSERT INTO mine VALUES (1);
    GRANT SELECT ON secret_copy, teams_copy, mine TO member;
    CREATE FUNCTION my_team() RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN
        IF auth.jwt() ->> 'team' IS NULL THEN RAISE 'no team'; END IF;
        RETURN auth.jwt() ->> 'team';
    END $$;";

/// Each gives the user's team, and fails for one who has none.
const GUARDS: [&str; 3] = [
    "my_team()",
    "current_setting(coalesce(auth.jwt() ->> 'setting', 'app.unset'))",
    "coalesce(auth.jwt() ->> 'team', 'none')::int::text",
];

const BODIES: [&str; 6] = [
    "SELECT pw FROM {secret} WHERE {guard} = '1'",
    "SELECT pw FROM {secret} s JOIN {teams} t ON t.secret = s.id WHERE team = {guard}",
    "SELECT pw FROM (SELECT pw FROM {secret} UNION ALL SELECT pw FROM {secret}) s WHERE {guard} = '1'",
    "SELECT pw FROM (SELECT pw FROM {secret} GROUP BY pw) s WHERE {guard} = '1'",
    "SELECT pw FROM {secret} GROUP BY pw HAVING {guard} = '1'",
    "SELECT pw FROM (SELECT pw FROM {secret} ORDER BY id LIMIT 5) s WHERE {guard} = '1'",
];

/// How to define each around a body, and how to read it.
const WRAPPERS: [(&str, &str); 4] = [
    (
        "CREATE VIEW {name} WITH (security_barrier) AS {body}; GRANT SELECT ON {name} TO member;",
        "{name}",
    ),
    (
        "CREATE FUNCTION {name}() RETURNS TABLE (pw text) LANGUAGE sql SECURITY DEFINER AS $$ {body} $$;",
        "{name}()",
    ),
    (
        "CREATE FUNCTION {name}() RETURNS SETOF text LANGUAGE plpgsql SECURITY DEFINER
            AS $$ BEGIN RETURN QUERY {body}; END $$;",
        "{name}() AS found (pw)",
    ),
    (
        "CREATE TABLE {name} (pw text PRIMARY KEY);
        INSERT INTO {name} SELECT pw FROM secret;
        ALTER TABLE {name} ENABLE ROW LEVEL SECURITY;
        CREATE POLICY listed ON {name} USING (EXISTS (SELECT FROM ({body_on_copies}) b WHERE b.pw = {name}.pw));
        GRANT SELECT ON {name} TO member;",
        "{name}",
    ),
];

async fn once_and_live(viewer: &mut Viewer, query: &str) -> [Answer; 2] {
    viewer.hold(query).await;
    let live = viewer.results.last().unwrap().answer();
    [viewer.once(query, &[]).await, live]
}

/// Each of `relations` has `hunter2` in its column `pw`, and fails in PostgreSQL for a user with no team.
async fn assert_guarded(schema: &str, relations: &[String]) {
    let app = App::start(&format!("{SCHEMA} {schema} {}", referee::FUNCTIONS)).await;
    let mut referee = Referee::new(&app.database);
    let mut outsider = app.member(1).await;
    let mut insider = Viewer::new(json!({ "role": "member", "sub": person(2), "team": "1", "setting": "app.team" }));
    insider.connect(&app.daemon).await;
    for relation in relations {
        let [right, wrong] = ["hunter2", "nope"].map(|guess| format!("SELECT pw FROM {relation} WHERE pw = '{guess}'"));
        referee.ask(&[&outsider.claims, &insider.claims], &[&right]);
        let refusal = referee.answer().expect_err(&right);
        let rows = referee.answer().expect(&right);
        assert!(!rows.is_empty(), "{right}");

        let [once, live] = once_and_live(&mut outsider, &right).await;
        assert_eq!(comparable(once.clone()), Err(refusal.code), "{right}");
        assert!(live.is_err(), "LIVE {right}");
        assert_eq!(once_and_live(&mut outsider, &wrong).await, [once, live], "{wrong}");
        for answer in once_and_live(&mut insider, &right).await {
            assert_eq!(answer.as_ref(), Ok(&rows), "{right}");
        }
    }
}

#[tokio::test]
async fn every_guard_fails_alike_for_a_right_and_a_wrong_guess() {
    let mut schema = String::new();
    let mut relations = Vec::new();
    for (guard_number, guard) in GUARDS.iter().enumerate() {
        for (body_number, body) in BODIES.iter().enumerate() {
            let body = body.replace("{guard}", guard);
            let on = |secret, teams| body.replace("{secret}", secret).replace("{teams}", teams);
            for (wrapper_number, (definition, relation)) in WRAPPERS.iter().enumerate() {
                let name = format!("guard_{guard_number}_body_{body_number}_wrapper_{wrapper_number}");
                schema += &definition
                    .replace("{name}", &name)
                    .replace("{body}", &on("secret", "teams"))
                    .replace("{body_on_copies}", &on("secret_copy", "teams_copy"));
                relations.push(relation.replace("{name}", &name));
            }
        }
    }
    assert_guarded(&schema, &relations).await;
}

#[tokio::test]
async fn a_guard_holds_though_its_value_is_never_read() {
    let both = "RETURN QUERY SELECT s.pw FROM secret s UNION ALL SELECT team FROM teams";
    let bodies = [
        ("plpgsql", format!("BEGIN PERFORM @; {both}; END")),
        (
            "plpgsql",
            format!("DECLARE team_id text; BEGIN team_id := @; {both}; END"),
        ),
        ("plpgsql", format!("BEGIN IF @ = '1' THEN {both}; END IF; END")),
        ("plpgsql", format!("BEGIN {both}; PERFORM @; END")),
        (
            "plpgsql",
            format!("BEGIN PERFORM FROM teams WHERE team = @; {both}; END"),
        ),
        (
            "plpgsql",
            format!("DECLARE n int; BEGIN n := coalesce(auth.jwt() ->> 'team', 'none'); {both}; END"),
        ),
        ("sql", "SELECT pw FROM secret, CAST(@ AS text)".into()),
    ];
    let mut schema = String::new();
    let mut relations = Vec::new();
    for (number, guard) in GUARDS.iter().enumerate() {
        for (place, (language, body)) in bodies.iter().enumerate() {
            let name = format!("guard_{number}_body_{place}()");
            let body = body.replace('@', guard);
            schema += &format!(
                "CREATE FUNCTION {name} RETURNS SETOF text LANGUAGE {language} SECURITY DEFINER AS $$ {body} $$;"
            );
            relations.push(format!("{name} AS found (pw)"));
        }
        schema += &format!(
            "CREATE FUNCTION required_{number}() RETURNS text LANGUAGE plpgsql SECURITY DEFINER
                AS $$ BEGIN RETURN {guard}; END $$;
            CREATE VIEW view_{number} AS SELECT pw, required_{number}() AS team FROM secret;
            GRANT SELECT ON view_{number} TO member;
            CREATE FUNCTION output_{number}() RETURNS TABLE (pw text, team text) LANGUAGE sql SECURITY DEFINER
                AS $$ SELECT pw, {guard} FROM secret $$;"
        );
        relations.push(format!("output_{number}()"));
        // A RAISE in a view's select list is reached only for the rows that the query asks for, as in PostgreSQL.
        if *guard != "my_team()" {
            relations.push(format!("view_{number}"));
        }
    }
    schema += "CREATE FUNCTION divided() RETURNS TABLE (pw text, n int) LANGUAGE sql SECURITY DEFINER
        AS $$ SELECT pw, 1 / (auth.jwt() ->> 'team' IS NOT NULL)::int FROM secret $$;";
    relations.push("divided()".into());
    assert_guarded(&schema, &relations).await;
}

/// `unlocked(2)` raises, and quotes a hidden value.
const LOCKED: &str = "
    CREATE FUNCTION unlocked(wanted int) RETURNS bool LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
    DECLARE word text;
    BEGIN
        SELECT pw INTO word FROM secret WHERE id = wanted;
        IF word <> 'mine' THEN RAISE '% is locked', word; END IF;
        RETURN true;
    END $$;
    CREATE FUNCTION deny() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE 'denied'; END $$;
    CREATE FUNCTION is_team(wanted int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
        RETURN current_setting('app.unset')::int = wanted;
    EXCEPTION WHEN OTHERS THEN RETURN wanted = 1;
    END $$;
    CREATE FUNCTION owned_by(who int) RETURNS TABLE (id int) LANGUAGE sql SECURITY DEFINER
        AS 'SELECT id FROM secret WHERE owner = who AND id IN (1, 2)';
    CREATE FUNCTION shares() RETURNS TABLE (id int, share int) LANGUAGE sql SECURITY DEFINER
        AS 'SELECT id, 1 / (2 - owner) FROM secret';
    CREATE VIEW unread AS SELECT id, 1 / (2 - owner) AS share, current_setting('app.unset') FROM secret;
    GRANT SELECT ON unread TO member;";

#[tokio::test]
async fn what_fails_on_a_row_meets_only_the_rows_that_it_does_in_postgresql() {
    let policies = [
        ("always", "unlocked(id)"),
        ("by_case", "CASE WHEN owner = 1 THEN unlocked(id) ELSE false END"),
        ("after_owner", "owner = 1 AND unlocked(id)"),
        ("before_owner", "unlocked(id) AND owner = 1"),
        ("else_denied", "CASE WHEN owner < 3 THEN true ELSE deny() END"),
        ("caught", "is_team(owner)"),
    ];
    let mut schema = format!("{SCHEMA} {LOCKED}");
    let mut queries = String::new();
    for (table, policy) in policies {
        schema += &format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, owner int);
            INSERT INTO {table} VALUES (1, 1), (2, 2);
            ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own ON {table} USING ({policy});
            GRANT SELECT ON {table} TO member;"
        );
        queries += &format!("SELECT * FROM {table} WHERE id = 1\nSELECT * FROM {table} WHERE id = 2\n");
    }
    queries += "SELECT * FROM mine m WHERE EXISTS (SELECT FROM owned_by(m.id) x JOIN always ON always.id = x.id)
        SELECT id FROM shares() WHERE id = 1
        SELECT id FROM unread";
    assert_answers_as_postgres(&schema, &queries, "DELETE FROM always WHERE id = 2").await;
}
