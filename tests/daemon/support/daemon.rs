//! The real binary, serving from a temporary folder.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::postgres::Database;
use super::{Client, PASSWORD, define_account, eventually, token};

const CLUSTER_URL: &str = "cluster_url";

/// Killed when dropped. Its log is printed if the test fails.
pub struct Daemon {
    child: Child,
    binary: PathBuf,
    folder: TempDir,
    /// `host:port`
    pub address: String,
}

impl Daemon {
    /// With the record access `account` defined.
    pub async fn start() -> Self {
        Self::with_config("").await
    }

    /// `config` is TOML. The port and the root password are set through the environment.
    pub async fn with_config(config: &str) -> Self {
        Self::with_binary(&Self::binary(), config).await
    }

    /// The same with another build, for a benchmark that compares two.
    pub async fn with_binary(binary: &Path, config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("config.toml"), config).unwrap();
        let daemon = Self::launch(binary, folder).await;
        daemon.root().await.run(&define_account()).await;
        daemon
    }

    /// Runs on whatever the folder holds. With `TEST_LOG=postgres` it is the only node of a new cluster.
    pub async fn in_folder(folder: TempDir) -> Self {
        Self::launch(&Self::binary(), folder).await
    }

    async fn launch(binary: &Path, folder: TempDir) -> Self {
        if std::env::var("TEST_LOG").is_ok_and(|log| log == "postgres") {
            fs::write(folder.path().join(CLUSTER_URL), Database::new("").for_log().url()).unwrap();
        }
        let child = spawn(folder.path(), Self::command_for(binary, folder.path()));
        let mut daemon = Self {
            child,
            binary: binary.into(),
            folder,
            address: String::new(),
        };
        assert!(daemon.listens().await, "the daemon exited");
        daemon
    }

    /// The one that Cargo built, unless `TEST_BINARY` names another.
    pub fn binary() -> PathBuf {
        std::env::var("TEST_BINARY")
            .unwrap_or(env!("CARGO_BIN_EXE_lqrouter").into())
            .into()
    }

    /// The binary, set up to run in `folder` as a test daemon does.
    pub fn command(folder: &Path) -> Command {
        Self::command_for(&Self::binary(), folder)
    }

    fn command_for(binary: &Path, folder: &Path) -> Command {
        let mut command = Command::new(binary);
        command
            .current_dir(folder)
            .env("LQROUTER_SERVER__LISTEN", "127.0.0.1:0")
            .env("LQROUTER_AUTH__ROOT_PASSWORD", PASSWORD)
            .stdin(Stdio::null());
        if folder.join(CLUSTER_URL).exists() {
            command.env("LQROUTER_CLUSTER__URL_FILE", CLUSTER_URL);
        }
        command
    }

    /// Waits until it listens, or has exited.
    pub async fn listens(&mut self) -> bool {
        let (file, mut url) = (self.path("data/url"), None);
        eventually("the daemon listens", async || {
            url = fs::read_to_string(&file).ok().filter(|url| url.ends_with('\n'));
            url.is_some() || self.has_exited()
        })
        .await;
        url.map(|url| self.address = url.split('/').nth(2).unwrap().into())
            .is_some()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// `name` is as `kill` takes it: TERM, HUP, CONT.
    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.pid())])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Until the signal CONT.
    pub async fn freeze(&self) {
        self.signal("STOP");
        let is_stopped = |status: String| status.contains("(stopped)");
        eventually("every thread stops", async || self.threads("status").all(is_stopped)).await;
    }

    /// A file of each thread, from `/proc`.
    pub fn threads(&self, file: &str) -> impl Iterator<Item = String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the daemon exits", async || self.has_exited()).await;
        self.child.wait().unwrap()
    }

    /// `kill -9` if it is running, and a start on the same folder. The port changes.
    pub async fn restart(&mut self) {
        self.respawn(Self::command_for(&self.binary, self.folder.path()));
        assert!(self.listens().await, "the daemon exited");
    }

    /// A restart that is to die at a fail point, such as `sync:3`. False if it does before it listens.
    pub async fn restart_to_die_at(&mut self, failpoint: &str) -> bool {
        let mut command = Self::command_for(&self.binary, self.folder.path());
        command.env("LQROUTER_FAILPOINT", failpoint);
        self.respawn(command);
        self.listens().await
    }

    /// Waits for the death that [`Self::restart_to_die_at`] asked for.
    pub async fn died_at_failpoint(&mut self) {
        const SIGABRT: i32 = 6;
        assert_eq!(self.exited().await.signal(), Some(SIGABRT));
        assert!(
            self.log().contains("dying at the fail point"),
            "it died of something else"
        );
    }

    /// `kill -9` if it is running, and `serve` with `command`. It does not wait.
    pub fn respawn(&mut self, command: Command) {
        self.kill();
        _ = fs::remove_file(self.path("data/url"));
        self.child = spawn(self.folder.path(), command);
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        self.child.wait().unwrap();
    }

    pub async fn connect(&self) -> Client {
        Client::connect(&self.address).await
    }

    /// Signed in, with `app`/`app` selected.
    pub async fn root(&self) -> Client {
        let mut client = self.connect().await;
        client
            .must("signin", json!([{ "user": "root", "pass": PASSWORD }]))
            .await;
        client.must("use", json!(["app", "app"])).await;
        client
    }

    /// A record user, such as `user:1`.
    pub async fn user(&self, id: &str) -> Client {
        self.with_claims(json!({ "id": id })).await
    }

    pub async fn with_claims(&self, claims: Value) -> Client {
        let mut client = self.connect().await;
        client.must("authenticate", json!([token(claims)])).await;
        client
    }

    /// One request, such as `GET /ready`. Gives the status, the headers and the body.
    pub async fn http(&self, request: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, String, Vec<u8>) {
        let mut stream = tokio::net::TcpStream::connect(&self.address).await.unwrap();
        let headers: String = headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let head = format!(
            "{request} HTTP/1.1\r\nhost: {}\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
            self.address,
            body.len()
        );
        stream.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).await.unwrap();
        let body = response.split_off(response.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(response).unwrap();
        (head[9..12].parse().unwrap(), head, body)
    }

    /// A series by its full name and labels, without `lqrouter_`.
    pub async fn metric(&self, name: &str) -> f64 {
        let text = String::from_utf8(self.http("GET /metrics", &[], b"").await.2).unwrap();
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix("lqrouter_")?.strip_prefix(name)?.strip_prefix(' '));
        value
            .unwrap_or_else(|| panic!("no metric {name} in {text}"))
            .parse()
            .unwrap()
    }
}

fn spawn(folder: &Path, mut command: Command) -> Child {
    let log = fs::OpenOptions::new()
        .create(true)
        .append(true)
        .open(folder.join("log"))
        .unwrap();
    command.arg("serve").stderr(log).spawn().unwrap()
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "the daemon panicked:\n{}", self.log());
        }
    }
}
