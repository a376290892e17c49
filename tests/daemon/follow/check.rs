//! `lqrouter check` under PostgreSQL's permissions.

use super::{Database, Sidecar, lqrouter};
use crate::support::Daemon;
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

/// Gives its standard output and its standard error.
fn propose(database: &Database) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    // As `> config.toml` leaves it, before the command starts.
    std::fs::write(folder.path().join("config.toml"), "").unwrap();
    let mut command = Daemon::command(folder.path());
    let output = command.args(["check", "--url", &database.url()]).output().unwrap();
    let [config, remarks] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{remarks}");
    (config, remarks)
}

#[tokio::test]
async fn it_goes_from_a_url_to_a_config_that_works() {
    let database = app();
    let (config, text) = propose(&database);
    assert!(config.contains(r#"# roles = ["member"]"#), "{config}");
    assert!(!lqrouter(&config, &["check"]).0);
    for expected in [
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

    for sql in text.lines().filter(|line| !line.starts_with("--")) {
        database.run(sql);
    }
    let (again, text) = propose(&database);
    assert_eq!(again, config);
    assert!(text.contains("ready to be followed"), "{text}");
    assert!(lqrouter(&config, &["check"]).0);
    let mut sidecar = Sidecar::start(&config).await;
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
