//! TLS to PostgreSQL. Each case is put to `psql` too, so libpq itself says what is right.

use std::fs;

use super::{accepts, check, node_config, refuses};
use crate::cli_support::{command, finish, folder};
use crate::support::postgres::{Cluster, Database, succeed, version};

const EC_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
const LEAF: &str = "-addext basicConstraints=CA:FALSE";

struct Server(Database);

impl Server {
    /// With the authorities `ca` and `stranger`.
    fn new() -> Self {
        let server = Self(Cluster::start().database("").for_log());
        server.0.run("ALTER SYSTEM SET ssl = on");
        server.certify("ca", "ca", EC_KEY);
        server.certify("stranger", "stranger", EC_KEY);
        server
    }

    fn openssl(&self, arguments: &str) -> String {
        let cluster = &self.0.cluster;
        succeed(
            cluster
                .command("openssl")
                .current_dir(cluster.folder.join("data"))
                .args(arguments.split_whitespace()),
        )
    }

    fn certify(&self, file: &str, name: &str, more: &str) {
        self.openssl(&format!(
            "req -x509 -nodes -subj /CN={name} -keyout {file}.key -out {file}.crt {more}"
        ));
    }

    /// Serves a new certificate from `ca`.
    fn serve(&self, name: &str, more: &str) {
        self.certify(
            "server",
            name,
            &format!("{EC_KEY} -CA ca.crt -CAkey ca.key {LEAF} {more}"),
        );
        self.restart();
    }

    /// The way of PostgreSQL's manual. Before OpenSSL 3.2 it makes a certificate of version 1.
    fn sign_request(&self, file: &str, name: &str, issuer: &str, more: &str) {
        self.openssl(&format!(
            "req -new -nodes {EC_KEY} -subj /CN={name} -keyout {file}.key -out request"
        ));
        self.openssl(&format!(
            "x509 -req -in request -CA {issuer}.crt -CAkey {issuer}.key -out {file}.crt {more}"
        ));
    }

    fn restart(&self) {
        self.0.cluster.must(&["restart"]);
    }

    fn path(&self, file: &str) -> String {
        format!("{}/data/{file}", self.0.cluster.folder.display())
    }

    fn allow_only(&self, rule: &str) {
        fs::write(self.path("pg_hba.conf"), format!("local all all trust\n{rule}")).unwrap();
        self.restart();
    }

    /// It leads to this server, whatever `host` is. A `$` in the parameters stands for the data folder.
    fn url(&self, host: &str, parameters: &str) -> String {
        let parameters = parameters.replace('$', &self.path(""));
        format!(
            "{}?hostaddr=127.0.0.1&{parameters}",
            self.0.url().replace("127.0.0.1", host)
        )
    }

    async fn expect(&self, is_accepted: bool, host: &str, parameters: &str) {
        let url = self.url(host, parameters);
        let psql = self
            .0
            .cluster
            .command("psql")
            .args(["-X", &url, "-c", ""])
            .env("HOME", self.path(""))
            .output();
        let psql = psql.unwrap();
        assert_eq!(
            psql.status.success(),
            is_accepted,
            "libpq, {url}: {}",
            String::from_utf8_lossy(&psql.stderr)
        );
        // With the real host, the URL needs no `hostaddr`.
        let is_real = matches!(host, "localhost" | "127.0.0.1");
        let url = if is_real {
            url.replace("hostaddr=127.0.0.1&", "")
        } else {
            url
        };
        let (passed, text) = check(&node_config(&url)).await;
        assert_eq!(passed, is_accepted, "{url}: {text}");
    }
}

const FULL: &str = "sslmode=verify-full&sslrootcert=$ca.crt";

#[tokio::test]
async fn the_certificates_of_postgresqls_manual_are_accepted() {
    let server = Server::new();
    server.sign_request("server", "localhost", "ca", "");
    server.restart();
    server.expect(true, "localhost", "sslmode=require").await;
    server.expect(true, "localhost", FULL).await;
    server
        .expect(true, "localhost", &format!("{FULL}&ssl_max_protocol_version=TLSv1.2"))
        .await;
    server
        .expect(false, "localhost", "sslmode=verify-ca&sslrootcert=$stranger.crt")
        .await;
    if version() >= 17 {
        server
            .expect(true, "localhost", &format!("{FULL}&sslnegotiation=direct"))
            .await;
    }

    server.certify("server", "localhost", EC_KEY);
    server.restart();
    server
        .expect(true, "localhost", "sslmode=verify-full&sslrootcert=$server.crt")
        .await;
    server
        .expect(false, "127.0.0.1", "sslmode=verify-full&sslrootcert=$server.crt")
        .await;
    server
        .expect(false, "localhost", "sslmode=require&sslrootcert=$ca.crt")
        .await;
}

#[tokio::test]
async fn a_chain_must_be_in_date_and_pass_only_through_authorities() {
    let server = Server::new();
    for (constraints, is_accepted) in [("CA:TRUE", true), ("CA:FALSE", false)] {
        let issued = format!("{EC_KEY} -CA ca.crt -CAkey ca.key -addext basicConstraints={constraints}");
        server.certify("middle", "middle", &issued);
        server.sign_request("server", "localhost", "middle", "");
        let chain = ["server.crt", "middle.crt"].map(|file| fs::read(server.path(file)).unwrap());
        fs::write(server.path("server.crt"), chain.concat()).unwrap();
        server.restart();
        server.expect(is_accepted, "localhost", FULL).await;
    }
    server.sign_request("server", "localhost", "ca", "-days 0");
    server.restart();
    server.expect(false, "localhost", FULL).await;
}

#[tokio::test]
async fn a_revoked_certificate_is_refused() {
    let server = Server::new();
    server.serve("localhost", "");
    fs::write(server.path("index"), "").unwrap();
    fs::write(
        server.path("ca.conf"),
        "[ca]\ndefault_ca = own\n[own]\ndatabase = index\ndefault_md = sha256",
    )
    .unwrap();
    let authority = "ca -config ca.conf -cert ca.crt -keyfile ca.key";
    server.openssl(&format!("{authority} -gencrl -crldays 1 -out before.crl"));
    server.openssl(&format!("{authority} -revoke server.crt"));
    server.openssl(&format!("{authority} -gencrl -crldays 1 -out after.crl"));
    server
        .expect(true, "localhost", &format!("{FULL}&sslcrl=$before.crl"))
        .await;
    server
        .expect(false, "localhost", &format!("{FULL}&sslcrl=$after.crl"))
        .await;
}

#[tokio::test]
async fn the_common_name_counts_only_without_an_alternative_name_of_the_hosts_kind() {
    let server = Server::new();
    for (name, alternatives, accepted, refused) in [
        ("*.db.test", "", "A.db.test", "a.b.db.test"),
        ("127.0.0.1", "", "127.0.0.1", "localhost"),
        ("localhost", "DNS:db.test", "db.test", "localhost"),
        ("localhost", "IP:127.0.0.2", "localhost", "127.0.0.1"),
        ("127.0.0.1", "IP:127.0.0.2", "127.0.0.2", "127.0.0.1"),
    ] {
        let more = if alternatives.is_empty() {
            "".into()
        } else {
            format!("-addext subjectAltName={alternatives}")
        };
        server.serve(name, &more);
        server.expect(true, accepted, FULL).await;
        server.expect(false, refused, FULL).await;
    }
}

#[tokio::test]
async fn a_sign_in_is_bound_to_a_certificate_with_any_signature() {
    let server = Server::new();
    for signature in [
        "-newkey rsa:2048 -sha384 -sigopt rsa_padding_mode:pss",
        "-newkey rsa-pss -pkeyopt rsa_keygen_bits:2048 -sha512",
        "-newkey rsa:2048 -sha224",
    ] {
        server.certify("server", "localhost", signature);
        server.restart();
        server
            .expect(true, "localhost", "sslmode=require&channel_binding=require")
            .await;
    }
    server.allow_only("host all all 127.0.0.1/32 trust");
    server
        .expect(false, "localhost", "sslmode=require&channel_binding=require")
        .await;
}

#[tokio::test]
async fn prefer_and_allow_try_the_other_way_when_the_first_is_refused() {
    let server = Server::new();
    server.serve("localhost", "");
    server
        .expect(true, "localhost", "sslmode=prefer&sslrootcert=$stranger.crt")
        .await;
    server.allow_only("hostnossl all all 127.0.0.1/32 scram-sha-256");
    server.expect(true, "localhost", "sslmode=prefer").await;
    server.expect(false, "localhost", "sslmode=require").await;
    server.allow_only("hostssl all all 127.0.0.1/32 scram-sha-256");
    server.expect(true, "localhost", "sslmode=allow").await;
    server.expect(false, "localhost", "sslmode=disable").await;
}

#[tokio::test]
async fn a_client_certificate_may_be_of_version_1_and_have_a_locked_key() {
    let server = Server::new();
    server.serve("localhost", "");
    server.sign_request("client", &server.0.name, "ca", "");
    server.openssl("pkey -in client.key -aes256 -passout pass:open -out locked.key");
    server.0.run("ALTER SYSTEM SET ssl_ca_file = 'ca.crt'");
    server.allow_only("hostssl all all 127.0.0.1/32 cert");
    server
        .expect(true, "localhost", "sslcert=$client.crt&sslkey=$client.key")
        .await;
    server
        .expect(
            true,
            "localhost",
            "sslcert=$client.crt&sslkey=$locked.key&sslpassword=open",
        )
        .await;
    refuses(
        &server.url("localhost", "sslcert=$client.crt&sslkey=$locked.key"),
        "`sslpassword`",
    )
    .await;
}

#[tokio::test]
async fn the_systems_authorities_mean_that_the_name_is_checked_too() {
    let server = Server::new();
    server.serve("localhost", "");
    accepts(&server.url("localhost", "sslmode=require")).await;
    for (host, authority, says) in [
        ("localhost", "ca.crt", "is ready"),
        ("127.0.0.1", "ca.crt", "not valid for"),
        ("localhost", "stranger.crt", "not trusted"),
    ] {
        let folder = folder(&[("config.toml", &node_config(&server.url(host, "sslrootcert=system")))]);
        let ended = finish(
            command(folder.path(), &["check"]).env("SSL_CERT_FILE", server.path(authority)),
            "",
        )
        .await;
        assert!(ended.out.contains(says) || ended.err.contains(says), "{ended:?}");
    }
}
