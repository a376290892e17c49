//! The options that choose a command's language, and give the values of SQL's parameters.

use super::connection::Connection;
use super::failure::{Exit, Outcome};
use super::language::Language;
use super::target::Target;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Params {
    /// The value of $1 in SQL, then of $2, and so on. It is text as PostgreSQL reads it, or \N for NULL
    #[arg(long = "param", short = 'p', value_name = "VALUE", allow_hyphen_values = true)]
    values: Vec<String>,
}

impl Params {
    /// `None` stands for NULL.
    pub fn values(&self) -> Vec<Option<&str>> {
        let values = self.values.iter().map(String::as_str);
        values.map(|text| Some(text).filter(|text| *text != r"\N")).collect()
    }
}

#[derive(clap::Args)]
pub struct LanguageOptions {
    /// The language of the queries [default: sql where the daemon uses PostgreSQL's permissions, else surrealql]
    #[arg(long, env = "LQROUTER_LANGUAGE", ignore_case = true)]
    language: Option<Language>,
    #[command(flatten)]
    pub params: Params,
}

impl LanguageOptions {
    /// Connects for the language that was asked for, or else for the daemon's own.
    pub async fn connect(&self, target: &Target, config: &Config) -> Outcome<Connection> {
        let first = self.language.unwrap_or(Language::SurrealQl);
        let connection = target.connect_for(first, config).await?;
        let language = self.language.unwrap_or(connection.offered);
        if language == Language::SurrealQl && !self.params.values.is_empty() {
            return Err(Exit::Usage.because("--param is for SQL. Add --language sql, or use LET in SurrealQL"));
        }
        if language == first {
            return Ok(connection);
        }
        target.connect_for(language, config).await
    }
}
