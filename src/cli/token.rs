//! `lqrouter token`: a short-lived token for a record user.

use super::failure::{Exit, Outcome};
use super::limits::LIMITS;
use super::output;
use super::target::Target;
use crate::config::Config;
use crate::object;
use crate::protocol::Method;
use crate::query::parse_record_id;
use crate::value::{Value, json};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lqrouter watch --token "$(lqrouter token users:member)" 'SELECT * FROM issues'
  lqrouter token users:owner --duration 10m --claims '{"role": "admin"}'"#)]
pub struct Arguments {
    /// What $auth is to be, such as users:member
    record: String,
    /// How long the token lasts, up to 24h
    #[arg(long, default_value = "1h")]
    duration: String,
    /// What $access is to be [default: the database's first record access]
    #[arg(long, value_name = "NAME")]
    access: Option<String>,
    /// More claims for $token, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", hide_default_value = true)]
    claims: String,
    #[command(flatten)]
    target: Target,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let Arguments {
        record,
        duration,
        access,
        claims,
        target,
    } = arguments;
    let Some(record) = parse_record_id(&record) else {
        return Err(Exit::Usage.because(format_args!(
            "`{record}` is not a record id. Write it as table:key, such as users:member"
        )));
    };
    let Ok(claims @ Value::Object(_)) = json::read_plain(claims.as_bytes(), LIMITS) else {
        return Err(Exit::Usage.because(r#"--claims must be a JSON object, such as '{"role": "admin"}'"#));
    };
    let options = object! { "duration" => duration.as_str(), "access" => access.as_deref(), "claims" => claims };
    output::print(
        target
            .connect_to_existing(config)
            .await?
            .call(Method::Token, [record.into(), options.into()])
            .await?
            .to_text(),
    )
}
