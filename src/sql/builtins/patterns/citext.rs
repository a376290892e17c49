//! The extension `citext` has versions of these functions that ignore case.

use std::sync::Arc;

use super::Regex;
use crate::error::Result;
use crate::sql::builtins::text::{position_of, translate};
use crate::sql::builtins::{Call, Registry, subscript};
use crate::sql::scalar::{Datum, letters};

pub fn register(registry: &mut Registry) {
    registry.total("strpos(citext, citext) -> int4", |call, args| {
        let text = letters::lower(call.read(&args[0])?, call.collation.case)?;
        position_of(call, &text, &letters::lower(args[1].text()?, call.collation.case)?)
    });
    registry.scalar("replace(citext, citext, citext) -> text", |call, args| {
        super::replace(call, args, &*plain_pattern(call, args)?, 0, 0)
    });
    registry.scalar("split_part(citext, citext, int4) -> text", |call, args| {
        let parts = call.collect(args, |call, args, emit| {
            super::split_at(call, args[0].text()?, &*plain_pattern(call, args)?, emit)
        })?;
        Ok(subscript(parts.array()?, &[args[2].int()?]))
    });
    registry.total("translate(citext, citext, text) -> text", |call, args| {
        let lower = letters::lower(args[1].text()?, call.collation.case)?;
        let upper = letters::upper(args[1].text()?, call.collation.case)?;
        let halfway = translate(call, args[0].text()?, &lower, args[2].text()?)?;
        Ok(translate(call, &halfway, &upper, args[2].text()?)?.into())
    });
}

/// Finds the second argument as it is, in any case.
fn plain_pattern(call: &Call, args: &[Datum]) -> Result<Arc<Regex>> {
    super::compile(call, args[1].text()?, "qi")
}
