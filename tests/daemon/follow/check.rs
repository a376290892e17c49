//! `lqrouter check` under PostgreSQL's permissions.

use super::{Database, Sidecar, lqrouter};
use crate::support::postgres::Cluster;

const APP: &str = "CREATE ROLE member; CREATE SCHEMA private; GRANT USAGE ON SCHEMA private TO member;
    CREATE TABLE private.seats (id int PRIMARY KEY, team int, person text); CREATE TABLE private.keys (id int PRIMARY KEY);
    CREATE TABLE notes (id int PRIMARY KEY, team int); CREATE TABLE lottery (id int PRIMARY KEY);
    CREATE TABLE prices (id int PRIMARY KEY); CREATE TABLE keyless (n int);
    CREATE FUNCTION private.teams() RETURNS SETOF int SECURITY DEFINER LANGUAGE sql
        AS $$ SELECT team FROM private.seats WHERE person = current_setting('app.person') $$;
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON notes USING (team IN (SELECT private.teams()));
    ALTER TABLE lottery ENABLE ROW LEVEL SECURITY; CREATE POLICY luck ON lottery USING (random() < 0.5);
    GRANT SELECT ON notes, lottery, prices TO member";

fn app() -> Database {
    let database = Cluster::start().database(APP);
    database.run(&format!(
        "REVOKE ALL ON ALL TABLES IN SCHEMA public, private FROM {}",
        database.name
    ));
    database
}

#[tokio::test]
async fn it_goes_from_a_url_to_a_config_that_works() {
    let database = app();
    let (is_ready, text) = lqrouter("", &["check", "--url", &database.url()]);
    assert!(!is_ready);
    for expected in [
        r#"# roles = ["member"]"#,
        "The policies of public.notes read private.seats",
        "The policy 'luck' of public.lottery cannot be compiled, which closes that table to member",
        "Every row of public.prices can be read by member",
        "The table public.keyless is left out",
        r#"GRANT SELECT ON "private"."seats""#,
        "BYPASSRLS;",
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
    assert!(
        !text.contains("private.keys") && !text.contains("'own'") && !text.contains("not followed"),
        "{text}"
    );

    let (config, rest) = text.split_once("-- Under that config:").unwrap();
    for sql in rest
        .lines()
        .filter(|line| line.ends_with(';') && !line.starts_with("--"))
    {
        database.run(sql);
    }
    let (is_ready, again) = lqrouter("", &["check", "--url", &database.url()]);
    assert!(is_ready && again.starts_with(config), "{again}");
    let mut sidecar = Sidecar::start(config).await;
    let info = sidecar.read("INFO FOR TABLE private_seats").await;
    assert!(info["indexes"].get("person_mirrored").is_some(), "{info}");
}

#[test]
fn it_says_which_table_a_policy_lacks_and_which_role_is_missing() {
    let database = app();
    let auth = "[auth]\nguests = true\nguest_role = 'member'
        [[auth.providers]]\njwks_url = 'https://auth.example/keys'\naudience = 'app'\nroles = ['nobody']";
    let config = format!("{}permissions = 'postgres'\n{auth}", database.section(&["notes"]));
    let (_, text) = lqrouter(&config, &["check"]);
    for expected in [
        "The policies of public.notes read private.seats, which is not followed",
        "The policy 'own' of public.notes cannot be compiled",
        "The role 'nobody' of `[auth]` does not exist",
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
    assert!(!text.contains("luck"), "{text}");
}
