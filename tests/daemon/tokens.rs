//! Which tokens are accepted: algorithms, key sets and identity providers.

use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::signer::{KeyServer, Signer};
use crate::support::{Daemon, JWT_KEY, token};

const FAR: u64 = 4_102_444_800;

fn claims(access: &str) -> Value {
    json!({ "ns": "app", "db": "app", "ac": access, "id": "user:1", "exp": FAR })
}

/// `$auth` after authenticating, or the innermost kind of the refusal.
async fn verdict(daemon: &Daemon, token: &str) -> Value {
    let mut client = daemon.connect().await;
    let error = client.call("authenticate", json!([token])).await["error"].take();
    let kinds = [
        &error["details"]["details"]["kind"],
        &error["details"]["kind"],
        &error["kind"],
    ];
    match kinds.into_iter().find(|kind| kind.is_string()) {
        Some(kind) => kind.clone(),
        None => client.run("RETURN $auth").await,
    }
}

#[tokio::test]
async fn every_algorithm_verifies_and_issues_and_takes_no_other_key_or_algorithm() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    for family in [
        "HS256 HS384 HS512",
        "RS256 RS384 RS512 PS256 PS384 PS512",
        "ES256",
        "ES384",
        "EdDSA",
    ] {
        let (signer, stranger) = (Signer::new(&family[..5]), Signer::new(&family[..5]));
        for algorithm in family.split(' ') {
            let define = format!(
                "DEFINE ACCESS OVERWRITE a ON DATABASE TYPE RECORD SIGNIN (user:2)
                 WITH JWT ALGORITHM {algorithm} KEY $public WITH ISSUER KEY $private"
            );
            let indented = signer.verifying_key().replace('\n', "\r\n    ");
            root.run_with(&define, json!({ "public": indented, "private": signer.issuing_key() }))
                .await;
            let sign = |signer: &Signer, algorithm| signer.sign(algorithm, "", &claims("a"));
            assert_eq!(
                verdict(&daemon, &sign(&signer, algorithm)).await,
                "user:1",
                "{algorithm}"
            );
            let issued = daemon
                .connect()
                .await
                .must("signin", json!([{ "ns": "app", "db": "app", "ac": "a" }]))
                .await;
            assert_eq!(
                verdict(&daemon, issued.as_str().unwrap()).await,
                "user:2",
                "{algorithm}"
            );
            let other = if algorithm == "HS256" { "HS512" } else { "HS256" };
            let sibling = family
                .split(' ')
                .find(|sibling| *sibling != algorithm)
                .unwrap_or("RS256");
            let confused = sign(&Signer::Secret(signer.verifying_key()), other);
            for refused in [
                sign(&stranger, algorithm),
                sign(&signer, sibling),
                sign(&signer, "none"),
                confused,
            ] {
                assert_eq!(
                    verdict(&daemon, &refused).await,
                    "InvalidAuth",
                    "{algorithm}: {refused}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_key_that_cannot_work_is_refused_when_it_is_defined() {
    let daemon = Daemon::start().await;
    let (mut root, signer) = (daemon.root().await, Signer::new("ES256"));
    let (public, private, other) = (
        signer.verifying_key(),
        signer.issuing_key(),
        Signer::new("ES256").issuing_key(),
    );
    for (clause, why) in [
        ("ALGORITHM RS256 KEY 'not PEM'".into(), "PEM public key"),
        (format!("ALGORITHM RS256 KEY '{public}'"), "PEM public key"),
        (format!("ALGORITHM HS256 KEY '{public}'"), "shared secret"),
        (format!("ALGORITHM ES256 KEY '{private}'"), "is a private key"),
        (
            format!("ALGORITHM ES256 KEY '{public}' WITH ISSUER KEY '{public}'"),
            "PEM private key",
        ),
        (
            format!("ALGORITHM ES256 KEY '{public}' WITH ISSUER KEY '{other}'"),
            "one pair",
        ),
        ("ALGORITHM HS256 KEY ''".into(), "not empty"),
        ("URL 'jwks.json'".into(), "https URL"),
    ] {
        let message = root
            .error(&format!("DEFINE ACCESS a ON DATABASE TYPE RECORD WITH JWT {clause}"))
            .await;
        assert!(message.contains(why), "{clause}: {message}");
    }
}

#[tokio::test]
async fn an_expired_unsigned_or_edited_token_is_refused_and_the_session_stays_as_it_was() {
    let daemon = Daemon::start().await;
    let (good, other) = (token(json!({ "id": "user:1" })), token(json!({ "id": "user:2" })));
    let (parts, other): (Vec<_>, Vec<_>) = (good.split('.').collect(), other.split('.').collect());
    let mut user = daemon.user("user:7").await;
    for (refused, kind) in [
        (
            token(json!({ "id": "user:1", "exp": jiff::Timestamp::now().as_second() })),
            "TokenExpired",
        ),
        (token(json!({ "id": "user:1", "exp": null })), "InvalidAuth"),
        (token(json!({ "id": "user:1", "nbf": FAR - 1 })), "InvalidAuth"),
        (token(json!({ "id": "user:1", "nbf": "tomorrow" })), "InvalidAuth"),
        (token(json!({})), "InvalidAuth"),
        (token(json!({ "id": "not a record" })), "InvalidAuth"),
        (token(json!({ "id": "user:(DELETE user)" })), "InvalidAuth"),
        (
            token(json!({ "id": "user:1", "minted_by": ["", "", "root"] })),
            "InvalidAuth",
        ),
        (
            token(json!({ "id": "root", "ns": null, "db": null, "ac": null })),
            "InvalidAuth",
        ),
        (format!("{}.{}.", parts[0], parts[1]), "InvalidAuth"),
        (format!("eyJhbGciOiJub25lIn0.{}.", parts[1]), "InvalidAuth"),
        ([parts[0], other[1], parts[2]].join("."), "InvalidAuth"),
        (token(json!({ "id": "user:1", "ac": "missing" })), "Internal"),
        (token(json!({ "id": "user:1", "ns": "other" })), "Internal"),
        ("a.b.c".into(), "Internal"),
    ] {
        assert_eq!(verdict(&daemon, &refused).await, kind, "{refused}");
        user.call("authenticate", json!([refused])).await;
        assert_eq!(user.run("RETURN $auth").await, "user:7");
    }
    let spelled = json!({ "NS": "app", "https://surrealdb.com/database": "app", "https://surrealdb.com/ac": "account",
        "https://surrealdb.com/record": "user:3", "exp": FAR, "org": "org:1" });
    user.must(
        "authenticate",
        json!([Signer::Secret(JWT_KEY.into()).sign("HS256", "", &spelled)]),
    )
    .await;
    assert_eq!(
        user.run("RETURN [$token, $access, $session.rd, type::is_string($token.org)]")
            .await,
        json!([{ "NS": "app", "DB": "app", "AC": "account", "ID": "user:3", "exp": FAR, "org": "org:1" }, "account", "user:3", true])
    );
}

#[tokio::test]
async fn an_issuers_clock_may_be_30_seconds_ahead() {
    let daemon = Daemon::start().await;
    for (claim, ahead, expected) in [
        ("nbf", 29, "user:1"),
        ("iat", 29, "user:1"),
        ("nbf", 55, "InvalidAuth"),
        ("iat", 55, "InvalidAuth"),
        ("exp", -1, "TokenExpired"),
    ] {
        let token = token(json!({ "id": "user:1", claim: jiff::Timestamp::now().as_second() + ahead }));
        assert_eq!(verdict(&daemon, &token).await, expected, "{claim} {ahead}");
    }
}

#[tokio::test]
async fn a_token_that_needs_an_extension_is_refused() {
    let daemon = Daemon::start().await;
    let sign = |header: Value| Signer::Secret(JWT_KEY.into()).sign_with_header(&header, &claims("account"));
    assert_eq!(
        verdict(&daemon, &sign(json!({ "alg": "HS256", "own": 1 }))).await,
        "user:1"
    );
    for critical in [json!(["own"]), json!([]), json!("own"), json!(null)] {
        let token = sign(json!({ "alg": "HS256", "own": 1, "crit": critical }));
        assert_eq!(verdict(&daemon, &token).await, "InvalidAuth", "{critical}");
    }
}

#[tokio::test]
async fn a_key_set_is_read_as_providers_write_it() {
    let [rsa, curve, edwards, wrapping] = ["RS256", "ES256", "EdDSA", "ES256"].map(Signer::new);
    let mut signed = rsa.jwk("signed");
    let modulus = BASE64_URL_SAFE_NO_PAD.decode(signed["n"].as_str().unwrap()).unwrap();
    signed["n"] = BASE64_URL_SAFE.encode([&[0], &modulus[..]].concat()).into();
    signed["e"] = "AAEAAQ".into();
    let mut not_for_signatures = wrapping.jwk("wrapping");
    not_for_signatures["key_ops"] = json!(["wrapKey"]);
    let keys = json!([signed, curve.jwk("twin"), edwards.jwk("twin"), not_for_signatures]);
    let (daemon, _server) = with_key_set(Some(keys)).await;
    for (signer, header, expected) in [
        (&rsa, json!({ "alg": "RS256", "kid": "signed" }), "user:1"),
        (&curve, json!({ "alg": "ES256", "kid": "twin" }), "user:1"),
        (&edwards, json!({ "alg": "EdDSA", "kid": "twin" }), "user:1"),
        (&curve, json!({ "alg": "ES256" }), "user:1"),
        (&wrapping, json!({ "alg": "ES256" }), "InvalidAuth"),
        (&wrapping, json!({ "alg": "ES256", "kid": "wrapping" }), "InvalidAuth"),
    ] {
        assert_eq!(
            verdict(&daemon, &signer.sign_with_header(&header, &claims("a"))).await,
            expected,
            "{header}"
        );
    }
}

#[tokio::test]
async fn a_public_key_with_no_audience_takes_no_token_that_is_for_some_app() {
    let signer = Signer::new("ES256");
    let config = format!(
        "[[auth.providers]]\nalgorithm = 'ES256'\nkey = '''{}'''",
        signer.verifying_key()
    );
    let daemon = Daemon::with_config(&config).await;
    daemon.root().await.run("CREATE users:ada").await;
    let mut claims = json!({ "sub": "ada", "exp": FAR });
    assert_eq!(verdict(&daemon, &signer.sign("ES256", "", &claims)).await, "users:ada");
    claims["aud"] = "another-app".into();
    assert_eq!(
        verdict(&daemon, &signer.sign("ES256", "", &claims)).await,
        "InvalidAuth"
    );
}

async fn with_key_set(keys: Option<Value>) -> (Daemon, KeyServer) {
    let (daemon, server) = (Daemon::start().await, KeyServer::start(keys).await);
    daemon
        .root()
        .await
        .run(&format!(
            "DEFINE ACCESS a ON DATABASE TYPE RECORD WITH JWT URL '{}'",
            server.url
        ))
        .await;
    (daemon, server)
}

#[tokio::test]
async fn a_key_set_is_fetched_once_and_again_when_its_keys_rotate() {
    let [old, new, secret] = ["ES256", "EdDSA", "HS256"].map(Signer::new);
    let (daemon, server) = with_key_set(Some(json!([{ "kty": "future" }, old.jwk("old"), secret.jwk("secret")]))).await;
    let (old_token, new_token) = (
        old.sign("ES256", "old", &claims("a")),
        new.sign("EdDSA", "new", &claims("a")),
    );
    assert_eq!(
        json!(join_all((0..10).map(|_| verdict(&daemon, &old_token))).await),
        json!(vec!["user:1"; 10])
    );
    for (signer, algorithm, id) in [
        (&secret, "HS256", "secret"),
        (&new, "EdDSA", "old"),
        (&old, "RS256", "old"),
    ] {
        assert_eq!(
            verdict(&daemon, &signer.sign(algorithm, id, &claims("a"))).await,
            "InvalidAuth"
        );
    }
    assert_eq!(server.fetches(), 1);
    server.publish(Some(json!([new.jwk("new")])));
    assert_eq!(
        verdict(&daemon, &new_token).await,
        "user:1",
        "a new key works at the first try"
    );
    assert_eq!(verdict(&daemon, &old_token).await, "InvalidAuth");
}

#[tokio::test]
async fn in_an_outage_known_keys_serve_and_others_are_told_to_try_again() {
    let ((daemon, server), signer) = (with_key_set(None).await, Signer::new("ES384"));
    let (known, unknown) = (
        signer.sign("ES384", "a", &claims("a")),
        signer.sign("ES384", "b", &claims("a")),
    );
    assert_eq!(verdict(&daemon, &known).await, "Unavailable");
    server.publish(Some(json!([signer.jwk("a")])));
    assert_eq!(verdict(&daemon, &known).await, "user:1");
    server.publish(None);
    assert_eq!(verdict(&daemon, &unknown).await, "Unavailable");
    assert_eq!(verdict(&daemon, &known).await, "user:1");
}

#[tokio::test]
async fn providers_tokens_are_taken_as_they_are() {
    let (rsa, secret) = (Signer::new("RS256"), Signer::new("HS256"));
    let mut encrypting = rsa.jwk("k");
    (encrypting["use"], encrypting["alg"], encrypting["n"]) = ("enc".into(), "RSA-OAEP".into(), "AQAB".into());
    let server = KeyServer::start(Some(json!([encrypting, rsa.jwk("k")]))).await;
    let (url, key) = (&server.url, secret.verifying_key());
    let daemon = Daemon::with_config(&format!(
        r#"auth.providers = [
          {{ name = "auth0", jwks_url = "{url}", issuer = "https://auth0.example", audience = "https://api.example" }},
          {{ name = "clerk", jwks_url = "{url}", issuer = "https://clerk.example", field = "clerk_id", require = {{ azp = "https://app.example" }} }},
          {{ name = "supabase", algorithm = "HS256", key = "{key}", issuer = "https://supabase.example/auth/v1", audience = "authenticated", require = {{ role = "authenticated" }} }},
          {{ name = "keycloak", jwks_url = "{url}", issuer = "https://keycloak.example/realms/app", claim = "preferred_username", require = {{ "realm_access.roles" = "member" }} }},
        ]"#
    ))
    .await;
    let (mut root, uuid) = (daemon.root().await, "0190d9df-ac1b-7000-8000-0123456789ab");
    root.run("DEFINE TABLE users PERMISSIONS FOR select WHERE id = $auth; CREATE users:other SET clerk_id = 'user_0'")
        .await;
    let cases = [
        (
            "auth0",
            json!({ "iss": "https://auth0.example/", "sub": "google-oauth2|103", "aud": ["https://api.example", "https://auth0.example/userinfo"], "scope": "openid" }),
            "users:`google-oauth2|103`".to_string(),
            ("aud", json!(["https://auth0.example/userinfo"])),
        ),
        (
            "clerk",
            json!({ "iss": "https://clerk.example", "sub": "user_2abc", "azp": "https://app.example", "sid": "sess_1", "nbf": 1, "o": { "id": "org_1", "rol": "admin" } }),
            "users:7 SET clerk_id = 'user_2abc'".into(),
            ("azp", json!("https://other.example")),
        ),
        (
            "supabase",
            json!({ "iss": "https://supabase.example/auth/v1", "sub": uuid, "aud": "authenticated", "role": "authenticated", "amr": [{ "method": "password" }] }),
            format!("users:u'{uuid}'"),
            ("role", json!("anon")),
        ),
        (
            "keycloak",
            json!({ "iss": "https://keycloak.example/realms/app", "sub": uuid, "aud": "account", "acr": "1", "preferred_username": "42", "realm_access": { "roles": ["member", "offline_access"] } }),
            "users:42".into(),
            ("realm_access", json!({ "roles": ["offline_access"] })),
        ),
    ];
    for (name, mut claims, row, required) in cases {
        claims["exp"] = FAR.into();
        let sign = |claims: &Value| {
            if name == "supabase" {
                secret.sign("HS256", "", claims)
            } else {
                rsa.sign("RS256", "k", claims)
            }
        };
        assert_eq!(
            verdict(&daemon, &sign(&claims)).await,
            "NoUserRow",
            "{name}: there is no row yet"
        );
        let id = root.run(&format!("CREATE ONLY {row}")).await["id"].take();
        let mut user = daemon.connect().await;
        user.must("authenticate", json!([sign(&claims)])).await;
        assert_eq!(
            user.run("RETURN [$access, $token, SELECT VALUE id FROM users]").await,
            json!([name, claims, [id]])
        );
        let subject = if name == "keycloak" {
            "preferred_username"
        } else {
            "sub"
        };
        for (claim, wrong) in [
            required,
            ("iss", json!("https://other.example")),
            (subject, json!(null)),
        ] {
            let mut edited = claims.clone();
            edited[claim] = wrong;
            assert_eq!(verdict(&daemon, &sign(&edited)).await, "InvalidAuth", "{name}: {claim}");
        }
    }
    assert_eq!(
        verdict(&daemon, &token(json!({ "id": "user:1" }))).await,
        "user:1",
        "access methods still work"
    );
}
