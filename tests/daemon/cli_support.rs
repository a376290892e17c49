//! Runs the binary's commands as a user does.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde_json::Value;

use crate::support::{Daemon, eventually};

/// A command that is running. Killed when dropped.
pub struct Running {
    pub child: Child,
    streams: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Daemon::command(folder);
    command.args(arguments);
    command
}

/// The same on a terminal of 12 lines and 60 columns.
pub fn on_terminal(folder: &Path, arguments: &str) -> Command {
    let (inner, mut script) = (Daemon::command(folder), Command::new("script"));
    let line = format!(
        "stty rows 12 cols 60; exec '{}' {arguments}",
        inner.get_program().display()
    );
    script
        .args(["-qec", &line, "/dev/null"])
        .current_dir(folder)
        .env("SHELL", "/bin/sh")
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    script.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    script
}

pub async fn run(daemon: &Daemon, arguments: &[&str]) -> Ended {
    finish(&mut command(&daemon.path(""), arguments), "").await
}

pub async fn finish(command: &mut Command, input: impl Into<Vec<u8>>) -> Ended {
    let (mut running, input) = (Running::start(command), input.into());
    let mut stdin = running.child.stdin.take().unwrap();
    std::thread::spawn(move || stdin.write_all(&input));
    running.ended().await
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let pipes: [Box<dyn Read + Send>; 2] = [
            Box::new(child.stdout.take().unwrap()),
            Box::new(child.stderr.take().unwrap()),
        ];
        let streams: [Arc<Mutex<Vec<u8>>>; 2] = Default::default();
        let readers = pipes.into_iter().zip(streams.clone()).map(|(mut pipe, stream)| {
            std::thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                    stream.lock().unwrap().extend(&buffer[..length]);
                }
            })
        });
        Self {
            child,
            readers: readers.collect(),
            streams,
        }
    }

    fn texts(&self) -> [String; 2] {
        self.streams
            .each_ref()
            .map(|stream| String::from_utf8_lossy(&stream.lock().unwrap()).into())
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Waits until `holds` is true of the output and the messages, and gives the output.
    pub async fn until(&mut self, holds: impl Fn(&str, &str) -> bool) -> String {
        eventually("the expected output", async || {
            let [out, err] = self.texts();
            assert!(
                self.child.try_wait().unwrap().is_none(),
                "the command ended: {out}{err}"
            );
            holds(&out, &err)
        })
        .await;
        self.texts()[0].clone()
    }

    /// Waits for `count` lines of JSON.
    pub async fn lines(&mut self, count: usize) -> Vec<Value> {
        json_lines(
            &self
                .until(|out, _| out.matches('\n').count() >= count && out.ends_with('\n'))
                .await,
        )
    }

    pub async fn ended(mut self) -> Ended {
        eventually("the command ends", async || self.child.try_wait().unwrap().is_some()).await;
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        let [out, err] = self.texts();
        Ended {
            code: self.child.wait().unwrap().code(),
            out,
            err,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The command's output and messages: {:?}", self.texts());
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        json_lines(&self.succeeded()).into()
    }

    #[track_caller]
    pub fn failed(&self, code: i32, phrases: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:?}");
        phrases
            .iter()
            .for_each(|phrase| assert!(self.err.contains(phrase), "no {phrase:?} in {self:?}"));
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A temporary folder that holds `files`.
pub fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::TempDir::new().unwrap();
    for (name, text) in files {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    folder
}
