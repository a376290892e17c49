//! Reads the TOML file, lays the environment over it, and reads the secrets that stand in files of their own.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{Config, Secret, pasted};
use crate::error::{Error, Result, bail};

const DEFAULT_FILE: &str = "config.toml";
const PREFIX: &str = "LQROUTER_";

/// Reads `file`, or else `./config.toml` if there is one.
pub fn load(file: Option<&Path>, environment: impl IntoIterator<Item = (String, String)>) -> Result<Config> {
    let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()));
    let mut table = file.map_or(Ok(Table::new()), read)?;
    let mut overridden = Vec::new();
    let mut misspelt = Vec::new();
    for (variable, text) in environment {
        if let Some((section, key)) = variable.strip_prefix(PREFIX).and_then(|name| name.split_once("__")) {
            let section = section.to_lowercase();
            let key = key.to_lowercase();
            table = overlay(&table, &section, &key, &text).map_err(|error| error.context(&variable))?;
            overridden.push(format!("{section}.{key}"));
        } else if let Some((section, key)) = variable.strip_prefix(PREFIX).and_then(|name| name.split_once('_'))
            && overlay(&table, &section.to_lowercase(), &key.to_lowercase(), &text).is_ok()
        {
            misspelt.push(format!(
                "{variable} is ignored. Write it with two underscores: {PREFIX}{section}__{key}"
            ));
        }
    }
    let mut config: Config = table.try_into().map_err(Error::invalid)?;
    config.misspelt = misspelt;
    // A path in the file is relative to the file, and one in the environment to the working directory.
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    for (key, path) in config.paths() {
        if !overridden.iter().any(|other| other == key) {
            *path = folder.join(&path);
        }
    }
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
    let text = pasted::tidy(text);
    // The file is checked alone first, since only then do errors have a line. The line itself is not
    // quoted: it may hold a password.
    let located = |error: &toml::de::Error, key: &str| {
        let line = error.span().map_or(1, |span| {
            1 + text.as_bytes()[..span.start.min(text.len())]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count()
        });
        Error::invalid(format_args!(
            "{}, line {line}: {}{}",
            file.display(),
            explained(error.message(), key),
            text.lines().nth(line - 1).map_or("", pasted::advice)
        ))
    };
    let document = toml::Deserializer::parse(&text).map_err(|error| located(&error, ""))?;
    serde_path_to_error::deserialize::<_, Config>(document)
        .map_err(|error| located(error.inner(), &error.path().to_string()))?;
    text.parse().map_err(|error| located(&error, ""))
}

/// Adds the key to serde's message and, for an unknown one, the nearest that is known.
fn explained(message: &str, key: &str) -> String {
    let message = &message.replace("expected usize", "expected a whole number");
    let mut names = message.split('`').skip(1).step_by(2);
    match (message.starts_with("unknown field"), names.next()) {
        (true, Some(unknown)) => {
            match names
                .clone()
                .min_by_key(|known| strsim::damerau_levenshtein(&unknown.to_lowercase(), known))
            {
                Some(nearest) => format!(
                    "unknown key `{key}`. Did you mean `{nearest}`? The keys here are {}",
                    names.collect::<Vec<_>>().join(", ")
                ),
                None => format!("unknown key `{key}`"),
            }
        }
        _ if key.is_empty() => message.into(),
        // TOML reads `app.tenant_id = …` as a table within a table.
        _ if key.contains("].settings.") && message.starts_with("invalid type: map") => {
            format!(
                "`{key}`: put the setting's name in quotes, as in `settings = {{ \"app.tenant_id\" = \"tenant\" }}`"
            )
        }
        // The text that was found may be a password.
        _ if let Some((_, expected)) = message
            .strip_prefix("invalid type: string")
            .and_then(|rest| rest.rsplit_once('"')) =>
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
    for value in [
        Some(text.into()),
        text.parse().ok(),
        text.to_lowercase().parse().ok(),
        Some(list),
    ]
    .into_iter()
    .flatten()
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
            ("queries.folder", self.queries.folder.as_mut()),
            ("server.tls_cert", self.server.tls_cert.as_mut()),
            ("server.tls_key", self.server.tls_key.as_mut()),
            ("auth.root_password_file", self.auth.root_password_file.as_mut()),
            ("cluster.url_file", self.cluster.url_file.as_mut()),
            ("follow.url_file", self.follow.url_file.as_mut()),
            ("follow.primary_url_file", self.follow.primary_url_file.as_mut()),
        ];
        let providers = self
            .auth
            .providers
            .iter_mut()
            .map(|provider| ("auth.providers", provider.key_file.as_mut()));
        single
            .into_iter()
            .chain(providers)
            .filter_map(|(key, path)| Some((key, path?)))
            .collect()
    }

    fn read_secrets(&mut self) -> Result<()> {
        read_secret("cluster.url", &mut self.cluster.url, self.cluster.url_file.as_deref())?;
        read_secret("follow.url", &mut self.follow.url, self.follow.url_file.as_deref())?;
        read_secret(
            "follow.primary_url",
            &mut self.follow.primary_url,
            self.follow.primary_url_file.as_deref(),
        )?;
        read_secret(
            "auth.root_password",
            &mut self.auth.root_password,
            self.auth.root_password_file.as_deref(),
        )?;
        self.auth
            .providers
            .iter_mut()
            .try_for_each(|provider| read_secret("auth.providers.key", &mut provider.key, provider.key_file.as_deref()))
    }
}

fn read_secret(key: &str, secret: &mut Option<Secret>, file: Option<&Path>) -> Result<()> {
    if let Some(file) = file {
        if file.to_string_lossy().contains("://") {
            bail!("`{key}_file` takes the path of a file. Put a URL in `{key}`");
        }
        let text = std::fs::read_to_string(file)
            .map_err(|error| Error::invalid(format_args!("Cannot read `{key}_file`, {}: {error}", file.display())))?;
        if secret
            .replace(Secret(
                text.trim_start_matches('\u{feff}')
                    .trim_end_matches(['\r', '\n'])
                    .into(),
            ))
            .is_some()
        {
            bail!("Set `{key}` or `{key}_file`, not both");
        }
    }
    if secret.as_ref().is_some_and(|secret| secret.0.is_empty()) {
        bail!("`{key}` is empty. Give it a value, or leave it out");
    }
    Ok(())
}
