//! Runs a script one transaction to a request, as if it were one query: the daemon forgets `LET`, `USE` and
//! `OPTION IMPORT` when a request ends, so they are carried over.

use std::io::BufRead;

use super::connection::Connection;
use super::failure::{Exit, Failure, Outcome};
use super::statements::{LARGEST, Piece, Statements};
use crate::error::{Result, bail};
use crate::protocol::Method;
use crate::query::syntax::{Expr, Statement};
use crate::value::text::Name;
use crate::value::{Object, Value};

/// Statements whose result says nothing.
const SILENT: &[&str] = &[
    "BEGIN", "COMMIT", "LET", "USE", "OPTION", "DEFINE", "ALTER", "REBUILD", "REMOVE",
];
/// Statements that can have a point though the selected database does not exist.
const NEED_NO_DATABASE: &[&str] = &["USE", "OPTION", "DEFINE", "ALTER", "REMOVE", "INFO", "KILL"];

/// What is applied wholly or not at all: one statement, or all from `BEGIN` to its end. Never empty.
pub struct Step(pub Vec<Piece>);

impl Step {
    /// The steps of a script, as it is read.
    pub fn all(input: impl BufRead) -> impl Iterator<Item = Result<Self>> {
        let mut pieces = Statements::new(input);
        std::iter::from_fn(move || Self::read(&mut pieces).transpose())
    }

    fn read(pieces: &mut impl Iterator<Item = Result<Piece>>) -> Result<Option<Self>> {
        let Some(first) = pieces.next().transpose()? else {
            return Ok(None);
        };
        let line = first.line;
        let mut is_open = first.is(&["BEGIN"]);
        let mut size = 0;
        let mut step = vec![first];
        while is_open {
            let Some(piece) = pieces.next().transpose()? else {
                bail!("The BEGIN at line {line} has no COMMIT")
            };
            is_open = !piece.is(&["COMMIT", "CANCEL"]);
            size += piece.text.len() + size_of::<Piece>();
            if size > LARGEST {
                bail!("The transaction at line {line} is longer than 256 MiB. Split it");
            }
            step.push(piece);
        }
        Ok(Some(Self(step)))
    }

    pub fn line(&self) -> usize {
        self.0[0].line
    }
}

pub struct Script {
    pub connection: Connection,
    pub is_importing: bool,
    /// How many statements have been applied.
    pub applied: usize,
    /// False once it has run a statement that may concern something other than the selected database.
    pub needs_database: bool,
}

impl Script {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            is_importing: false,
            applied: 0,
            needs_database: true,
        }
    }

    /// Gives the results that are worth showing.
    pub async fn run(&mut self, Step(pieces): &Step) -> Outcome<Vec<Value>> {
        let mut settings = Vec::new();
        for (at, piece) in pieces
            .iter()
            .enumerate()
            .filter(|(_, piece)| piece.is(&["LET", "USE", "OPTION"]))
        {
            settings.extend(piece.parse()?.into_iter().map(|statement| (at, statement)));
        }
        let names = settings.iter().filter_map(|(_, statement)| match statement {
            Statement::Expr(Expr::Let(name, _)) => Some(name.as_str()),
            _ => None,
        });
        let names: Vec<&str> = names.collect();
        // The script's own statements go between two of ours: the option, and one that reads its variables.
        let variables = names
            .iter()
            .map(|name| format!("${}", Name(name)))
            .collect::<Vec<_>>()
            .join(", ");
        let own: String = pieces.iter().flat_map(|piece| [&piece.text, "\n;"]).collect();
        let text = format!(
            "{}{own}RETURN [{variables}]",
            if self.is_importing { "OPTION IMPORT;" } else { "" }
        );
        let mut results = self
            .connection
            .query(&text, Object::default())
            .await
            .map_err(|failure| {
                pieces
                    .iter()
                    .find_map(|piece| piece.parse().err())
                    .map_or(failure, Failure::from)
            })?;
        if pieces.len() > 1 && pieces[pieces.len() - 1].is(&["CANCEL"]) {
            return Ok(Vec::new());
        }
        let values = results.pop().unwrap_or(Ok(Value::None));
        let results = checked(pieces, results.into_iter().skip(self.is_importing.into()).collect())?;
        self.applied += pieces.len();
        self.needs_database &= !pieces.iter().any(|piece| piece.is(NEED_NO_DATABASE));
        // A RETURN skips the rest of its transaction, and the last result is then still the COMMIT's.
        let ran = results.len().saturating_sub((pieces.len() > 1).into());
        for (name, value) in names.iter().zip(values?.elements()) {
            self.connection
                .call(Method::Let, [(*name).into(), value.clone()])
                .await?;
        }
        for (_, statement) in settings.iter().filter(|(at, _)| *at < ran) {
            match statement {
                Statement::Import(is_on) => self.is_importing = *is_on,
                Statement::Use { namespace, database } => {
                    _ = self
                        .connection
                        .call(Method::Use, [namespace.clone().into(), database.clone().into()])
                        .await?
                }
                _ => {}
            }
        }
        let shown = results
            .into_iter()
            .zip(pieces)
            .take(ran)
            .filter(|(_, piece)| !self.is_importing && !piece.is(SILENT));
        Ok(shown.map(|(result, _)| result).collect())
    }
}

/// The results, or the failure of the statement that is to blame, with its line.
fn checked(pieces: &[Piece], mut results: Vec<Outcome<Value>>) -> Outcome<Vec<Value>> {
    let is_cause = |result: &Outcome<Value>| {
        result
            .as_ref()
            .is_err_and(|failure| !failure.message.starts_with("The query was not executed"))
    };
    if let Some(at) = results.iter().position(is_cause)
        && let (Err(failure), Some(piece)) = (results.swap_remove(at), pieces.get(at))
    {
        return Err(failure
            .exit
            .because(format_args!("line {}: {}", piece.line, failure.message)));
    }
    results.into_iter().collect()
}

/// Outside the shell, a subscription would end with the command and show nothing.
pub fn refuse_live(step: &Step) -> Outcome {
    step.0.iter().find(|piece| piece.is(&["LIVE"])).map_or(Ok(()), |piece| {
        Err(Exit::Failed.because(format_args!(
            "line {}: to follow a live query, use `lqrouter watch QUERY`",
            piece.line
        )))
    })
}
