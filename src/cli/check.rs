//! `lqrouter check`: finds what `serve` or `sql` would refuse, with no daemon and no change to anything.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use super::failure::{Exit, Outcome};
use super::output;
use super::script::Step;
use super::setup::block_on;
use super::text::counted;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::follow;
use crate::log::postgres as cluster;
use crate::named::{self, Database, Queries};
use crate::postgres::Findings;
use crate::query::syntax::{Command, Definition, Expr, Statement};
use crate::server::{self, migrations};
use crate::value::Limits;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lqrouter check --config /etc/lqrouter/config.toml
  lqrouter check --url postgres://lqrouter:password@localhost/app > config.toml
  lqrouter check export.surql")]
pub struct Arguments {
    /// A script or a SurrealDB export [default: check the config, its migrations and its named queries]
    #[arg(value_name = "FILE.surql")]
    script: Option<PathBuf>,
    /// Print a config for following this PostgreSQL database. What the database lacks goes to standard error
    #[arg(long, value_name = "URL", conflicts_with = "script")]
    url: Option<String>,
}

pub fn run(arguments: Arguments, config: &Config) -> Outcome {
    let limits = config.value_limits();
    if let Some(file) = arguments.script {
        return script(&file, config, limits);
    }
    if let Some(url) = arguments.url {
        return block_on(propose(&url));
    }
    server::check_keys(config)?;
    let node = config.cluster_settings()?;
    if node.is_none() {
        cluster::refuse_cluster_folder(&config.storage.path)?;
    }
    output::print("The config is valid.")?;
    config
        .warnings()
        .try_for_each(|warning| output::print(format_args!("Warning: {warning}.")))?;
    if let Some(folder) = &config.schema.migrations {
        let count = counted(migrations::read(folder, limits)?.len(), "migration");
        output::print(format_args!("Parsed {count} in {}.", folder.display()))?;
    }
    let queries = server::queries::read(config)?;
    block_on(async {
        match node {
            Some(node) => report(
                &cluster::check(&node, &config.storage.path).await?,
                "PostgreSQL is ready for this node.",
            ),
            None => {
                let findings = follow::check(config).await?;
                findings.map_or(Ok(()), |findings| {
                    report(&findings, "PostgreSQL is ready to be followed.")
                })
            }
        }?;
        named_queries(&queries, config).await
    })
}

/// Compiles each against the migrations and PostgreSQL's catalog.
async fn named_queries(queries: &Queries, config: &Config) -> Outcome {
    let Some(folder) = &config.queries.folder else {
        return Ok(());
    };
    let catalog = &server::expected_catalog(config).await?;
    let place = &config.place();
    let mut problems = 0;
    for query in queries.iter() {
        if let Err(error) = named::check(query, Database { catalog, place }, config.value_limits()) {
            problems += 1;
            output::note(error);
        }
    }
    let folder = folder.display();
    if problems > 0 {
        return Err(Exit::Failed.because(format_args!("{folder} has {}", counted(problems, "problem"))));
    }
    let count = counted(queries.iter().count(), "query file");
    output::print(format_args!("Checked {count} in {folder}."))
}

/// Only the config goes to standard output, so that it can be saved. A database that is not set up yet is no failure.
async fn propose(url: &str) -> Outcome {
    let proposal = follow::propose(url).await?;
    output::print(&proposal.config)?;
    lines(&proposal.findings).for_each(output::note);
    output::note(match proposal.findings.problems.len() {
        0 => "-- PostgreSQL is ready to be followed. Save the config as config.toml.",
        _ => "-- Save the config as config.toml, mend the problems above, and then run `lqrouter check`.",
    });
    Ok(())
}

fn report(findings: &Findings, all_well: &str) -> Outcome {
    lines(findings).try_for_each(output::print)?;
    if !findings.problems.is_empty() {
        let problems = counted(findings.problems.len(), "problem");
        return Err(Exit::Failed.because(format_args!("PostgreSQL has {problems}")));
    }
    output::print(all_well)
}

/// Remarks are comments, so that they can be pasted into psql with the missing SQL.
fn lines(findings: &Findings) -> impl Iterator<Item = String> {
    let remarks = (findings.notes.iter().map(|text| ("Note", text)))
        .chain(findings.warnings.iter().map(|text| ("Warning", text)))
        .chain(findings.problems.iter().map(|text| ("Problem", text)));
    let comments = remarks.map(|(kind, text)| format!("-- {kind}: {}", text.replace(['\r', '\n'], " ")));
    comments.chain(findings.sql.iter().cloned())
}

fn script(file: &Path, config: &Config, limits: Limits) -> Outcome {
    let name = file.display();
    let input = File::open(file).map_err(|error| Error::invalid(format_args!("Cannot read {name}: {error}")))?;
    let mut statements = 0;
    let mut problems = 0;
    for step in Step::all(BufReader::new(input)) {
        let step = step.map_err(|error| error.context(&name))?;
        let size: usize = step.0.iter().map(|piece| piece.text.len()).sum();
        let mut errors = Vec::new();
        if size as u64 >= config.limits.message_size.0 {
            let error = Error::limit(format_args!("This takes {size} bytes"), "limits.message_size");
            errors.push((step.line(), error));
        }
        for piece in &step.0 {
            if let Err(error) = piece.parse_within(limits).and_then(refuse_redacted) {
                errors.push((piece.line, error));
            }
        }
        for (line, error) in errors {
            problems += 1;
            // The exit code gives the verdict, also if nobody reads this far.
            _ = output::print(format_args!("{name}:{line}: {error}\n\n"));
        }
        statements += step.0.len();
    }
    let statements = counted(statements, "statement");
    if problems > 0 {
        return Err(Exit::Failed.because(format_args!(
            "{name} has {} in {statements}",
            counted(problems, "problem")
        )));
    }
    output::print(format_args!("{name}: {statements}, all supported."))
}

/// An export holds no keys.
fn refuse_redacted(statements: Vec<Statement>) -> Result<()> {
    if let [Statement::Expr(Expr::Command(command))] = &statements[..]
        && let Command::Define(_, Definition::Access(access)) = &**command
    {
        access.refuse_redacted()?;
    }
    Ok(())
}
