//! Starts a server on a free loopback port and in an empty folder, and aims `lqrouter bench` at it.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lqrouter::bench::{Report, Target};
use tempfile::TempDir;

use crate::Result;
use crate::shared::cpu::{self, Usage};

const LQROUTER: &str = env!("CARGO_BIN_EXE_lqrouter");
/// Names another lqrouter to measure, such as an earlier release. The load still comes from this one.
const OTHER_BUILD: &str = "TEST_BINARY";
/// Names another lqrouter to make the load.
const OTHER_LOAD: &str = "LOAD_BINARY";
/// A server is idle once it uses no more than this in half a second.
const IDLE_CPU: Duration = Duration::from_millis(10);
/// The exit code of `timeout`.
const TIMED_OUT: i32 = 124;
/// Names a `surreal` binary, version 3.2.3.
pub const PEER: &str = "SURREAL_BINARY";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Lqrouter,
    Bare,
    /// With its live query engine.
    Surreal(&'static str),
}

pub struct Server {
    child: Child,
    pub target: Target,
    folder: Arc<TempDir>,
}

impl Server {
    pub fn start(kind: Kind) -> Result<Self> {
        Self::start_with(kind, &[])
    }

    pub fn start_with(kind: Kind, environment: &[(&str, &str)]) -> Result<Self> {
        // In the build folder, since /tmp may be in memory, where a sync costs nothing.
        let parent = std::env::var("DATA_FOLDER").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
        let folder = TempDir::new_in(&parent).map_err(|error| format!("{error}. Set DATA_FOLDER"))?;
        Self::start_in(kind, folder.into(), environment)
    }

    pub fn terminate(&self) -> Result<()> {
        Command::new("sh")
            .args(["-c", &format!("kill {}", self.child.id())])
            .status()
            .map(drop)
            .map_err(Into::into)
    }

    /// Waits for lqrouter to exit, and starts it on the same folder.
    pub fn succeed(mut self) -> Result<Self> {
        self.child.wait()?;
        Self::start_in(Kind::Lqrouter, self.folder.clone(), &[])
    }

    fn start_in(kind: Kind, folder: Arc<TempDir>, environment: &[(&str, &str)]) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut command = match kind {
            Kind::Lqrouter => Command::new(std::path::absolute(
                std::env::var(OTHER_BUILD).unwrap_or(LQROUTER.into()),
            )?),
            Kind::Bare => Command::new(std::env::current_exe()?),
            Kind::Surreal(_) => Command::new(std::path::absolute(std::env::var(PEER)?)?),
        };
        match kind {
            Kind::Lqrouter => command.arg("serve").envs([
                ("LQROUTER_SERVER__LISTEN", address.as_str()),
                ("LQROUTER_AUTH__ROOT_PASSWORD", "root"),
                ("LQROUTER_LOG__LEVEL", "error"),
            ]),
            Kind::Bare => command.args([crate::bare::COMMAND, &address]),
            Kind::Surreal(engine) => command.env("SURREAL_LIVE_QUERY_ENGINE", engine).args([
                "start",
                "--no-banner",
                "--log",
                "error",
                "--bind",
                &address,
                "--user",
                "root",
                "--pass",
                "root",
                "rocksdb://data",
            ]),
        };
        command.envs(environment.iter().copied());
        let child = command
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()?;
        let mut server = Self {
            child,
            target: Target {
                url: format!("ws://{address}/rpc"),
                user: "root".into(),
                password: "root".into(),
            },
            folder,
        };
        let started = Instant::now();
        while TcpStream::connect(&address).is_err() {
            if server.child.try_wait()?.is_some() || started.elapsed() > Duration::from_secs(60) {
                return Err(format!("{kind:?} did not start").into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    /// `load` is the arguments of `lqrouter bench`.
    pub fn drive(&self, load: &str) -> Result<Report> {
        self.drive_within(load, Duration::from_hours(1))
    }

    pub fn drive_within(&self, load: &str, limit: Duration) -> Result<Report> {
        let binary = std::env::var(OTHER_LOAD).unwrap_or(LQROUTER.into());
        let mut command = Command::new("timeout");
        command
            .args([limit.as_secs().to_string(), binary])
            .args([
                "bench",
                "--json",
                "--url",
                &self.target.url,
                "--user",
                "root",
                "--pass",
                "root",
            ])
            .args(load.split_whitespace());
        let output = command.stderr(Stdio::inherit()).output()?;
        match output.status.code() {
            Some(0) => Ok(serde_json::from_slice(&output.stdout)?),
            Some(TIMED_OUT) => Err(format!("the run with {load} did not finish within {limit:?}").into()),
            _ => Err(format!("the run with {load} failed ({})", output.status).into()),
        }
    }

    /// Does `meanwhile` again and again for as long as the load runs.
    pub fn drive_while<T>(&self, load: &str, mut meanwhile: impl FnMut() -> Result<T>) -> Result<(Report, Vec<T>)> {
        std::thread::scope(|scope| {
            let run = scope.spawn(|| self.drive(load));
            let done: Result<_> = std::iter::from_fn(|| (!run.is_finished()).then(&mut meanwhile)).collect();
            Ok((run.join().map_err(|_| "the run panicked")??, done?))
        })
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&[self.child.id()])
    }

    pub fn cpu(&self) -> Duration {
        cpu::used_by(self.child.id())
    }

    /// Waits for the work that goes on after a load, such as compaction.
    pub fn until_idle(&self) {
        loop {
            let before = self.cpu();
            std::thread::sleep(Duration::from_millis(500));
            if self.cpu() <= before + IDLE_CPU {
                return;
            }
        }
    }

    /// In bytes.
    pub fn resident(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    pub fn peak_resident(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"))
            .ok_or(field)?;
        Ok(kibibytes.parse::<f64>()? * 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
