//! Reads the folder of named queries, however an editor or Kubernetes has left it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::query::{Body, NamedQuery};
use crate::error::{Cause, Error, Result, bail};
use crate::value::{Limits, Text};

/// A `.sql` or `.surql` file.
pub struct File {
    pub name: Text,
    pub text: String,
}

/// By name.
#[derive(Default)]
pub struct Queries(BTreeMap<Text, Arc<NamedQuery>>);

type Parser = fn(&str, Limits) -> Result<Body>;

/// The query's name, and the parser of its language. `None` for any other file.
fn split_name(file_name: &str) -> Option<(&str, Parser)> {
    let (name, extension) = file_name.rsplit_once('.')?;
    // Editors start the names of their locks and backups with these.
    if name.is_empty() || name.starts_with(['.', '#', '~']) {
        return None;
    }
    match extension.to_lowercase().as_str() {
        "sql" => Some((name, Body::sql)),
        "surql" => Some((name, Body::surrealql)),
        _ => None,
    }
}

pub fn read_files(folder: &Path) -> Result<Vec<File>> {
    let unreadable = |error| {
        Error::invalid(format_args!(
            "Cannot read `queries.folder`, {}: {error}",
            folder.display()
        ))
    };
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = Text::from(path.file_name().unwrap_or_default().to_string_lossy());
        if split_name(&name).is_some() && !path.is_dir() {
            let text = read_text(&path).map_err(|error| error.context(path.display()))?;
            files.push(File { name, text });
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(Error::invalid)?;
    // PowerShell and Notepad write UTF-16, and say so with a byte order mark.
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => std::str::from_utf8(&bytes).ok().map(String::from),
    };
    let Some(text) = text else {
        bail!("It must be text, saved as UTF-8");
    };
    // A string that spans lines must not depend on how the file was checked out.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(text.replace('\r', "\n"))
}

/// Puts the file's name before an error, and for SQL the line.
pub(super) fn in_file(error: Error, file_name: &str, text: &str) -> Error {
    let Cause::Sql {
        position: Some(position),
        ..
    } = *error.cause()
    else {
        return error.context(file_name);
    };
    let before = text.chars().take(position.saturating_sub(1) as usize);
    let line = 1 + before.filter(|character| *character == '\n').count();
    error.context(format_args!("{file_name}, line {line}"))
}

impl Queries {
    pub fn parse(files: Vec<File>, limits: Limits) -> Result<Self> {
        let mut queries = BTreeMap::new();
        for file in files {
            let Some((name, parser)) = split_name(&file.name) else {
                continue;
            };
            let query = NamedQuery {
                name: name.into(),
                file_name: file.name.clone(),
                body: parser(&file.text, limits).map_err(|error| in_file(error, &file.name, &file.text))?,
                text: file.text,
            };
            if let Some(other) = queries.insert(query.name.clone(), Arc::new(query)) {
                bail!(
                    "{} and {} are both the query '{name}'. Rename one",
                    other.file_name,
                    file.name
                );
            }
        }
        Ok(Self(queries))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<NamedQuery>> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &NamedQuery> {
        self.0.values().map(Arc::as_ref)
    }
}
