//! Users who have a PostgreSQL role and no row: who they are, and what their sessions may do.

use serde_json::{Value, json};

use crate::cli_support::{command, finish, folder};
use crate::support::signer::Signer;
use crate::support::{Client, Daemon, JWT_KEY, column};

const FAR: u64 = 4_102_444_800;

/// A provider for the tokens that have this audience.
pub fn provider(audience: &str, keys: &str) -> String {
    format!(
        "[[auth.providers]]\nname = '{audience}'\nalgorithm = 'HS256'\nkey = '{JWT_KEY}'\naudience = '{audience}'\n{keys}\n"
    )
}

/// The audience is `app` unless the claims have another.
pub fn signed(claims: Value) -> String {
    let mut all = json!({ "aud": "app", "exp": FAR });
    all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
    Signer::Secret(JWT_KEY.into()).sign("HS256", "", &all)
}

async fn start() -> (Daemon, Client) {
    let config = [
        "auth.guests = true\nauth.guest_role = 'visitor'\n".into(),
        provider(
            "app",
            "roles = ['member', 'admin']\nsettings = { 'App.Tenant' = 'org.id', 'app.plan' = 'plan' }",
        ),
        provider("one", "roles = ['reader']\nrole_claim = 'meta.role'"),
        provider("rows", "roles = ['member']\nrecord = 'users'"),
    ];
    let daemon = Daemon::with_config(&config.concat()).await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE TABLE doc PERMISSIONS FOR select WHERE owner = $auth OR role = $token.role;
        CREATE doc:member SET role = 'member'; CREATE doc:admin SET role = 'admin'; CREATE doc:ann SET owner = users:ann;
        CREATE users:ann",
    )
    .await;
    (daemon, root)
}

async fn enter(daemon: &Daemon, token: impl Into<Value>) -> Client {
    let mut client = daemon.connect().await;
    client.must("authenticate", json!([token.into()])).await;
    client
}

async fn refusal(client: &mut Client, method: &str, params: Value) -> String {
    let reply = client.call(method, params).await;
    reply["error"]["message"].as_str().expect("it is refused").into()
}

#[tokio::test]
async fn a_token_gives_a_role_and_settings() {
    let (daemon, _) = start().await;
    let claims = json!({
        "aud": "app", "exp": FAR, "role": "member", "sub": "ann", "SUB": "bob", "org": { "id": 7 }, "plan": null,
        "https://app.example/x": 1,
    });
    let mut ann = enter(&daemon, signed(claims.clone())).await;
    let settings = json!({
        "request.jwt.claims": claims.to_string(),
        "request.jwt.claim.aud": "app",
        "request.jwt.claim.exp": FAR.to_string(),
        "request.jwt.claim.role": "member",
        "request.jwt.claim.sub": "ann",
        "request.jwt.claim.org": r#"{"id":7}"#,
        "request.jwt.claim.plan": "null",
        "app.tenant": "7",
    });
    assert_eq!(
        ann.run("$session.postgres").await,
        json!({ "role": "member", "settings": settings })
    );
    assert_eq!(
        ann.run("[$auth = NONE, $access, $token.org.id]").await,
        json!([true, "app", 7])
    );
    // Rules apply with no `use`, and a missing `$auth` owns no row that has no owner.
    assert_eq!(ann.run("SELECT VALUE id FROM doc").await, json!(["doc:member"]));
    for query in ["INFO FOR DB", "INFO FOR LIVE", "USE DB other; SELECT * FROM doc"] {
        assert!(ann.error(query).await.contains("Not enough permissions"), "{query}");
    }

    let mut only = enter(&daemon, signed(json!({ "aud": "one" }))).await;
    assert_eq!(only.run("$session.postgres.role").await, "reader");
    let mut with_row = enter(&daemon, signed(json!({ "aud": "rows", "sub": "ann" }))).await;
    assert_eq!(
        with_row.run("[$auth, $session.postgres.role]").await,
        json!(["users:ann", "member"])
    );

    let guest = json!({
        "role": "visitor",
        "settings": { "request.jwt.claims": r#"{"role":"visitor"}"#, "request.jwt.claim.role": "visitor" },
    });
    assert_eq!(daemon.connect().await.run("$session.postgres").await, guest);
    only.must("invalidate", json!([])).await;
    assert_eq!(only.run("$session.postgres").await, guest);
}

#[tokio::test]
async fn a_token_must_pick_a_listed_role() {
    let config = provider("app", "roles = ['member', 'admin']");
    let daemon = Daemon::with_config(&config).await;
    let mut client = daemon.connect().await;
    for (claims, phrase) in [
        (json!({}), "no `role` claim"),
        (json!({ "role": "postgres" }), "not one of the provider's `roles`"),
        (json!({ "role": ["member"] }), "one role"),
        (json!({ "role": "member", "sub": "a\0" }), "U+0000"),
    ] {
        let message = refusal(&mut client, "authenticate", json!([signed(claims)])).await;
        assert!(message.contains(phrase), "{message}");
    }
}

#[tokio::test]
async fn subscriptions_belong_to_the_subject_whatever_the_role() {
    let (daemon, mut root) = start().await;
    let token = |sub: Option<&str>, role: &str| signed(json!({ "sub": sub, "role": role }));
    let mut ann = enter(&daemon, token(Some("ann"), "member")).await;
    let id = ann.run("LIVE SELECT * FROM doc").await;
    assert!(root.run("INFO FOR LIVE").await.to_string().contains("ann as member"));
    ann.must("authenticate", json!([token(Some("ann"), "admin")])).await;
    root.run("UPDATE doc SET n = 1").await;
    assert_eq!(column(&ann.settle().await, "record"), json!(["doc:admin"]));

    let mut bob = enter(&daemon, token(Some("bob"), "admin")).await;
    assert!(
        refusal(&mut bob, "kill", json!([id]))
            .await
            .contains("no such live query")
    );
    let mut ann_elsewhere = enter(&daemon, token(Some("ann"), "member")).await;
    ann_elsewhere.must("kill", json!([id])).await;

    bob.run("LIVE SELECT * FROM doc").await;
    bob.must("authenticate", json!([token(Some("cy"), "admin")])).await;
    root.run("UPDATE doc SET n = 2").await;
    assert!(bob.settle().await.is_empty());

    let mut nameless = enter(&daemon, token(None, "member")).await;
    let mut another = enter(&daemon, token(None, "member")).await;
    let id = nameless.run("LIVE SELECT * FROM doc").await;
    assert!(
        refusal(&mut another, "kill", json!([id]))
            .await
            .contains("no such live query")
    );
    nameless.must("kill", json!([id])).await;
}

#[tokio::test]
async fn an_editor_mints_a_token_for_a_listed_role() {
    let (daemon, mut root) = start().await;
    let claims = r#"{"iss": "x", "org": {"id": 12345678901234567890123.50}}"#;
    let minted = root
        .must("token", json!([null, { "role": "member", "claims": claims }]))
        .await;
    let mut member = enter(&daemon, minted).await;
    let settings = member.run("$session.postgres.settings").await;
    assert_eq!(settings["app.tenant"], "12345678901234567890123.50");
    assert_eq!(settings["request.jwt.claim.iss"], "x");
    assert_eq!(member.run("SELECT VALUE id FROM doc").await, json!(["doc:member"]));

    let at = "2024-01-01T01:00:00.000+01:00";
    let options = json!({ "role": "visitor", "claims": { "at": at } });
    let mut visitor = enter(&daemon, root.must("token", json!(["users:ann", options])).await).await;
    assert_eq!(
        visitor.run("$session.postgres.settings").await["request.jwt.claim.at"],
        at
    );
    assert_eq!(visitor.run("$auth").await, "users:ann");

    for (options, phrase) in [
        (json!({}), "a record or for a role"),
        (json!({ "role": "postgres" }), "`roles`"),
        (json!({ "role": "member", "claims": [] }), "must be an object"),
        (
            json!({ "role": "member", "claims": { "role": "admin" } }),
            "another role",
        ),
        (json!({ "role": "member", "duration": "2d" }), "24h"),
    ] {
        let message = refusal(&mut root, "token", json!([null, options])).await;
        assert!(message.contains(phrase), "{message}");
    }

    let for_admin = json!([null, { "role": "admin" }]);
    assert!(
        refusal(&mut member, "token", for_admin.clone())
            .await
            .contains("Not enough permissions")
    );
    let mut editors = Vec::new();
    for database in ["other", "app"] {
        root.run(&format!(
            "USE DB {database}; DEFINE USER ed ON DATABASE PASSWORD 'p' ROLES EDITOR"
        ))
        .await;
        let mut editor = daemon.connect().await;
        editor
            .must(
                "signin",
                json!([{ "ns": "app", "db": database, "user": "ed", "pass": "p" }]),
            )
            .await;
        editors.push(editor);
    }
    assert!(
        refusal(&mut editors[0], "token", for_admin.clone())
            .await
            .contains("Not enough permissions")
    );
    let mut admin = enter(&daemon, editors[1].must("token", for_admin).await).await;
    admin.run("LIVE SELECT * FROM doc").await;
    root.run("REMOVE USER ed ON DATABASE").await;
    assert_eq!(admin.notification().await["reason"], "REVOKED");
}

#[tokio::test]
async fn a_mistake_in_the_config_names_its_fix() {
    let under_postgres = "[follow]\nurl = 'postgres://localhost/app'\npermissions = 'postgres'\n";
    for (text, phrase) in [
        (provider("app", "roles = []"), "`roles = ["),
        (provider("app", "role_claim = 'r'"), "`roles = ["),
        (provider("app", "settings = { 'app.t' = 't' }"), "`roles = ["),
        (provider("app", "roles = ['none']"), "CREATE ROLE"),
        (provider("app", "roles = ['a']\nfield = 'f'"), "`record = "),
        (
            provider("app", "roles = ['a']\nsettings = { role = 'r' }"),
            "dots between",
        ),
        (
            provider("app", "roles = ['a']\nsettings = { app.t = 't' }"),
            "in quotes",
        ),
        (provider("app", under_postgres), "can read no mirror"),
        ("auth.guest_role = 'anon'".into(), "`auth.guests = true`"),
    ] {
        let folder = folder(&[("config.toml", &text)]);
        finish(&mut command(folder.path(), &["serve"]), "")
            .await
            .failed(1, &[phrase]);
    }
}
