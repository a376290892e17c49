//! `lqrouter generate`: TypeScript for the named queries.

use std::path::PathBuf;

use super::failure::{Exit, Outcome};
use super::output;
use super::target::Target;
use crate::config::Config;
use crate::named::{self, Database, File};
use crate::protocol::Method;
use crate::server;
use crate::value::Value;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lqrouter generate src/queries.ts
  lqrouter generate src/queries.ts --check")]
pub struct Arguments {
    /// The TypeScript file to write
    file: PathBuf,
    /// Write nothing, and fail if the file is missing or stale
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Arguments { file, check, target }: Arguments, config: &Config) -> Outcome {
    let wanted = typescript(&target, config).await?;
    let name = file.display();
    // Git may have changed its line endings, and an editor added a byte order mark.
    let present = std::fs::read_to_string(&file).map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    if present.as_ref().is_ok_and(|present| *present == wanted) {
        return output::print(format_args!("{name} is up to date."));
    }
    if check {
        let problem = present.map_or_else(|error| format!("cannot be read ({error})"), |_| "is stale".into());
        return Err(Exit::Failed.because(format_args!("{name} {problem}. Run `lqrouter generate {name}`")));
    }
    let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = folder.and_then(|()| std::fs::write(&file, wanted));
    written.map_err(|error| Exit::Failed.because(format_args!("Cannot write {name}: {error}")))?;
    output::print(format_args!("Wrote {name}."))
}

/// A running daemon is asked, since it may have definitions that no migration has.
async fn typescript(target: &Target, config: &Config) -> Outcome<String> {
    if config.queries.folder.is_none() && !target.has_url() {
        return Err(Exit::Failed.because("The config has no `queries.folder`. Set it, or name a daemon with --url"));
    }
    match target.connect(config).await {
        Ok(mut connection) => {
            let files = config.queries.folder.as_deref().map(named::read_files).transpose()?;
            let pair = |File { name, text }| Value::from(vec![name.into(), text.into()]);
            let files: Option<Value> = files.map(|files| files.into_iter().map(pair).collect());
            Ok(connection.call(Method::Generate, [files.into()]).await?.to_text())
        }
        Err(failure) if failure.exit == Exit::Unreachable && !target.has_url() => {
            let queries = server::queries::read(config)?;
            let catalog = &server::expected_catalog(config).await?;
            let place = &config.place();
            Ok(named::typescript(
                &queries,
                Database { catalog, place },
                config.value_limits(),
            )?)
        }
        Err(failure) => Err(failure),
    }
}
