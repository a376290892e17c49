//! Users, roles, record access and guests; and how a session's subscriptions end, or outlive its token.

use serde_json::{Value, json};

use crate::support::{Client, Daemon, JWT_KEY, PASSWORD, column, define_account, token};

async fn succeeds(client: &mut Client, query: &str) -> bool {
    let reply = client.call("query", json!([query])).await;
    reply["result"]
        .as_array()
        .is_some_and(|entries| entries.iter().all(|entry| entry["status"] == "OK"))
}

async fn signed_in(daemon: &Daemon, credentials: Value) -> (Client, Value) {
    let mut client = daemon.connect().await;
    let token = client.must("signin", json!([credentials])).await;
    (client, token)
}

#[tokio::test]
async fn a_role_holds_at_its_level_and_below_and_nowhere_else() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let places = ["NS app DB app", "NS app DB second", "NS other DB app"];
    for place in places {
        root.run(&format!(
            "USE {place}; CREATE t:1; DEFINE ACCESS probe ON DATABASE TYPE RECORD"
        ))
        .await;
    }
    for (level, at, footprint) in [
        ("ROOT", json!({}), 3),
        ("NAMESPACE", json!({ "ns": "app" }), 2),
        ("DATABASE", json!({ "ns": "app", "db": "app" }), 1),
    ] {
        for (rank, role) in ["VIEWER", "EDITOR", "OWNER"].into_iter().enumerate() {
            root.run(&format!(
                "DEFINE USER OVERWRITE u ON {level} PASSWORD 'p:{role}' ROLES {role}"
            ))
            .await;
            let mut credentials = at.clone();
            (credentials["user"], credentials["pass"]) = ("u".into(), format!("p:{role}").into());
            let token = signed_in(&daemon, credentials).await.1;
            let mut client = daemon.connect().await;
            client.must("authenticate", json!([token])).await;
            for (distance, place) in places.into_iter().enumerate() {
                for (least, query) in [
                    (0, "SELECT * FROM t"),
                    (0, "LIVE SELECT * FROM t"),
                    (0, "INFO FOR DB"),
                    (1, "IF !(UPDATE t:1 SET n += 1) { THROW 'refused' }"),
                    (1, "DEFINE TABLE OVERWRITE made"),
                    (2, "DEFINE ACCESS OVERWRITE probe ON DATABASE TYPE RECORD"),
                    (2, "REMOVE USER IF EXISTS nobody ON DATABASE"),
                ] {
                    let (query, is_allowed) = (format!("USE {place}; {query}"), distance < footprint && rank >= least);
                    assert_eq!(
                        succeeds(&mut client, &query).await,
                        is_allowed,
                        "{level} {role}: {query}"
                    );
                }
            }
            assert_eq!(succeeds(&mut client, "INFO FOR ROOT").await, level == "ROOT");
            assert_eq!(
                succeeds(&mut client, "REMOVE USER IF EXISTS nobody ON ROOT").await,
                (level, role) == ("ROOT", "OWNER")
            );
        }
    }
    let info = root.run("RETURN [(INFO FOR ROOT), (INFO FOR DB)]").await.to_string();
    assert!(!info.contains("argon2") && !info.contains(JWT_KEY), "{info}");
    for wrong in [
        json!({ "user": "u", "pass": "p:VIEWER" }),
        json!({ "user": "nobody", "pass": "" }),
        json!({ "ns": "other", "user": "u", "pass": "p:OWNER" }),
    ] {
        assert_eq!(
            root.call("signin", json!([wrong])).await["error"]["details"]["details"]["kind"],
            "InvalidAuth"
        );
    }
}

#[tokio::test]
async fn a_jwt_access_gives_the_claimed_role_and_skips_row_rules() {
    let daemon = Daemon::start().await;
    let define = format!(
        "CREATE t:1; DEFINE ACCESS service ON DATABASE TYPE JWT ALGORITHM HS256 KEY '{JWT_KEY}'
         AUTHENTICATE {{ IF $token.iss != 'us' {{ THROW 'Wrong issuer' }} }}"
    );
    daemon.root().await.run(&define).await;
    for (roles, writes) in [
        (Value::Null, false),
        (json!(["Viewer"]), false),
        (json!(["Viewer", "Editor"]), true),
    ] {
        let mut claims = json!({ "ac": "service", "iss": "us" });
        if roles.is_array() {
            claims["rl"] = roles;
        }
        let mut service = daemon.with_claims(claims).await;
        assert_eq!(
            service.run("RETURN [$auth, $access, t:1.id]").await,
            json!([null, "service", "t:1"])
        );
        assert_eq!(service.run("!!(CREATE t)").await, writes);
    }
    for (claims, why) in [
        (json!({ "ac": "service" }), "Wrong issuer"),
        (json!({ "ac": "service", "iss": "us", "id": "user:1" }), "TYPE RECORD"),
        (json!({ "ac": "service", "iss": "us", "rl": ["King"] }), "`rl`"),
    ] {
        let reply = daemon
            .connect()
            .await
            .call("authenticate", json!([token(claims)]))
            .await;
        assert!(reply["error"]["message"].as_str().unwrap().contains(why), "{reply}");
    }
}

#[tokio::test]
async fn record_users_sign_up_and_sign_in() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE TABLE user SCHEMAFULL PERMISSIONS FOR select, update WHERE id = $auth.id;
         DEFINE FIELD email ON user TYPE string ASSERT string::is_email($value);
         DEFINE FIELD password ON user TYPE string PERMISSIONS NONE;
         DEFINE FIELD enabled ON user TYPE bool DEFAULT true;
         DEFINE INDEX email ON user FIELDS email UNIQUE;
         DEFINE ACCESS user ON DATABASE TYPE RECORD
             SIGNUP (CREATE user SET email = $email, password = crypto::argon2::generate($password))
             SIGNIN (SELECT * FROM user WHERE email = $email AND crypto::argon2::compare(password, $password))
             AUTHENTICATE { IF !$auth.enabled { THROW 'This user is not enabled' }; RETURN $auth; }
             DURATION FOR TOKEN 15m, FOR SESSION 12h",
    )
    .await;
    let credentials = |password| json!([{ "ns": "app", "db": "app", "ac": "user", "email": "ann@example.com", "password": password }]);
    let (mut first, mut second) = (daemon.connect().await, daemon.connect().await);
    let token = first.must("signup", credentials("like:record")).await;
    let row = first.must("info", json!([])).await;
    assert_eq!(
        row,
        json!({ "id": row["id"], "email": "ann@example.com", "enabled": true })
    );
    assert_eq!(
        first
            .run("RETURN [$token.exp - $token.iat, $session.exp - $token.iat >= 43199]")
            .await,
        json!([900, true])
    );
    for method in ["signup", "signin"] {
        let error = second.call(method, credentials("wrong")).await["error"].take();
        assert!(
            error["code"] == -32002 && !error.to_string().contains("ann@"),
            "{error}"
        );
    }
    for (method, params) in [("signin", credentials("like:record")), ("authenticate", json!([token]))] {
        second.must(method, params.clone()).await;
        assert_eq!(second.run("SELECT * FROM ONLY $auth").await, row);
        root.run("UPDATE user SET enabled = false").await;
        let error = second.call(method, params).await["error"].take();
        assert!(
            error["kind"] == "Thrown" && error["message"].as_str().unwrap().contains("not enabled"),
            "{error}"
        );
        root.run("UPDATE user SET enabled = true").await;
    }
    for query in [
        "DEFINE TABLE mine",
        "INFO FOR DB",
        "REMOVE TABLE user",
        "CREATE unknown; SELECT * FROM unknown",
        "OPTION IMPORT",
        "LET $auth = user:1",
    ] {
        assert!(!succeeds(&mut first, query).await, "{query}");
    }
}

#[tokio::test]
async fn guests_are_kept_out_unless_let_in_and_then_get_what_the_rules_allow() {
    let closed = Daemon::start().await;
    assert!(closed.connect().await.error("RETURN 1").await.contains("auth.guests"));
    let daemon = Daemon::with_config("auth.guests = true").await;
    let (mut root, mut guest, mut other) = (daemon.root().await, daemon.connect().await, daemon.connect().await);
    root.run("DEFINE TABLE post PERMISSIONS FOR select WHERE public OR ($auth AND owner = $auth)")
        .await;
    guest.must("use", json!(["app", "app"])).await;
    let id = guest.run("LIVE SELECT VALUE id FROM post").await;
    assert!(other.call("kill", json!([id])).await["error"].is_object());
    root.run("CREATE post:1 SET public = true; CREATE post:2").await;
    assert_eq!(guest.run("CREATE post:3 SET public = true").await, json!([]));
    assert_eq!(column(&guest.settle().await, "result"), json!(["post:1"]));
    assert!(!succeeds(&mut guest, "DEFINE TABLE mine").await);
    guest.must("use", json!(["new", "new"])).await;
    assert_eq!(
        root.run("RETURN object::keys((INFO FOR ROOT).namespaces)").await,
        json!(["app"])
    );
}

#[tokio::test]
async fn nobody_reaches_another_namespace_or_database() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE USER owner ON DATABASE PASSWORD 'p' ROLES OWNER").await;
    for place in [["other", "app"], ["app", "other"]] {
        root.must("use", json!(place)).await;
        root.run(&format!(
            "DEFINE TABLE t PERMISSIONS FULL; CREATE t:1 SET v = 'SECRET'; DEFINE PARAM $p VALUE 'SECRET';
             DEFINE FUNCTION fn::f() {{ 'SECRET' }}; LIVE SELECT * FROM t; LIVE SELECT * FROM t WHERE v = 'SECRET';
             {}",
            define_account()
        ))
        .await;
        // The same record id, and a flow that an outsider could join.
        let mut local = daemon
            .with_claims(json!({ "ns": place[0], "db": place[1], "id": "user:1" }))
            .await;
        let live = local.run("LIVE SELECT * FROM t").await;
        let owner = signed_in(
            &daemon,
            json!({ "ns": "app", "db": "app", "user": "owner", "pass": "p" }),
        )
        .await
        .0;
        for mut outsider in [daemon.user("user:1").await, owner] {
            outsider.hello().await;
            outsider.must("use", json!(place)).await;
            for query in [
                "SELECT * FROM t",
                "RETURN t:1.v",
                "UPDATE t:1 SET v = 1",
                "CREATE t",
                "fn::f()",
                "INFO FOR TABLE t",
                "REMOVE TABLE t",
                "LIVE SELECT * FROM t",
                "LIVE SELECT * FROM t SYNC",
                "EXPLAIN LIVE SELECT * FROM t",
                "LIVE CHANGES FOR DATABASE",
                "LIVE CHANGES FOR TABLE t CURSOR c",
                &format!("KILL u{live}"),
            ] {
                assert!(!succeeds(&mut outsider, query).await, "{place:?}: {query}");
            }
            assert!(
                !outsider
                    .call("query", json!(["RETURN $p"]))
                    .await
                    .to_string()
                    .contains("SECRET")
            );
            assert!(outsider.call("token", json!(["user:1"])).await["error"].is_object());
        }
    }
}

#[tokio::test]
async fn a_minted_token_acts_as_the_record_and_only_editors_mint() {
    let daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.connect().await);
    root.run("DEFINE TABLE user PERMISSIONS FOR select WHERE id = $auth; CREATE user:1, user:2; DEFINE USER v ON ROOT PASSWORD 'p'").await;
    let claims = json!({ "team": "red", "id": "user:2", "db": "other", "exp": 1 });
    let minted = root
        .must("token", json!(["user:1", { "duration": "10m", "claims": claims }]))
        .await;
    user.must("authenticate", json!([minted])).await;
    assert_eq!(
        user.run("RETURN [(SELECT VALUE id FROM user), $access, $token.team, $token.exp - $token.iat]")
            .await,
        json!([["user:1"], "account", "red", 600])
    );
    let mut viewer = signed_in(&daemon, json!({ "user": "v", "pass": "p" })).await.0;
    viewer.must("use", json!(["app", "app"])).await;
    for client in [&mut user, &mut viewer] {
        assert_eq!(client.call("token", json!(["user:2"])).await["error"]["code"], -32002);
    }
    assert!(root.call("token", json!(["user:1", { "duration": "2d" }])).await["error"].is_object());
}

#[tokio::test]
async fn a_session_ends_when_its_token_expires_unless_it_has_a_fresh_one() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FULL").await;
    let (mut ending, mut renewed) = (daemon.user("user:1").await, daemon.user("user:1").await);
    let id = ending.run("LIVE SELECT * FROM t").await;
    renewed.run("LIVE SELECT * FROM t").await;
    let (lasting, mut lifetime) = (json!([token(json!({ "id": "user:1" }))]), 500);
    // On a busy machine a short token can expire before it has been used. Then a longer one is tried.
    let expires = loop {
        let expires = jiff::Timestamp::now().as_millisecond() + lifetime;
        let brief = json!([token(json!({ "id": "user:1", "exp": expires as f64 / 1e3 }))]);
        renewed.call("authenticate", brief.clone()).await;
        renewed.must("authenticate", lasting.clone()).await;
        if ending.call("authenticate", brief).await["error"].is_null() {
            break expires;
        }
        renewed = daemon.user("user:1").await;
        renewed.run("LIVE SELECT * FROM t").await;
        lifetime *= 2;
    };
    let killed = ending.notification().await;
    assert!(jiff::Timestamp::now().as_millisecond() >= expires - 1);
    assert_eq!(
        json!([killed["id"], killed["action"], killed["reason"]]),
        json!([id, "KILLED", "EXPIRED"])
    );
    root.run("CREATE t:1").await;
    assert_eq!(
        ending.call("query", json!(["RETURN 1"])).await["error"]["details"]["details"]["kind"],
        "SessionExpired"
    );
    ending.must("authenticate", lasting).await;
    assert!(ending.settle().await.is_empty());
    assert_eq!(column(&renewed.settle().await, "action"), json!(["CREATE"]));
}

#[tokio::test]
async fn removing_a_user_or_an_access_method_ends_its_sessions_at_that_commit() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FULL").await;
    for revocation in [
        "REMOVE USER u ON DATABASE",
        "DEFINE USER OVERWRITE u ON DATABASE PASSWORD 'new'",
        "REMOVE ACCESS account ON DATABASE",
    ] {
        root.run("DEFINE USER OVERWRITE u ON DATABASE PASSWORD 'p'").await;
        let (mut client, token) = match revocation.contains("USER") {
            true => signed_in(&daemon, json!({ "ns": "app", "db": "app", "user": "u", "pass": "p" })).await,
            false => (daemon.user("user:1").await, token(json!({ "id": "user:1" })).into()),
        };
        client.run("LIVE SELECT VALUE n FROM t").await;
        root.run(&format!("CREATE t SET n = 1; {revocation}; CREATE t SET n = 2"))
            .await;
        assert_eq!(client.notification().await["result"], 1, "{revocation}");
        assert_eq!(client.notification().await["reason"], "REVOKED", "{revocation}");
        assert!(client.error("RETURN 1").await.contains("removed or changed"));
        assert!(client.call("authenticate", json!([token])).await["error"].is_object());
        client
            .must("signin", json!([{ "user": "root", "pass": PASSWORD }]))
            .await;
        assert!(client.settle().await.is_empty());
    }
}

#[tokio::test]
async fn fresh_tokens_under_write_load_leave_no_gap_or_repeat_and_a_changed_claim_counts() {
    let daemon = Daemon::with_config("storage.sync = false").await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FOR select WHERE team = $token.team")
        .await;
    let claims = |team: &str, round: usize| json!({ "id": "user:1", "team": team, "jti": round });
    let (mut user, mut steady) = (
        daemon.with_claims(claims("red", 0)).await,
        daemon.with_claims(claims("red", 0)).await,
    );
    for client in [&mut user, &mut steady] {
        client.run("LIVE SELECT n, team FROM t").await;
    }
    // Each commit has a row for either team, so exactly one must arrive whichever token is in force.
    let burst = "{ LET $n = (UPSERT ONLY count:1 SET n += 1).n; INSERT INTO t [{ n: $n, team: 'red' }, { n: $n, team: 'blue' }] };";
    let teams = ["red", "blue", "blue", "red"].repeat(4);
    for (round, team) in teams.iter().enumerate() {
        root.send(json!({ "method": "query", "params": [burst.repeat(19)] }))
            .await;
        user.must("authenticate", json!([token(claims(team, round))])).await;
        root.frame().await.unwrap();
        root.run(burst).await;
    }
    let numbers = json!((1..=20 * teams.len()).collect::<Vec<_>>());
    for (mut client, teams) in [(user, teams.clone()), (steady, vec!["red"; teams.len()])] {
        let rows: Vec<Value> = client
            .settle()
            .await
            .iter()
            .map(|frame| frame["result"].clone())
            .collect();
        assert_eq!(column(&rows, "n"), numbers, "Complete");
        assert_eq!(
            rows.chunks(20)
                .map(|round| round[19]["team"].clone())
                .collect::<Value>(),
            json!(teams),
            "Permitted"
        );
    }
}

#[tokio::test]
async fn another_identity_or_signing_out_ends_subscriptions_without_a_word() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FULL").await;
    let other = json!([token(json!({ "id": "user:2" }))]);
    for (method, params) in [
        ("authenticate", other.clone()),
        ("invalidate", json!([])),
        ("reset", json!([])),
    ] {
        let mut user = daemon.user("user:1").await;
        user.run("LIVE SELECT * FROM t").await;
        let txn = user.must("begin", json!([])).await;
        user.must(method, params).await;
        root.run("CREATE t").await;
        user.must("authenticate", other.clone()).await;
        assert!(user.settle().await.is_empty(), "{method}");
        assert_eq!(user.call("commit", json!([txn])).await["error"]["code"], -32603);
    }
}
