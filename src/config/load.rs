//! Reads the TOML file, lays the environment over it, and checks the whole.

use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::{Table, Value};

use super::{Config, Secret};
use crate::error::{Error, Result, bail};
use crate::query::syntax::ALGORITHMS;

const DEFAULT_FILE: &str = "config.toml";
const PREFIX: &str = "LQROUTER_";

/// Reads `file`, or else `./config.toml` if there is one.
pub fn load(file: Option<&Path>, environment: impl IntoIterator<Item = (String, String)>) -> Result<Config> {
    let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()));
    let mut table = file.map_or(Ok(Table::new()), read)?;
    let mut overridden = Vec::new();
    for (variable, text) in environment {
        if let Some((section, key)) = variable.strip_prefix(PREFIX).and_then(|name| name.split_once("__")) {
            let (section, key) = (section.to_lowercase(), key.to_lowercase());
            table = overlay(&table, &section, &key, &text).map_err(|error| error.context(&variable))?;
            overridden.push(format!("{section}.{key}"));
        }
    }
    let mut config: Config = table.try_into().map_err(Error::invalid)?;
    // A path in the file is relative to the file, and one in the environment to the working directory.
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    config
        .paths()
        .into_iter()
        .filter(|(key, _)| !overridden.iter().any(|other| other == key))
        .for_each(|(_, path)| *path = folder.join(&path));
    config.read_secrets()?;
    config.check().map(|()| config)
}

fn read(file: &Path) -> Result<Table> {
    let text = std::fs::read_to_string(file).map_err(|error| {
        Error::invalid(format_args!(
            "Cannot read the config file {}: {error}. It must be TOML, saved as UTF-8",
            file.display()
        ))
    })?;
    // The file is checked alone first, since only then do errors have a line. The line itself is not
    // quoted: it may hold a password.
    let located = |error: &toml::de::Error, key: &str| {
        let line = error.span().map_or(1, |span| {
            1 + text.as_bytes()[..span.start.min(text.len())].iter().filter(|byte| **byte == b'\n').count()
        });
        Error::invalid(format_args!("{}, line {line}: {}", file.display(), explained(error.message(), key)))
    };
    let document = toml::Deserializer::parse(&text).map_err(|error| located(&error, ""))?;
    serde_path_to_error::deserialize::<_, Config>(document)
        .map_err(|error| located(error.inner(), &error.path().to_string()))?;
    text.parse().map_err(|error| located(&error, ""))
}

/// Adds the key to serde's message and, for an unknown one, the nearest that is known.
fn explained(message: &str, key: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    match (message.starts_with("unknown field"), names.next()) {
        (true, Some(unknown)) => {
            match names.clone().min_by_key(|known| strsim::damerau_levenshtein(&unknown.to_lowercase(), known)) {
                Some(nearest) => format!(
                    "unknown key `{key}`. Did you mean `{nearest}`? The keys here are {}",
                    names.collect::<Vec<_>>().join(", ")
                ),
                None => format!("unknown key `{key}`"),
            }
        }
        _ if key.is_empty() => message.into(),
        // The text that was found may be a password.
        _ if let Some((_, expected)) =
            message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once('"')) =>
        {
            format!("`{key}`: found a string{expected}")
        }
        _ => format!("`{key}`: {message}"),
    }
}

/// The variable's text is taken as a string if the key takes one, else as TOML, else as a list with commas.
fn overlay(table: &Table, section: &str, key: &str, text: &str) -> Result<Table> {
    let list = Value::Array(text.split(',').map(|item| item.trim().into()).collect());
    let mut first_error = None;
    for value in
        [Some(text.into()), text.parse().ok(), text.to_lowercase().parse().ok(), Some(list)].into_iter().flatten()
    {
        let mut table = table.clone();
        if let Value::Table(keys) = table.entry(section).or_insert_with(|| Table::new().into()) {
            // A secret in the environment wins over the file's, in either form.
            keys.remove(key.strip_suffix("_file").unwrap_or(&format!("{key}_file")));
            keys.insert(key.into(), value);
        }
        match serde_path_to_error::deserialize::<_, Config>(table.clone()) {
            Ok(_) => return Ok(table),
            Err(error) => {
                first_error = first_error.or(Some(explained(error.inner().message(), &error.path().to_string())))
            }
        }
    }
    Err(Error::invalid(first_error.unwrap_or_default()))
}

impl Config {
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        let single = [
            ("storage.path", Some(&mut self.storage.path)),
            ("schema.migrations", self.schema.migrations.as_mut()),
            ("server.tls_cert", self.server.tls_cert.as_mut()),
            ("server.tls_key", self.server.tls_key.as_mut()),
            ("auth.root_password_file", self.auth.root_password_file.as_mut()),
            ("cluster.url_file", self.cluster.url_file.as_mut()),
            ("follow.url_file", self.follow.url_file.as_mut()),
        ];
        let providers = self.auth.providers.iter_mut().map(|provider| ("auth.providers", provider.key_file.as_mut()));
        single.into_iter().chain(providers).filter_map(|(key, path)| Some((key, path?))).collect()
    }

    fn read_secrets(&mut self) -> Result<()> {
        read_secret("cluster.url", &mut self.cluster.url, self.cluster.url_file.as_deref())?;
        read_secret("follow.url", &mut self.follow.url, self.follow.url_file.as_deref())?;
        read_secret("auth.root_password", &mut self.auth.root_password, self.auth.root_password_file.as_deref())?;
        self.auth
            .providers
            .iter_mut()
            .try_for_each(|provider| read_secret("auth.providers.key", &mut provider.key, provider.key_file.as_deref()))
    }

    fn check(&self) -> Result<()> {
        let (server, limits) = (&self.server, &self.limits);
        let times = [
            ("server.heartbeat", server.heartbeat),
            ("server.stall_timeout", server.stall_timeout),
            ("events.retention", self.events.retention),
            ("limits.query_timeout", limits.query_timeout),
            ("limits.transaction_timeout", limits.transaction_timeout),
        ];
        if let Some((key, _)) =
            times.iter().find(|(_, time)| !(Duration::from_millis(1)..=Duration::from_hours(24 * 3650)).contains(time))
        {
            bail!("`{key}` must be from 1ms to 87600h");
        }
        let addresses =
            [("server.listen", Some(&server.listen)), ("server.admin_listen", server.admin_listen.as_ref())];
        let has_port = |address: &String| {
            address
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok())
        };
        if let Some((key, _)) = addresses.iter().find(|(_, address)| !address.is_none_or(has_port)) {
            bail!("`{key}` must be a host and a port, such as \"127.0.0.1:8000\"");
        }
        let sizes = [
            ("events.max_size", self.events.max_size),
            ("limits.message_size", limits.message_size),
            ("limits.value_size", limits.value_size),
            ("limits.transaction_size", limits.transaction_size),
            ("limits.outbox", limits.outbox),
        ];
        if let Some((key, _)) = sizes.iter().find(|(_, size)| size.0 < 1024) {
            bail!("`{key}` must be at least 1KiB. Write a size with its unit, such as \"16MiB\"");
        }
        let problems = [
            (!(8..=500).contains(&limits.nesting), "`limits.nesting` must be from 8 to 500"),
            (limits.value_size.0 > 1 << 30, "`limits.value_size` must be at most 1GiB"),
            (!(1..=100_000_000).contains(&limits.connections), "`limits.connections` must be from 1 to 100000000"),
            (self.router.workers > 1024, "`router.workers` must be at most 1024; 0 means one for each core"),
            (
                server.tls_cert.is_some() != server.tls_key.is_some(),
                "Set both `server.tls_cert` and `server.tls_key`, or neither",
            ),
            (
                self.schema.namespace.is_empty() || self.schema.database.is_empty(),
                "`schema.namespace` and `schema.database` must not be empty",
            ),
            (self.auth.root_user.is_empty(), "`auth.root_user` must not be empty"),
            (
                self.log.level.parse::<tracing::level_filters::LevelFilter>().is_err(),
                "`log.level` must be error, warn, info, debug or trace",
            ),
        ];
        if let Some((_, problem)) = problems.iter().find(|(found, _)| *found) {
            bail!("{problem}");
        }
        for provider in &self.auth.providers {
            match (&provider.jwks_url, &provider.key, &provider.algorithm) {
                (_, _, Some(algorithm)) if !ALGORITHMS.iter().any(|known| known.eq_ignore_ascii_case(algorithm)) => {
                    bail!("`auth.providers.algorithm` must be one of {}", ALGORITHMS.join(", "))
                }
                (Some(_), None, _) | (None, Some(_), Some(_)) => {}
                _ => bail!("Each of `auth.providers` needs either `jwks_url`, or `algorithm` and `key`"),
            }
        }
        Ok(())
    }
}

fn read_secret(key: &str, secret: &mut Option<Secret>, file: Option<&Path>) -> Result<()> {
    if let Some(file) = file {
        if file.to_string_lossy().contains("://") {
            bail!("`{key}_file` takes the path of a file. Put a URL in `{key}`");
        }
        let text = std::fs::read_to_string(file)
            .map_err(|error| Error::invalid(format_args!("Cannot read `{key}_file`, {}: {error}", file.display())))?;
        if secret.replace(Secret(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())).is_some() {
            bail!("Set `{key}` or `{key}_file`, not both");
        }
    }
    if secret.as_ref().is_some_and(|secret| secret.0.is_empty()) {
        bail!("`{key}` is empty. Give it a value, or leave it out");
    }
    Ok(())
}
