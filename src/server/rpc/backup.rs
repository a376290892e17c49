//! The method `backup`, which hands out all that the store holds at one commit, a piece to a call.

use super::client::Client;
use super::context::Context;
use super::params::{invalid_params, take};
use crate::catalog::Place;
use crate::error::{Error, Result};
use crate::object;
use crate::query::syntax::Role;
use crate::store::backup::Dump;
use crate::value::Value;

const USAGE: &str = "[0] to begin, and then [the number of bytes received so far]";

impl Client {
    /// Gives `{piece}`, or at the end `{manifest}`. A connection has one backup under way, and its snapshot.
    pub(super) fn backup(&self, params: Vec<Value>, context: &Context) -> Result<Value> {
        let caller = &context.session.caller;
        self.check_authorized(caller)?;
        caller.identity.require_role(Role::Owner, &Place::ROOT, "Backup")?;
        if self.subscriber.is_none() {
            return Err(Error::invalid("`backup` needs a WebSocket. Use `lqrouter backup`"));
        }
        let [offset] = take(params, 1, USAGE)?;
        let begun = self.state.lock().backup.take();
        let mut dump = match (offset.as_int(), begun) {
            (Some(0), _) => Box::new(Dump::of(self.server.executor.store.durable())?),
            (Some(offset), Some(dump)) if offset as u64 == dump.offset() => dump,
            _ => return Err(invalid_params(USAGE)),
        };
        crate::failpoint::reach("backup");
        let Some(piece) = dump.piece()? else {
            let manifest = serde_json::to_string(&dump.manifest()?).map_err(Error::invalid)?;
            return Ok(object! { "manifest" => manifest }.into());
        };
        self.state.lock().backup = Some(dump);
        Ok(object! { "piece" => Value::Bytes(piece.into()) }.into())
    }
}
