//! The last param of `query`, `sql` and `named`.

use super::params::{invalid_params, object};
use crate::error::{Result, bail};
use crate::value::{Text, Value};

#[derive(Default)]
pub struct Options {
    pub live: bool,
    pub since: Value,
    pub arrays: bool,
    /// Read once, with what a subscription needs to go on from there.
    pub resumable: bool,
    pub key: Option<Text>,
}

impl Options {
    /// `known` are those that the method takes.
    pub fn read(param: Value, known: &[&str], usage: &str) -> Result<Self> {
        let options = object(param, usage)?;
        if options.iter().any(|(name, _)| !known.contains(&name.as_str())) {
            return Err(invalid_params(usage));
        }
        let flag = |name| match options.field(name) {
            Value::Bool(flag) => Ok(*flag),
            Value::None | Value::Null => Ok(false),
            _ => Err(invalid_params(usage)),
        };
        let key = match options.field("key") {
            Value::None | Value::Null => None,
            Value::Uuid(uuid, None) => Some(uuid.to_string().into()),
            key => Some(
                key.as_text()
                    .ok_or_else(|| invalid_params("a `key` that is text"))?
                    .into(),
            ),
        };
        Ok(Self {
            live: flag("live")?,
            since: options.field("since").clone(),
            arrays: flag("arrays")?,
            resumable: flag("resumable")?,
            key,
        })
    }

    /// Refuses those that do not go together.
    pub fn check(&self) -> Result<()> {
        if !self.live && !self.since.is_nullish() {
            bail!("`since` resumes a live query. Give `live: true` too");
        }
        if self.live && self.resumable {
            bail!("`resumable` reads a query once. A live one can always be resumed");
        }
        if self.key.is_some() && (self.live || self.resumable) {
            bail!("`key` is for a write, which cannot be `live` or `resumable`");
        }
        Ok(())
    }
}
