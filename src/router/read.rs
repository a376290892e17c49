//! Reads a SYNC result once, with the handle and the cursor from which a subscription can go on.

use std::sync::Arc;

use super::bind::Binder;
use super::catch_up::Transfer;
use super::cursor::Cursor;
use super::handle::Router;
use super::slice::Moment;
use super::snapshot::{Changed, Snapshot};
use super::watchers::Backpressure;
use crate::error::{Error, Result};
use crate::execute::{Request, revocation};
use crate::store::Versionstamp;
use crate::value::{Object, Value};
use crate::{clock, object};

impl Router {
    /// `{rows, records, ordered, handle, cursor, versionstamp}`, and for SQL `columns`. It belongs on the pool.
    pub fn read(&self, request: &Request, at: Versionstamp) -> Result<Object> {
        let services = &*self.services;
        let at = Moment {
            view: services.store.view_at(at)?,
            time: clock::now(),
        };
        if revocation::is_revoked(&request.caller.identity, &at.view)? {
            return Err(revocation::revoked());
        }
        let query = self.query(request, &at.view)?;
        if query.is_held(at.view.definitions()) {
            return Err(Error::held());
        }
        let budget = services.settings.budget_of(&request.caller);
        let prepared = Arc::new(self.checked(query, &at, &budget)?);
        let mut result = object! {
            "ordered" => prepared.call.is_ordered(),
            "handle" => format!("{:032x}", prepared.handle),
            "cursor" => Cursor::at(&at, &services.store).to_string(),
            "versionstamp" => at.versionstamp(),
        };
        if let Some(shape) = prepared.call.shape() {
            result.insert("columns", shape.describe());
        }

        // The rows are taken from the frames that a new subscriber would get, so that the two cannot differ.
        let mut snapshot = Snapshot {
            prepared,
            at: at.clone(),
            version: None,
            rows: None,
        };
        let earlier = &self.tasks.earlier;
        snapshot.rows = earlier.read(&snapshot, &Binder::new(&at, services, &budget))?;
        let mut changes: Vec<Value> = Vec::new();
        let mut weight = 0;
        let ended = Transfer::new(None, snapshot, Changed::Unknown).run(earlier, services, &budget, &mut |frame| {
            let more = frame.field("changes");
            weight += more.weight();
            changes.extend_from_slice(more.elements());
            if weight > services.settings.transaction_size {
                Backpressure::Pause
            } else {
                Backpressure::Continue
            }
        })?;
        if ended == Backpressure::Pause {
            return Err(Error::limit(
                "The result is too large to send",
                "limits.transaction_size",
            ));
        }
        let each = |name| -> Value { changes.iter().map(|change| change.field(name).clone()).collect() };
        result.insert("rows", each("result"));
        result.insert("records", each("record"));
        Ok(result)
    }
}
