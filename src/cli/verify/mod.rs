//! `lqrouter verify`: compares a live SQL result with PostgreSQL's answer for the same user.
//!
//! The daemon cannot be asked for the position of PostgreSQL's snapshot. So the snapshot is taken between two
//! checkpoints of the subscription. They agree if the result at one of those, or between, is PostgreSQL's answer.
//! They differ only if the result stood still meanwhile.

mod answer;
mod held;
mod referee;
mod ties;

use answer::{Answer, difference};
use held::Held;
use referee::Referee;

use super::connection::Connection;
use super::failure::{Exit, Outcome, interruptible};
use super::language::Language;
use super::language_options::Params;
use super::output;
use super::postgres_sql::split;
use super::target::Target;
use super::text::counted;
use crate::config::Config;
use crate::postgres;
use crate::value::Object;

const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lqrouter verify 'SELECT * FROM messages ORDER BY sent_at DESC LIMIT 50' --token "$TOKEN"
  lqrouter verify 'SELECT * FROM messages WHERE channel_id = $1' -p 7 --token "$TOKEN" --postgres postgres://authenticator@db/app"#)]
pub struct Arguments {
    /// One SQL query
    query: String,
    #[command(flatten)]
    params: Params,
    /// The followed database, as a login that may SET ROLE to the token's role [default: the config's follow.url]
    #[arg(long, env = "LQROUTER_POSTGRES", hide_env_values = true, value_name = "URL")]
    postgres: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let [statement] = &split(&arguments.query)[..] else {
        return Err(Exit::Usage.because("`verify` takes one query, such as 'SELECT * FROM issues'"));
    };
    let database = match (&arguments.postgres, &config.follow.url) {
        (Some(url), _) => postgres::Target::parse(url, "--postgres")?,
        (None, Some(url)) => postgres::Target::parse(&url.0, "follow.url")?,
        (None, None) => return Err(Exit::Usage.because("The config has no `follow.url`. Give --postgres URL")),
    };
    let mut connection = arguments.target.connect_for(Language::Sql, config).await?;
    let user = connection.run("RETURN $session.postgres", Object::default()).await?;
    if user.is_nullish() && arguments.target.has_token() {
        return Err(Exit::Usage.because("The token has no PostgreSQL role. Get one from `lqrouter token --role ROLE`"));
    }
    let values = arguments.params.values();
    let values = statement.own_values(&values);
    interruptible(async {
        let held = Held::subscribe(&mut connection, statement, values).await?;
        let referee = Referee {
            database,
            user,
            query: statement.after("LIVE").unwrap_or(statement.text),
            values,
        };
        judge(&mut connection, held, &referee).await
    })
    .await
}

async fn judge(connection: &mut Connection, mut held: Held, referee: &Referee<'_>) -> Outcome {
    let mut mismatches: Vec<Mismatch> = Vec::new();
    while mismatches.len() < ATTEMPTS {
        let Some(mismatch) = attempt(connection, &mut held, referee).await? else {
            return match held.answer() {
                Answer::Rows(rows) => output::print(format_args!("They agree: {}.", counted(rows.len(), "row"))),
                Answer::Refusal(_) => output::print("They agree: both say permission denied."),
            };
        };
        // Twice, because a commit is streamed a moment before PostgreSQL's own snapshots see it.
        if mismatch.no_commit_came && mismatches.iter().any(|earlier| earlier.no_commit_came) {
            output::print(mismatch.difference)?;
            return Err(Exit::Failed.because("The answers differ"));
        }
        mismatches.push(mismatch);
    }
    let last = &mismatches[ATTEMPTS - 1].difference;
    output::print(last)?;
    if mismatches
        .iter()
        .all(|each| each.stood_still && each.difference == *last)
    {
        return Err(Exit::Failed.because(format_args!(
            "The answers differ, in the same way at each of {ATTEMPTS} attempts. Commits came meanwhile, but the result here did not change"
        )));
    }
    Err(Exit::Unavailable.because(format_args!(
        "No verdict: the answers never agreed in {ATTEMPTS} attempts, but they kept changing, so they could not be compared at one position. Narrow the query, or try when the database is quieter"
    )))
}

/// An attempt at which the answers did not agree.
struct Mismatch {
    difference: String,
    no_commit_came: bool,
    /// Our result was the same at every checkpoint.
    stood_still: bool,
}

/// `None` if they agree, and `held` then has the answer that they agree on.
async fn attempt(connection: &mut Connection, held: &mut Held, referee: &Referee<'_>) -> Outcome<Option<Mismatch>> {
    held.catch_up(connection).await?;
    let position = held.position;
    let theirs = referee.ask(&held.columns).await?;
    let Some(first_difference) = difference(&held.answer(), &theirs) else {
        return Ok(None);
    };
    let mut stood_still = true;
    for frame in connection.wait().await? {
        if held.receive(frame)? {
            stood_still = false;
            if difference(&held.answer(), &theirs).is_none() {
                return Ok(None);
            }
        }
    }
    let stood_still = stood_still && held.is_settled();
    Ok(Some(Mismatch {
        difference: first_difference,
        no_commit_came: stood_still && held.position == position,
        stood_still,
    }))
}
