//! The forms and parameters of a URL, as libpq's manual has them.

use std::net::TcpListener;

use super::{accepts, refuses};
use crate::support::postgres::{Cluster, Database, SECRET, succeed};

#[tokio::test]
async fn a_url_may_have_any_of_libpqs_forms() {
    let database = Database::new("").for_log();
    let Database { cluster, name } = &database;
    let port = cluster.port;
    let folder = cluster.folder.display().to_string();
    let escaped = folder.replace('/', "%2F");
    let password = "s3cret%2F%40%23pw";
    for url in [
        format!("postgresql://{name}@{escaped}:{port}/{name}"),
        format!("postgresql://{name}@{escaped}:{port}?sslmode=require"),
        format!("postgresql://{name}@/{name}?host={folder}&port={port}"),
        format!("postgresql://{name}@:{port}/{name}?host={escaped}"),
        format!("postgresql:///?user={name}&dbname={name}&host=127.0.0.1&port={port}&password={password}"),
        format!("postgresql://{name}:s3cret%2F%40#pw@127.0.0.1:{port}"),
        format!("postgresql://{name}:{password}@{escaped}%2Fmissing:{port},127.0.0.1:{port}/{name}"),
        format!("postgresql://{name}:{password}@/{name}?host={folder}/missing,127.0.0.1&port={port}"),
        format!("postgresql://{name}:{password}@localhost:{port}?hostaddr=127.0.0.1"),
        format!(
            "{}?keepalives=1&keepalives_idle=30&keepalives_interval=5&tcp_user_timeout=9000",
            database.url()
        ),
        format!(
            "{}?gssencmode=disable&sslcompression=0&client_encoding=LATIN1&connect_timeout=0",
            database.url()
        ),
        format!(
            "{}?require_auth=md5,scram-sha-256&channel_binding=prefer",
            database.url()
        ),
        format!(
            "{}?require_auth=!password&target_session_attrs=read-write",
            database.url()
        ),
    ] {
        accepts(&url).await;
    }
}

#[tokio::test]
async fn a_parameter_that_is_misspelt_or_not_met_is_an_error() {
    let database = Database::new("").for_log();
    for (parameters, why) in [
        (
            "channel_binding=required",
            "`channel_binding` in `cluster.url` must be one of: disable, prefer, require",
        ),
        ("channel_binding=require", "needs TLS"),
        ("chanel_binding=require", "`chanel_binding`"),
        ("target_session_attrs=readwrite", "`target_session_attrs`"),
        ("target_session_attrs=standby", "is a primary"),
        ("sslnegotiation=drect", "`sslnegotiation`"),
        ("sslnegotiation=direct", "needs an `sslmode`"),
        ("sslrootcert=system", "has no TLS"),
        ("sslrootcert=system&sslmode=prefer", "verify-full"),
        ("sslrootcert=system&sslmode=disable", "verify-full"),
        ("gssencmode=require", "`gssencmode`"),
        ("require_auth=md5", "rules out"),
        ("require_auth=!scram-sha-256", "rules out"),
        ("require_auth=scram", "`require_auth`"),
        ("port=1,2", "equally many"),
        ("port=70000", "`port`"),
        ("service=app", "`service`"),
    ] {
        refuses(&format!("{}?{parameters}", database.url()), why).await;
    }
    refuses(&database.url().replace("%2F", "?"), "%3F").await;
}

#[tokio::test]
async fn of_several_hosts_the_primary_is_taken() {
    let database = Database::new("").for_log();
    let name = &database.name;
    let standby = Cluster::start();
    let create = [
        format!("CREATE ROLE {name} LOGIN PASSWORD '{SECRET}'"),
        format!("CREATE DATABASE {name}"),
    ];
    succeed(standby.command("psql").args(["-X", "-c", &create[0], "-c", &create[1]]));
    std::fs::write(standby.folder.join("data/standby.signal"), "").unwrap();
    standby.must(&["restart"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();

    let after = |port: u16| database.url().replace("pw@", &format!("pw@127.0.0.1:{port},"));
    for parameters in ["", "target_session_attrs=primary", "target_session_attrs=read-write"] {
        accepts(&format!("{}?{parameters}", after(standby.port))).await;
    }
    accepts(&format!(
        "{}?connect_timeout=3",
        after(silent.local_addr().unwrap().port())
    ))
    .await;
    refuses(
        &format!("{}?target_session_attrs=standby", after(standby.port)),
        "must lead to the primary",
    )
    .await;
}
