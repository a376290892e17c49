//! `lqrouter backup` and `lqrouter restore`.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::failure::{Exit, Outcome, interruptible};
use super::language::Language;
use super::output;
use super::target::Target;
use crate::config::{Config, Memory};
use crate::protocol::Method;
use crate::store::backup::{self, Manifest, Writer};
use crate::value::Value;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lqrouter backup backups/$(date +%F)
  LQROUTER_PASS=… lqrouter backup nightly --url wss://db.example.com")]
pub struct Backup {
    /// A new or empty folder on this machine
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lqrouter restore backups/monday
  lqrouter restore --check backups/monday")]
pub struct Restore {
    /// A folder that `lqrouter backup` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Only verify the backup, and restore nothing
    #[arg(long)]
    check: bool,
}

pub async fn take(Backup { folder, target }: Backup, config: &Config) -> Outcome {
    let (mut connection, _) = target.signed_in(Language::SurrealQl, config).await?;
    let mut writer = Writer::create(&folder)?;
    let bar = output::counter("bytes");
    let mut offset = 0;
    let received = interruptible(async {
        loop {
            let reply = connection.call(Method::Backup, [Value::from(offset)]).await?;
            let Value::Bytes(piece) = reply.field("piece") else {
                return serde_json::from_str::<Manifest>(reply.field("manifest").as_text().unwrap_or_default())
                    .map_err(|error| Exit::Failed.because(format_args!("The daemon sent no manifest: {error}")));
            };
            writer.write(piece)?;
            offset += piece.len() as u64;
            bar.set_position(offset);
        }
    });
    let manifest = received.await.map_err(|failure| {
        failure
            .exit
            .because(format_args!("{}. No backup was made", failure.message))
    })?;
    writer.finish(&manifest)?;
    drop(bar);
    output::note(format_args!(
        "Wrote and verified {}: {}",
        folder.display(),
        described(&manifest)
    ));
    Ok(())
}

pub fn restore(Restore { folder, check }: Restore, config: &Config) -> Outcome {
    if check {
        output::note(format_args!(
            "{} is whole: {}",
            folder.display(),
            described(&backup::verify(&folder)?)
        ));
        return Ok(());
    }
    let path = &config.storage.path;
    let bar = output::counter("bytes");
    let restored = backup::restore(&folder, path, Memory::of(config).cache, |bytes| bar.inc(bytes));
    drop(bar);
    output::note(format_args!(
        "Restored and verified {}: {}",
        path.display(),
        described(&restored?)
    ));
    Ok(())
}

fn described(manifest: &Manifest) -> String {
    format!(
        "{}, up to commit {} of {:.0}",
        ByteSize(manifest.bytes),
        manifest.versionstamp,
        manifest.time
    )
}
