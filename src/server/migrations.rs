//! Numbered `.surql` files, each applied once, in order, in one transaction with the row that says so.

use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};

use crate::catalog::Space;
use crate::error::{Error, Result, bail};
use crate::execute::{Caller, Executor, Settings, run_within};
use crate::object;
use crate::query::parse;
use crate::query::syntax::Statement;
use crate::store::Rows;
use crate::value::{Limits, RecordId, Value};

pub struct Migration {
    pub number: i64,
    pub file: PathBuf,
    pub statements: Vec<Statement>,
    /// Of the words alone, so that line endings and indentation do not count as an edit.
    digest: Value,
}

/// Reads and parses every migration, so that a mistake in any is found before one is applied.
pub fn read(folder: &Path, limits: Limits) -> Result<Vec<Migration>> {
    let unreadable = |error| {
        Error::invalid(format_args!(
            "Cannot read `schema.migrations`, {}: {error}",
            folder.display()
        ))
    };
    let mut migrations = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let file = entry.map_err(unreadable)?.path();
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.ends_with(".surql") && !name.starts_with('.') {
            migrations.push(read_one(&file, &name, limits).map_err(|error| error.context(file.display()))?);
        }
    }
    migrations.sort_by_key(|migration| migration.number);
    if let Some([first, second]) = migrations
        .array_windows()
        .find(|[first, second]| first.number == second.number)
    {
        bail!(
            "The migrations {} and {} have the same number. Give one of them another",
            first.file.display(),
            second.file.display()
        );
    }
    Ok(migrations)
}

fn read_one(file: &Path, name: &str, limits: Limits) -> Result<Migration> {
    let Some(number) = name
        .split(|c: char| !c.is_ascii_digit())
        .next()
        .and_then(|digits| digits.parse().ok())
    else {
        bail!("a migration's name starts with its number, as in 0001_schema.surql");
    };
    let text = std::fs::read_to_string(file)
        .map_err(|error| Error::invalid(format_args!("{error}. It must be text, saved as UTF-8")))?;
    // A string that spans lines must not depend on how the file was checked out.
    let text = text.replace("\r\n", "\n");
    let words: Vec<&str> = text.trim_start_matches('\u{feff}').split_whitespace().collect();
    let digest = Value::Bytes(digest(&SHA256, words.join(" ").as_bytes()).as_ref().into());
    Ok(Migration {
        number,
        file: file.into(),
        statements: parse(&text, limits).map_err(without_secret)?,
        digest,
    })
}

/// The error is logged, so it keeps its line and column but not a quoted line that may hold a password or a key.
fn without_secret(error: Error) -> Error {
    let (title, quoted) = error.message().split_once('\n').unwrap_or_default();
    let is_secret = ["PASS", "KEY", "URL"]
        .iter()
        .any(|word| quoted.to_uppercase().contains(word));
    if is_secret {
        Error::new(error.cause().clone(), title)
    } else {
        error
    }
}

enum Status {
    Applied,
    AppliedBefore,
    /// It was applied before, but its file is no longer the same.
    EditedSince,
}

pub async fn apply(executor: &Executor, owner: &Caller, migrations: &[Migration]) -> Result<()> {
    // Nobody is waiting yet, and an index over a large table takes what it takes.
    let settings = Settings {
        query_timeout: std::time::Duration::MAX,
        rows_read: Default::default(),
        crowds: executor.settings.crowds.clone(),
        ..*executor.settings
    };
    for migration in migrations {
        let file = migration.file.display();
        let applied = executor.transact(|transaction| {
            // By the database's own space, so that one that was removed and defined again starts afresh.
            let database = crate::execute::cursors::space(transaction, &owner.place)?;
            let id = RecordId::new("migration", vec![database.0.into(), migration.number.into()]);
            if let Some(row) = transaction.row(Space::MIGRATIONS, &id)? {
                let is_same = *row.field("digest") == migration.digest;
                return Ok(if is_same {
                    Status::AppliedBefore
                } else {
                    Status::EditedSince
                });
            }
            run_within(transaction, &migration.statements, owner, &settings)?;
            crate::failpoint::reach("migrate");
            let row = object! { "id" => id.clone(), "digest" => migration.digest.clone() };
            transaction.put_row(Space::MIGRATIONS, id, None, Some(row))?;
            Ok(Status::Applied)
        });
        let failed =
            |error: Error| error.context(format_args!("The migration {file} failed, and none of it was applied"));
        let (status, _) = applied.await.map_err(failed)?;
        match status {
            Status::Applied => tracing::info!(%file, "applied a migration"),
            Status::AppliedBefore => {}
            Status::EditedSince => tracing::warn!(
                %file,
                "this migration was edited after it was applied, and is not applied again; put the change in a new file"
            ),
        }
    }
    Ok(())
}
