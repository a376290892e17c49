//! Write keys: a request that has one leaves its reply in its own commit, and a repeat is given that reply.
//!
//! Each is a row of [`Space::WRITE_KEYS`], whose id is `[user, key]`, both as digests.

use std::time::Duration;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::{Caller, Executor};
use crate::catalog::Space;
use crate::clock;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::query::parse_record_id;
use crate::store::{KeyRange, Rows, Store, Transaction, Versionstamp};
use crate::value::digest::Digest;
use crate::value::{Limits, Object, RecordId, Text, Value, cbor};

const LONGEST_KEY: usize = 128;
const LARGEST_REPLY: usize = 256 << 10;
/// What a key counts for beside its reply.
const ROW_BYTES: usize = 256;
/// The bytes that one of the application's users may have stored.
const MOST_PER_USER: usize = 64 << 20;
/// How many keys one commit deletes.
const BATCH: usize = 64;

/// One user's key, and the request that it is for.
#[derive(Clone)]
pub struct WriteKey {
    user: Text,
    id: RecordId,
    request: Value,
    /// A system user could fill the disk in any case.
    has_quota: bool,
}

pub(super) struct StoredReply {
    pub reply: Value,
    /// The commit that its transaction started from.
    base: Versionstamp,
}

/// The bytes that each user's keys take. Other nodes' writes are counted at the next [`Executor::forget_keys`].
#[derive(Default)]
pub(super) struct Usage(Mutex<AHashMap<Text, usize>>);

fn hex(digest: u128) -> Text {
    format!("{digest:032x}").into()
}

impl WriteKey {
    /// `request` has all that says what is to be written.
    pub fn new(key: &str, caller: &Caller, request: &Value) -> Result<Self> {
        if key.is_empty() || key.len() > LONGEST_KEY {
            let message = format_args!("A `key` must have 1 to {LONGEST_KEY} bytes. Use a random uuid");
            return Err(Error::new(Cause::InvalidParams, message));
        }
        let user = hex(caller.identity.user_digest());
        let mut of_key = Digest::default();
        of_key.text(key);
        // A new row with the id of one that was deleted is another user.
        of_key.value(&caller.identity.row_stamp.into());
        let mut of_request = Digest::default();
        of_request.text(&caller.place.namespace);
        of_request.text(&caller.place.database);
        of_request.value(request);
        // A repeat under other rights is refused: it must neither run again, nor be shown the first reply.
        of_request.number(caller.identity.rights_digest());
        Ok(Self {
            id: RecordId::new("key", vec![user.clone().into(), hex(of_key.finish()).into()]),
            user,
            request: hex(of_request.finish()).into(),
            has_quota: !caller.identity.is_system(),
        })
    }

    /// Reading it makes the transaction conflict with any other that stores this key.
    pub(super) fn find(&self, transaction: &Transaction) -> Result<Option<StoredReply>> {
        let Some(row) = transaction.row(Space::WRITE_KEYS, &self.id)? else {
            return Ok(None);
        };
        if *row.field("request") != self.request {
            let message = "This `key` was used for another request, or with another role or other claims. Give each write a key of its own";
            return Err(Error::new(Cause::InvalidParams, message));
        }
        let limits = Limits {
            size: usize::MAX,
            nesting: 4096,
        };
        Ok(Some(StoredReply {
            reply: cbor::read(reply_bytes(&row), limits, parse_record_id)?,
            base: row.field("base").as_int().unwrap_or_default().cast_unsigned(),
        }))
    }

    /// Gives the bytes to [count](Usage::add) once the transaction has committed.
    pub(super) fn store(&self, transaction: &Transaction, reply: &Value, usage: &Usage) -> Result<usize> {
        // In the wire's encoding, since a result may have values that no row can.
        let mut bytes = Vec::new();
        cbor::write_exact(reply, &mut bytes);
        if bytes.len() > LARGEST_REPLY {
            let message = "A write with a `key` may have a reply of 256 KiB, so nothing was written. Add RETURN NONE";
            return Err(Error::new(Cause::Limit, message));
        }
        let size = ROW_BYTES + bytes.len();
        if self.has_quota && usage.of(&self.user) + size > MOST_PER_USER {
            let what =
                "The replies that are kept for this user's keys take 64 MiB, so nothing was written. They go in time";
            return Err(Error::limit(what, "limits.key_retention"));
        }
        let row = object! {
            "id" => self.id.clone(),
            "user" => self.user.clone(),
            "request" => self.request.clone(),
            "reply" => Value::Bytes(bytes.as_slice().into()),
            "base" => transaction.base().versionstamp(),
            "time" => clock::now().as_millisecond(),
        };
        transaction.put_row(Space::WRITE_KEYS, self.id.clone(), None, Some(row))?;
        Ok(size)
    }

    /// The commit that stored a reply which `latest` has. A transaction cannot know its own, so it is searched for.
    /// Once that history is gone, it gives a later commit.
    pub(super) fn commit_of(&self, stored: &StoredReply, latest: Versionstamp, store: &Store) -> Versionstamp {
        let mut earliest = stored.base + 1;
        let mut latest = latest;
        while earliest < latest {
            let middle = earliest.midpoint(latest);
            let row = store
                .view_at(middle)
                .and_then(|view| view.row(Space::WRITE_KEYS, &self.id));
            match row {
                Ok(Some(_)) => latest = middle,
                Ok(None) | Err(_) => earliest = middle + 1,
            }
        }
        latest
    }
}

fn reply_bytes(row: &Object) -> &[u8] {
    match row.field("reply") {
        Value::Bytes(bytes) => bytes,
        _ => &[],
    }
}

impl Usage {
    fn of(&self, user: &Text) -> usize {
        self.0.lock().get(user).copied().unwrap_or(0)
    }

    pub(super) fn add(&self, key: &WriteKey, bytes: usize) {
        *self.0.lock().entry(key.user.clone()).or_default() += bytes;
    }
}

impl Executor {
    /// Deletes the keys that are older than `retention`, and counts the others. It blocks, so it belongs on the pool.
    pub async fn forget_keys(&self, retention: Duration) -> Result<()> {
        let oldest = clock::now().as_millisecond() - retention.as_millis() as i64;
        let is_old = |row: &Object| row.field("time").as_int() < Some(oldest);
        let mut usage: AHashMap<Text, usize> = AHashMap::new();
        let mut unread = KeyRange::space(Space::WRITE_KEYS);
        loop {
            let mut old = Vec::new();
            for entry in self.store.durable().scan(&unread.clone(), false) {
                let (key, bytes) = entry?;
                unread.start = crate::value::key::after(&key);
                let row = cbor::load(&bytes)?;
                if is_old(&row) {
                    old.extend(row.id().cloned());
                } else {
                    let user = row.field("user").to_text().into();
                    *usage.entry(user).or_default() += ROW_BYTES + reply_bytes(&row).len();
                }
                if old.len() == BATCH {
                    break;
                }
            }
            if old.is_empty() {
                *self.key_usage.0.lock() = usage;
                return Ok(());
            }
            let delete = |transaction: &Transaction| {
                transaction.lift_limit();
                for id in &old {
                    // Another node may have deleted it, and a new write taken it.
                    if let Some(row) = transaction.row(Space::WRITE_KEYS, id)?.filter(is_old) {
                        transaction.put_row(Space::WRITE_KEYS, id.clone(), Some(row), None)?;
                    }
                }
                Ok(())
            };
            self.transact(delete).await?;
        }
    }
}
