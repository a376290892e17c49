//! The config file, the environment, and the defaults.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lqrouter::config::{Config, load};
use serde_json::json;

use crate::cli_support::{Running, command, finish, folder, run};
use crate::support::Daemon;

fn loaded(text: &str, environment: &[(&str, &str)]) -> Result<Config, String> {
    let folder = folder(&[("config.toml", text), ("secret", "\u{feff}from a file\r\n")]);
    let environment = environment
        .iter()
        .map(|(name, value)| (format!("LQROUTER_{name}"), value.to_string()));
    load(Some(&folder.path().join("config.toml")), environment).map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_bad_file_stops_serve_and_check_with_the_cause() {
    let cases: [(&str, &[&str]); 14] = [
        (
            "[[auth.providers]]\njwks_url = 'http://localhost/'\nissuer = 'a'",
            &["`audience = ", "`require = "],
        ),
        (
            "[[auth.providers]]\njwks_url = 'http://localhost/'\naudience = ''\nrequire = {}",
            &["any other app"],
        ),
        (
            "[[auth.providers]]\njwks_url = 'http://localhost/'\nrequire = { iss = 'a' }",
            &["any other app"],
        ),
        ("follow = 'postgres://u:hunter2@db/app'", &["line 1", "`follow`"]),
        (
            "[follow]\nurl_file = 'postgres://u:hunter2@db/app'",
            &["`follow.url_file` takes the path"],
        ),
        (
            "[server]\r\n\r\nhearbeat = '1s'",
            &["config.toml, line 3", "`server.hearbeat`", "Did you mean `heartbeat`"],
        ),
        ("[Server]", &["line 1", "Did you mean `server`"]),
        ("[storage]\nsync = 'yes'", &["line 2", "`storage.sync`"]),
        ("[auth]\nroot_password = hunter2", &["line 2"]),
        ("[events]\nretention = 'long'", &["line 2", "`events.retention`"]),
        ("[limits]\noutbox = 4", &["`limits.outbox`", "16MiB"]),
        ("[log]\nlevel = 'loud'", &["`log.level`"]),
        (
            "[server]\nadmin_listen = '8001'",
            &["`server.admin_listen`", "host and a port"],
        ),
        ("[server]\ntls_cert = 'no.pem'\ntls_key = 'no.pem'", &["no.pem"]),
    ];
    for (text, phrases) in cases {
        for name in ["serve", "check"] {
            let ended = finish(&mut command(folder(&[("config.toml", text)]).path(), &[name]), "").await;
            ended.failed(1, phrases);
            assert!(!ended.err.contains("hunter2"));
        }
    }
}

#[test]
fn a_file_that_was_pasted_from_a_page_loads_and_its_strings_are_kept() {
    let config = loaded(
        "```toml\r[schema]\r\u{a0}database\u{a0}=\u{a0}'a\u{a0}b' # it's\r```\r",
        &[],
    )
    .unwrap();
    assert_eq!(config.schema.database, "a\u{a0}b");
    let error = loaded("```\n[schema]\ndatabase = “a”\n```", &[]).unwrap_err();
    assert!(error.contains("line 3") && error.contains("straight quotes"), "{error}");
}

#[test]
fn the_environment_wins_and_its_errors_name_the_variable() {
    let environment = [
        ("STORAGE__SYNC", "FALSE"),
        ("ROUTER__WORKERS", "3"),
        ("SERVER__ALLOWED_ORIGINS", "https://a.example, https://b.example"),
        ("AUTH__ROOT_PASSWORD", "1234"),
    ];
    let config = loaded(
        "[router]\nworkers = 1\n[auth]\nroot_password_file = 'secret'",
        &environment,
    )
    .unwrap();
    assert_eq!((config.storage.sync, config.router.workers), (false, 3));
    assert_eq!(
        config.server.allowed_origins.unwrap(),
        ["https://a.example", "https://b.example"]
    );
    assert_eq!(config.auth.root_password.unwrap().0, "1234");
    let near = loaded(
        "",
        &[
            ("SERVER_ADMIN_LISTEN", "127.0.0.1:1"),
            ("SERVICE_HOST", "x"),
            ("SERVER_PORT", "1"),
        ],
    )
    .unwrap();
    assert!(
        matches!(&near.warnings().collect::<Vec<_>>()[..], [only] if only.ends_with("LQROUTER_SERVER__ADMIN_LISTEN"))
    );
    let error = loaded("", &[("SERVER__LISTN", "x")]).unwrap_err();
    assert!(
        error.starts_with("LQROUTER_SERVER__LISTN") && error.contains("Did you mean `listen`"),
        "{error}"
    );
}

#[test]
fn files_saved_on_windows_are_read_beside_the_config() {
    let config = loaded("\u{feff}[auth]\r\nroot_password_file = 'secret'\r\n", &[]).unwrap();
    assert_eq!(config.auth.root_password.unwrap().0, "from a file");
    assert!(config.storage.path.is_absolute());
    assert!(
        loaded("[auth]\nroot_password = 'a'\nroot_password_file = 'secret'", &[])
            .unwrap_err()
            .contains("not both")
    );
    assert!(
        loaded("[auth]\nroot_password_file = 'absent'", &[])
            .unwrap_err()
            .contains("absent")
    );
}

#[tokio::test]
async fn with_no_config_it_is_closed_and_commands_still_get_in() {
    assert_eq!(Config::default().server.listen, "127.0.0.1:8000");
    let folder = folder(&[]);
    let bare = |arguments: &[&str]| {
        let mut command = command(folder.path(), arguments);
        command.env_remove("LQROUTER_AUTH__ROOT_PASSWORD");
        command
    };
    let (file, mut passwords) = (folder.path().join("data/root_password"), Vec::new());
    for _ in 0..2 {
        let mut daemon = Running::start(&mut bare(&["serve"]));
        daemon.until(|_, log| log.contains("listening")).await;
        let write = "DEFINE TABLE OVERWRITE t PERMISSIONS FULL; UPSERT t:1";
        assert_eq!(
            finish(&mut bare(&["sql", write]), "").await.json(),
            json!([[{ "id": "t:1" }]])
        );
        let url = fs::read_to_string(folder.path().join("data/url")).unwrap();
        finish(&mut bare(&["sql", "--url", &url, "SELECT * FROM t"]), "")
            .await
            .failed(1, &["Not enough permissions"]);
        let password = fs::read_to_string(&file).unwrap();
        daemon.signal("TERM");
        assert!(password.len() > 32 && !daemon.ended().await.err.contains(password.trim()));
        passwords.push(password);
    }
    assert_eq!(passwords[0], passwords[1]);
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn the_sample_runs_the_readme_on_the_demo_schema() {
    let folder = folder(&[("config.toml", include_str!("../../config.toml"))]);
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/migrations"),
        folder.path().join("migrations"),
    )
    .unwrap();
    let daemon = Daemon::in_folder(folder).await;
    let examples = |name: &str| {
        let start = format!("scripts/lqrouter {name} ");
        let lines = include_str!("../../README.md")
            .lines()
            .filter_map(|line| line.strip_prefix(&start));
        lines
            .map(|quoted| quoted[1..].split(&quoted[..1]).next().unwrap())
            .collect::<Vec<_>>()
    };
    let token = run(&daemon, &["token", "users:member"]).await.succeeded();
    let mut watch = Running::start(&mut command(
        &daemon.path(""),
        &["watch", "--token", &token, examples("watch")[0]],
    ));
    watch.lines(1).await;
    for (at, op) in ["enter", "leave"].into_iter().enumerate() {
        run(&daemon, &["sql", examples("sql")[at]]).await.succeeded();
        assert_eq!(watch.lines(at + 2).await[at + 1]["op"], op);
    }
}

#[test]
fn every_key_is_in_the_manual_and_in_the_sample() {
    let keys = |header: &str| {
        let error = loaded(&format!("{header}\nunknown = 1"), &[]).unwrap_err();
        error
            .split_once("The keys here are ")
            .unwrap()
            .1
            .split(", ")
            .map(String::from)
            .collect::<Vec<_>>()
    };
    for header in keys("")
        .iter()
        .map(|name| format!("[{name}]"))
        .chain(["[[auth.providers]]".into()])
    {
        let mut sections = include_str!("../../docs/configuration.md").split("\n## ");
        let section = sections
            .find(|section| section.starts_with(&format!("`{header}`")))
            .unwrap_or_default();
        for key in keys(&header) {
            assert!(
                section.contains(&format!("`{key}`")),
                "docs/configuration.md lacks `{key}` under {header}"
            );
            assert!(
                include_str!("../../config.toml").contains(key.trim_end_matches("_file")),
                "config.toml lacks {key}"
            );
        }
    }
}
