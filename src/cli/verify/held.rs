//! The result that a client of the daemon holds.

use super::answer::{Answer, DENIED, Refusal};
use crate::cli::connection::Connection;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::mirror::Mirror;
use crate::cli::postgres_sql::{Columns, Statement};
use crate::object;
use crate::protocol::{Action, Notification};
use crate::value::json;

#[derive(Default)]
pub struct Held {
    pub columns: Columns,
    /// The versionstamp of the last checkpoint.
    pub position: Option<i64>,
    mirror: Mirror,
    refusal: Option<Refusal>,
    is_ready: bool,
    /// Rows have changed since the last checkpoint.
    has_changed: bool,
}

impl Held {
    pub async fn subscribe(
        connection: &mut Connection,
        statement: &Statement<'_>,
        values: &[Option<&str>],
    ) -> Outcome<Self> {
        // A grant that has just been made must be known before the query is checked.
        connection.wait().await?;
        let mut held = Self::default();
        match statement.send(connection, values, object! { "live" => true }).await? {
            Ok(reply) => held.columns = Columns::of(&reply),
            Err(error) if error.sqlstate.as_deref() == Some(DENIED) => {
                held.refusal = Some(Refusal {
                    message: error.message,
                    is_denial: true,
                });
            }
            // There is no answer to compare.
            Err(error) => return Err(statement.locate(error)),
        }
        Ok(held)
    }

    /// Afterwards it holds all that PostgreSQL had committed before.
    pub async fn catch_up(&mut self, connection: &mut Connection) -> Outcome {
        loop {
            while !self.is_ready && self.refusal.is_none() {
                self.receive(connection.notification().await?)?;
            }
            for frame in connection.wait().await? {
                self.receive(frame)?;
            }
            if self.is_ready || self.refusal.is_some() {
                return Ok(());
            }
        }
    }

    /// Says whether it now has another answer, at a position.
    pub fn receive(&mut self, Notification { action, body }: Notification) -> Outcome<bool> {
        match action {
            Some(Action::Rows) => {
                for change in body.field("changes").elements() {
                    self.mirror.apply(change, false)?;
                    self.has_changed = true;
                }
            }
            Some(Action::Reset) => {
                self.mirror = Mirror::default();
                self.is_ready = false;
                self.has_changed = true;
            }
            Some(Action::Ready) => self.is_ready = true,
            Some(Action::Checkpoint) => {
                self.position = body.field("versionstamp").as_int();
                return Ok(self.is_ready && std::mem::take(&mut self.has_changed));
            }
            Some(Action::Killed) => {
                let message = body.field("message").to_text();
                if body.field("reason").as_text() == Some("EXPIRED") {
                    return Err(Exit::Refused.because(message));
                }
                self.refusal = Some(Refusal {
                    is_denial: message.contains("permission denied"),
                    message,
                });
                self.has_changed = false;
                return Ok(true);
            }
            _ => {}
        }
        Ok(false)
    }

    /// Whether no change waits for its checkpoint.
    pub fn is_settled(&self) -> bool {
        !self.has_changed
    }

    pub fn answer(&self) -> Answer {
        match &self.refusal {
            Some(refusal) => Answer::Refusal(refusal.clone()),
            None => Answer::Rows(self.mirror.first(usize::MAX).into_iter().map(json::to_string).collect()),
        }
    }
}
