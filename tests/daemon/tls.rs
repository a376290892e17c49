//! The listener's certificate, and its renewal while the daemon runs.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::support::{Daemon, eventually};

/// Writes `cert.pem` and `key.pem`.
fn new_certificate(folder: &Path) -> CertificateDer<'static> {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -out cert.pem \
        -keyout key.pem -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(arguments.split_whitespace())
            .current_dir(folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap()
}

/// `None` unless the daemon shows this very certificate.
async fn connect_trusting(
    daemon: &Daemon,
    certificate: &CertificateDer<'static>,
) -> Option<WebSocketStream<TlsStream<TcpStream>>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream = TcpStream::connect(&daemon.address).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(Arc::new(config))
        .connect("localhost".try_into().unwrap(), stream)
        .await
        .ok()?;
    Some(
        tokio_tungstenite::client_async("wss://localhost/rpc", stream)
            .await
            .unwrap()
            .0,
    )
}

#[tokio::test]
async fn tls_takes_a_new_certificate_on_sighup_and_keeps_the_old_if_that_is_broken() {
    let folder = tempfile::TempDir::new().unwrap();
    fs::write(
        folder.path().join("config.toml"),
        "[server]\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'",
    )
    .unwrap();
    let old = new_certificate(folder.path());
    let daemon = Daemon::in_folder(folder).await;
    let mut open = connect_trusting(&daemon, &old).await.unwrap();
    assert!(
        tokio_tungstenite::connect_async(format!("ws://{}/rpc", daemon.address))
            .await
            .is_err()
    );

    let new = new_certificate(&daemon.path(""));
    assert!(connect_trusting(&daemon, &new).await.is_none());
    daemon.signal("HUP");
    eventually("the new one is served", async || {
        connect_trusting(&daemon, &new).await.is_some()
    })
    .await;
    assert!(connect_trusting(&daemon, &old).await.is_none());

    let unused = new_certificate(&daemon.path(""));
    let config = fs::read_to_string(daemon.path("config.toml")).unwrap();
    fs::write(
        daemon.path("config.toml"),
        config.clone() + "\n[[auth.providers]]\nalgorithm = 'RS256'\nkey = 'junk'",
    )
    .unwrap();
    daemon.signal("HUP");
    eventually("it is refused", async || daemon.log().contains("could not reload")).await;
    assert!(connect_trusting(&daemon, &unused).await.is_none());

    fs::write(daemon.path("config.toml"), config).unwrap();
    fs::write(daemon.path("key.pem"), "half written").unwrap();
    daemon.signal("HUP");
    eventually("it is logged", async || daemon.log().contains("server.tls_key")).await;
    assert!(connect_trusting(&daemon, &new).await.is_some());
    open.send(Message::text(r#"{"id":1,"method":"version"}"#))
        .await
        .unwrap();
    while !open
        .next()
        .await
        .unwrap()
        .unwrap()
        .to_text()
        .unwrap()
        .contains("lqrouter")
    {}
}
