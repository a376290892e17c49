//! `lqrouter token`: a short-lived token for a record user or a PostgreSQL role.

use super::failure::{Exit, Outcome};
use super::limits::LIMITS;
use super::output;
use super::target::Target;
use crate::config::Config;
use crate::object;
use crate::protocol::Method;
use crate::query::parse_record_id;
use crate::value::{RecordId, Value, json};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lqrouter watch --token "$(lqrouter token users:member)" 'SELECT * FROM issues'
  lqrouter token users:owner --duration 10m --claims '{"role": "admin"}'
  lqrouter token --role authenticated --claims '{"sub": "42", "tenant": "acme"}'"#)]
pub struct Arguments {
    /// What $auth is to be, such as users:member
    #[arg(required_unless_present = "role")]
    record: Option<String>,
    /// The PostgreSQL role to act as: one of a provider's `roles`, or `auth.guest_role`
    #[arg(long, conflicts_with = "access")]
    role: Option<String>,
    /// How long the token lasts, up to 24h
    #[arg(long, default_value = "1h")]
    duration: String,
    /// What $access is to be [default: the database's first record access]
    #[arg(long, value_name = "NAME")]
    access: Option<String>,
    /// The claims, for $token and request.jwt.claims, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", hide_default_value = true)]
    claims: String,
    #[command(flatten)]
    target: Target,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let Arguments {
        record,
        role,
        duration,
        access,
        claims,
        target,
    } = arguments;
    let record = record.as_deref().map(record_id).transpose()?;
    let Ok(parsed @ Value::Object(_)) = json::read_plain(claims.as_bytes(), LIMITS) else {
        return Err(Exit::Usage.because(r#"--claims must be a JSON object, such as '{"role": "admin"}'"#));
    };
    let options = match role {
        // As text, numbers keep all their digits.
        Some(role) => object! { "duration" => duration, "role" => role, "claims" => claims },
        None => object! { "duration" => duration, "access" => access, "claims" => parsed },
    };
    let mut connection = target.connect_to_existing(config).await?;
    let token = connection.call(Method::Token, [record.into(), options.into()]).await?;
    output::print(token.to_text())
}

fn record_id(text: &str) -> Outcome<RecordId> {
    parse_record_id(text).ok_or_else(|| {
        Exit::Usage.because(format_args!(
            "`{text}` is not a record id. Write it as table:key, such as users:member"
        ))
    })
}
