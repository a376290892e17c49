//! Runs a table's events after a write, inside its transaction.
//!
//! An event is the schema's own code, so no rule applies to what it reads and writes. `$auth` and the session are
//! still those of the user who wrote.

use super::views::RowChange;
use super::{Caller, Runner};
use crate::catalog::{Actor, Catalog, Identity, Place, Table, ViewSources};
use crate::error::{Cause, Error, Result, bail};
use crate::query::Scope;
use crate::query::syntax::{Command, DefineEvent, Role};
use crate::value::Value;

/// How many events may set each other off in a row.
const MAX_DEPTH: usize = 24;

/// What set off the event that is running.
#[derive(Clone, Copy)]
pub struct Trigger<'a> {
    /// Who ran the statement that the chain of events started from.
    writer: &'a Identity,
    depth: usize,
    /// How many of the events in the chain are `ASYNC`.
    detached_depth: u16,
}

impl Runner<'_> {
    pub(super) fn run_events(&self, table: &Table, change: &RowChange, input: &Value, scope: &Scope) -> Result<()> {
        if table.events.is_empty() || self.caller.importing {
            return Ok(());
        }
        let action = Value::from(match (&change.before, &change.after) {
            (None, _) => "CREATE",
            (_, None) => "DELETE",
            _ => "UPDATE",
        });
        let before = Value::from(change.before.clone());
        let after = Value::from(change.after.clone());
        let row = if after.is_none() { &before } else { &after };
        let vars = [
            ("event", &action),
            ("before", &before),
            ("after", &after),
            ("value", row),
            ("input", input),
        ];
        let called = scope.called();
        let with_vars = called.with(&vars);
        let scope = with_vars.on(row);
        for event in &table.events {
            let result = if event.detached.is_some() {
                self.run_detached(event, &scope)
            } else {
                self.run_event(event, &scope)
            };
            result.map_err(|error| self.failure_of(format_args!("event {}", event.name), error))?;
        }
        Ok(())
    }

    /// What has set off the code that is running, or else the caller's own statement.
    pub(super) fn current_trigger(&self) -> Trigger<'_> {
        self.trigger.unwrap_or(Trigger {
            writer: &self.caller.identity,
            depth: 0,
            detached_depth: 0,
        })
    }

    /// Runs code of the schema's that a write has set off.
    pub(super) fn without_rules(
        &self,
        trigger: Trigger,
        scope: &Scope,
        work: impl FnOnce(&Scope) -> Result<()>,
    ) -> Result<()> {
        let caller = Caller::new(unrestricted(self.caller), self.place().clone());
        let mut runner = Runner::writing(self.transaction(scope)?, &caller, self.settings, scope.budget());
        runner.trigger = Some(trigger);
        work(&Scope {
            source: &runner,
            ..*scope
        })
    }

    fn run_event(&self, event: &DefineEvent, scope: &Scope) -> Result<()> {
        let mut trigger = self.current_trigger();
        trigger.depth += 1;
        trigger.detached_depth += u16::from(event.detached.is_some());
        self.without_rules(trigger, scope, |scope| {
        if !scope.test(&event.when)? {
            return Ok(());
        }
        if trigger.depth > MAX_DEPTH {
            let message = format_args!(
                "Events set each other off more than {MAX_DEPTH} deep, up to '{}' of table '{}'. End the chain with WHEN",
                event.name, event.table
            );
            return Err(Error::new(Cause::Limit, message));
        }
        event.then.iter().try_for_each(|then| scope.eval(then).map(drop))
        })
    }

    /// A failure undoes only the event. To run it again in the same transaction would give the same failure.
    fn run_detached(&self, event: &DefineEvent, scope: &Scope) -> Result<()> {
        let depth = self.trigger.map_or(0, |trigger| trigger.detached_depth);
        if event.detached.is_some_and(|detached| depth > detached.max_depth) {
            tracing::warn!(event = %event.name, table = %event.table, "an ASYNC event is past its MAXDEPTH");
            return Ok(());
        }
        match self.transaction(scope)?.attempt(|| self.run_event(event, scope)) {
            // The writer may have used up a limit, and must not get round the event that way.
            Err(error) if !error.is_fatal() && *error.cause() != Cause::Limit => {
                // The message may quote a row, which the log must not hold.
                tracing::warn!(event = %event.name, table = %event.table, "an ASYNC event failed, and was undone");
                Ok(())
            }
            result => result,
        }
    }

    /// An event is free of the rules, but reads and changes definitions only if the writer could.
    pub(super) fn check_in_event(&self, command: &Command) -> Result<()> {
        match self.trigger {
            Some(trigger) if !matches!(command, Command::Write(_)) => {
                let least = if command.only_reads() {
                    Role::Viewer
                } else {
                    Role::Editor
                };
                trigger.writer.require_role(least, self.place(), "Any")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_in_event_of_user(&self) -> bool {
        self.trigger
            .is_some_and(|trigger| !trigger.writer.has_role(Role::Editor, self.place()))
    }
}

/// An Editor of the caller's database, with the caller's `$auth`, `$token` and `$session`.
fn unrestricted(caller: &Caller) -> Identity {
    let writer = &*caller.identity;
    Identity {
        actor: Identity::system(caller.place.clone(), Role::Editor).actor,
        acting_for: match &writer.actor {
            Actor::Record { id, .. } => Some(id.clone()),
            _ => writer.acting_for.clone(),
        },
        ..writer.clone()
    }
}

/// PostgreSQL has committed a mirror's writes already, so no event could be part of them.
pub fn refuse_events_on_mirrors(catalog: &Catalog, place: &Place) -> Result<()> {
    if !catalog.may_have_mirrors() || catalog.tables(place).all(|table| table.mirror.is_none()) {
        return Ok(());
    }
    let views = ViewSources::all(catalog, place);
    for table in catalog.tables(place) {
        let Some(event) = table.events.first() else { continue };
        let upstream = catalog.upstream(place, table);
        if let Some(mirror) = upstream.iter().find(|source| source.mirror.is_some()) {
            bail!(
                "Table '{}' cannot have the event '{}', since its rows come from the mirror '{}'. Use a trigger in PostgreSQL, or LIVE CHANGES",
                table.name(),
                event.name,
                mirror.name()
            );
        }
        // Any link may come to lead to a mirror.
        let is_upstream = |view: &ViewSources| upstream.iter().any(|source| *source.name() == view.view);
        if let Some(reader) = views.iter().find(|view| view.reads_others && is_upstream(view)) {
            bail!(
                "Table '{}' cannot have the event '{}', since the view '{}' may read a mirror through a link, subquery, function or computed field. Put the event on a table that is written to, or use LIVE CHANGES",
                table.name(),
                event.name,
                reader.view
            );
        }
    }
    Ok(())
}
