//! A real PostgreSQL in a temporary folder, on a free port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// With characters that a URL must escape.
pub const SECRET: &str = "s3cret/@#pw";

pub struct Cluster {
    pub folder: PathBuf,
    pub port: u16,
    /// Stops the server and removes the folder when its input closes, even if the tests are killed.
    _janitor: Child,
}

/// The major version under test: `TEST_POSTGRES`, or else 15.
pub fn version() -> u64 {
    super::setting("TEST_POSTGRES", 15)
}

/// One of PostgreSQL's programs, from where `scripts/test` installs them. Any other is left to the PATH.
fn program(name: &str) -> PathBuf {
    let version = version();
    let folders = ["/usr/lib/postgresql", "/opt/lqrouter/postgresql"].map(|root| format!("{root}/{version}/bin"));
    let Some(folder) = folders
        .iter()
        .map(Path::new)
        .find(|folder| folder.join("initdb").exists())
    else {
        panic!("PostgreSQL {version} is in none of {folders:?}. Run: . scripts/setup.sh; install_postgres {version}");
    };
    let path = folder.join(name);
    // conda-forge's folder has an OpenSSL of its own, whose defaults differ from the system's.
    if name != "openssl" && path.exists() {
        path
    } else {
        name.into()
    }
}

/// Runs as the owner of the folder.
fn command(folder: &Path, name: &str) -> Command {
    let (mut command, owner) = (Command::new(program(name)), fs::metadata(folder).unwrap());
    command
        .current_dir(folder)
        .uid(owner.uid())
        .gid(owner.gid())
        .stdin(Stdio::null());
    command
}

pub fn succeed(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}. Is PostgreSQL installed?"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Cluster {
    /// For a test that restarts or reconfigures it, or keeps a transaction open.
    pub fn start() -> Arc<Self> {
        let options = "-D data -U postgres -E UTF8 --no-locale --no-sync --auth-local=trust --auth-host=scram-sha-256";
        Self::made_by(|folder| succeed(command(folder, "initdb").args(options.split(' '))))
    }

    /// A hot standby of this one, on the slot `standby`.
    pub fn standby(&self) -> Arc<Self> {
        let options = "-D data -R -C -S standby -c fast --no-sync -d";
        let primary = format!(
            "host={} port={} user=postgres dbname=postgres",
            self.folder.display(),
            self.port
        );
        Self::made_by(|folder| succeed(command(folder, "pg_basebackup").args(options.split(' ')).arg(primary)))
    }

    /// `make` fills the folder `data` within the one that it is given.
    fn made_by(make: impl FnOnce(&Path) -> String) -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap().keep();
        if fs::metadata(&folder).unwrap().uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let script = r#"read _; "$0" -D data -m immediate stop; rm -rf "$1""#;
        let mut janitor = command(&folder, "sh");
        janitor
            .args(["-c", script])
            .arg(program("pg_ctl"))
            .arg(&folder)
            .process_group(0);
        let janitor = janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        make(&folder);
        let mut settings = fs::OpenOptions::new()
            .append(true)
            .open(folder.join("data/postgresql.conf"))
            .unwrap();
        // The odd formats show that the follower sets its own.
        let lines = format!(
            "wal_level = logical\nfsync = off\nautovacuum = off\nshared_buffers = 32MB\nmax_connections = 300
            max_replication_slots = 400\nmax_wal_senders = 100\nhot_standby_feedback = on\nlisten_addresses = '127.0.0.1'
            unix_socket_directories = '{}'\ntimezone = 'Asia/Kolkata'\ndatestyle = 'SQL, DMY'\nbytea_output = escape",
            folder.display()
        );
        writeln!(settings, "{lines}").unwrap();
        let mut cluster = Self {
            folder,
            port: 0,
            _janitor: janitor,
        };
        // Another test may take the port before the server does.
        let is_started = (0..5).any(|_| {
            cluster.port = std::net::TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port();
            cluster.control(&["start"]).output().unwrap().status.success()
        });
        assert!(is_started, "{}", cluster.log());
        cluster.into()
    }

    fn control(&self, action: &[&str]) -> Command {
        let mut command = self.command("pg_ctl");
        command
            .args(["-D", "data", "-l", "log", "-o", &format!("-p {}", self.port)])
            .args(action);
        command
    }

    /// `action` is as `pg_ctl` takes it.
    pub fn must(&self, action: &[&str]) {
        succeed(&mut self.control(action));
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap()).into()
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = command(&self.folder, name);
        command
            .env("PGHOST", &self.folder)
            .env("PGPORT", self.port.to_string())
            .env("PGUSER", "postgres");
        command
    }

    /// A new database, with a role of the same name that may replicate and read its tables.
    pub fn database(self: &Arc<Self>, schema: &str) -> Database {
        self.database_in("UTF8", schema)
    }

    /// The same, with another encoding.
    pub fn database_in(self: &Arc<Self>, encoding: &str, schema: &str) -> Database {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let create = [
            format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'"),
            format!("CREATE ROLE {name} LOGIN REPLICATION PASSWORD '{SECRET}'"),
        ];
        succeed(
            self.command("psql")
                .args(["-X", "-v", "ON_ERROR_STOP=1", "-c", &create[0], "-c", &create[1]]),
        );
        let database = Database {
            cluster: self.clone(),
            name,
        };
        database.run(&format!(
            "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {}; {schema}",
            database.name
        ));
        database
    }
}

pub struct Database {
    pub cluster: Arc<Cluster>,
    pub name: String,
}

impl Database {
    /// On the cluster that tests share.
    pub fn new(schema: &str) -> Self {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(Cluster::start);
        SHARED.database(schema)
    }

    /// Lets its role keep a cluster's log here.
    pub fn for_log(self) -> Self {
        self.run(&format!("GRANT CREATE ON DATABASE {0} TO {0}", self.name));
        self
    }

    pub fn psql(&self) -> Command {
        let mut psql = self.cluster.command("psql");
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", &self.name]);
        psql
    }

    /// As one transaction, unless it says otherwise.
    pub fn run(&self, sql: &str) -> String {
        succeed(self.psql().args(["-c", sql]))
    }

    /// Starts a transaction with `sql`, and leaves it open.
    pub fn begin(&self, sql: &str) -> Transaction {
        let mut transaction = Transaction(
            self.psql()
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        transaction.run(&format!("BEGIN; {sql}"));
        transaction
    }

    pub fn rows(&self, select: &str) -> Value {
        serde_json::from_str(&self.run(&format!("SELECT coalesce(json_agg(found), '[]') FROM ({select}) found")))
            .unwrap()
    }

    /// A column of this database's slots.
    pub fn slots(&self, column: &str) -> String {
        self.run(&format!(
            "SELECT {column} FROM pg_replication_slots WHERE database = current_database()"
        ))
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://{0}:s3cret%2F%40%23pw@127.0.0.1:{1}/{0}",
            self.name, self.cluster.port
        )
    }

    /// The `[follow]` section, to which more keys can be added.
    pub fn section(&self, tables: &[&str]) -> String {
        format!("[follow]\nurl = '{}'\ntables = {tables:?}\n", self.url())
    }

    pub fn publish(&self, tables: &[&str]) {
        self.run(&format!(
            "CREATE PUBLICATION lqrouter FOR TABLE {} WITH (publish_via_partition_root)",
            tables.join(", ")
        ));
    }
}

/// An open transaction in `psql`. It is rolled back when dropped.
pub struct Transaction(Child);

impl Transaction {
    pub fn run(&mut self, sql: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{sql}; SELECT 'done';").unwrap();
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "done"), "{sql} failed");
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // Waiting closes its input.
        _ = self.0.wait();
    }
}
