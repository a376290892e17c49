//! Runs each file of `tests/scripts` in a database of its own, and compares what it prints with the file.
//!
//! A line `name> QUERY` or `name> rpc METHOD [PARAMS]` is sent on the session of that name: `root`, the
//! database users `viewer` and `editor`, or else the record user `user:name`. Under it stand one line for
//! each result, and then each notification as `session ~ live1 ACTION result`. `{live1}` in a request is
//! that subscription's id. Blank lines and `#` comments are kept. `RECORD=1` rewrites the files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Client, Daemon, JWT_KEY, define_account};

#[tokio::test]
async fn every_script_prints_what_its_file_says() {
    let daemon = Daemon::start().await;
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts")).unwrap();
    let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!paths.is_empty());
    let failures: Vec<_> = join_all(paths.iter().map(|path| check(&daemon, path))).await.concat();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Describes each request whose output differs.
async fn check(daemon: &Daemon, path: &Path) -> Vec<String> {
    let (text, name) = (
        fs::read_to_string(path).unwrap(),
        path.file_stem().unwrap().to_str().unwrap(),
    );
    let mut script = Script::start(daemon, name).await;
    let (mut lines, mut recorded, mut failures) = ((1..).zip(text.lines()).peekable(), String::new(), Vec::new());
    let is_remark = |line: &str| line.is_empty() || line.starts_with('#');
    while let Some((number, line)) = lines.next() {
        recorded += &format!("{line}\n");
        if is_remark(line) {
            continue;
        }
        let (session, request) = as_request(line).unwrap_or_else(|| panic!("{name}:{number}: not a request"));
        let output = std::iter::from_fn(|| lines.next_if(|(_, line)| !is_remark(line) && as_request(line).is_none()));
        let expected: String = output.map(|(_, line)| format!("{line}\n")).collect();
        let printed = script.send(session, request).await;
        if printed != expected {
            failures.push(format!(
                "{name}:{number}: {line}\nexpected:\n{expected}printed:\n{printed}"
            ));
        }
        recorded += &printed;
    }
    if std::env::var_os("RECORD").is_some() {
        fs::write(path, recorded).unwrap();
    }
    failures
}

fn as_request(line: &str) -> Option<(&str, &str)> {
    line.split_once("> ")
        .filter(|(session, _)| session.bytes().all(|byte| byte.is_ascii_lowercase()))
}

struct Script<'a> {
    daemon: &'a Daemon,
    database: &'a str,
    sessions: BTreeMap<String, Client>,
    /// The ids of its subscriptions, in the order that they were made.
    lives: Vec<String>,
}

impl<'a> Script<'a> {
    async fn start(daemon: &'a Daemon, database: &'a str) -> Self {
        let mut root = daemon.root().await;
        root.must("use", json!(["app", database])).await;
        root.run(&define_account()).await;
        root.run(&format!(
            "DEFINE ACCESS service ON DATABASE TYPE JWT ALGORITHM HS256 KEY '{JWT_KEY}'"
        ))
        .await;
        Self {
            daemon,
            database,
            sessions: [("root".into(), root)].into(),
            lives: Vec::new(),
        }
    }

    async fn session(&mut self, name: &str) -> &mut Client {
        if !self.sessions.contains_key(name) {
            let mut claims = match name {
                "viewer" => json!({ "ac": "service", "rl": ["Viewer"] }),
                "editor" => json!({ "ac": "service", "rl": ["Editor"] }),
                _ => json!({ "id": format!("user:{name}") }),
            };
            claims["db"] = self.database.into();
            self.sessions.insert(name.into(), self.daemon.with_claims(claims).await);
        }
        self.sessions.get_mut(name).unwrap()
    }

    async fn send(&mut self, session: &str, request: &str) -> String {
        let request = self.named_lives().fold(request.to_owned(), |text, (name, id)| {
            text.replace(&format!("{{{name}}}"), id)
        });
        let (method, params) = match request.strip_prefix("rpc ").and_then(|call| call.split_once(' ')) {
            Some((method, params)) => (method, serde_json::from_str(params).unwrap()),
            None => ("query", json!([request])),
        };
        let reply = self.session(session).await.call(method, params).await;
        let mut printed = match (reply["error"]["message"].as_str(), &reply["result"]) {
            (Some(message), _) => format!("refused: {}\n", message.lines().next().unwrap()),
            (None, Value::Array(entries)) if method == "query" => {
                entries.iter().map(|entry| self.entry(entry)).collect()
            }
            (None, result) => format!("{result}\n"),
        };
        for (name, client) in self.sessions.iter_mut().filter(|_| !self.lives.is_empty()) {
            for note in client.settle().await {
                let [id, action] = ["id", "action"].map(|field| note[field].as_str().unwrap());
                printed += &format!(
                    "{name} ~ {id} {action} {}\n",
                    note.get("changes").unwrap_or(&note["result"])
                );
            }
        }
        self.named_lives()
            .fold(printed, |text, (name, id)| text.replace(id, &name))
    }

    fn entry(&mut self, entry: &Value) -> String {
        match entry["result"].as_str() {
            Some(message) if entry["status"] == "ERR" => format!("error: {message}\n"),
            Some(id) if entry["type"] == "live" => {
                self.lives.push(id.into());
                format!("{id}\n")
            }
            _ => format!("{}\n", entry["result"]),
        }
    }

    fn named_lives(&self) -> impl Iterator<Item = (String, &String)> {
        (1..).map(|number| format!("live{number}")).zip(&self.lives)
    }
}
