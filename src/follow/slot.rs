//! Replication slots: which one is this folder's, and whether it can be streamed from where we stand.

use serde::{Deserialize, Serialize};

use super::failover;
use super::settings::Settings;
use crate::config;
use crate::error::{Error, Result, bail};
use crate::postgres::{Connection, Lsn, Mode, literal};
use crate::store::Store;

const PREFIX: &str = "lqrouter_";
/// Metadata keys: the name that this folder gives its slot, the slot that it made, and its [`Checkpoint`].
const DEFAULT_NAME: &str = "follow/name";
const OWNED: &str = "follow/slot";
const CHECKPOINT: &str = "follow/bookmark";
const LOG_END: &str = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END";

#[derive(Deserialize)]
pub struct Slot {
    pub name: String,
    pub is_active: bool,
    pub is_temporary: bool,
    /// PostgreSQL has removed WAL that it needs.
    pub is_lost: bool,
    /// Bytes of WAL that it holds back.
    pub retained: u64,
    confirmed: Option<String>,
    /// It is a standby's copy of the primary's, and of no use before a promotion.
    is_synced: bool,
}

/// Present only while the mirrors are whole and the slot continues them.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// The cluster, its timeline and the publication: an LSN means nothing under others.
    pub source: String,
    pub position: Lsn,
    /// Where the last transaction up to there ends.
    #[serde(default)]
    pub last_sent: Lsn,
    /// The digest of the catalog that the stored schema was read from.
    #[serde(default)]
    pub digest: Option<i64>,
}

/// The part of the stream that is applied, though the slot does not know it. That is usual after a crash
/// of either side, but a restored disk looks the same, and then other transactions are in that part.
#[derive(Clone, Copy)]
pub struct Replay {
    pub from: Lsn,
    pub until: Lsn,
    pub last_sent: Lsn,
    pub digest: Option<i64>,
}

impl Replay {
    /// `last_sent` is the end of the last transaction that was sent again, or 0.
    pub fn agrees_with(&self, last_sent: Lsn) -> bool {
        last_sent.max(self.from) == self.last_sent.max(self.from)
    }
}

impl Checkpoint {
    /// The stored one. If a commit came after it was saved, it is moved up to that.
    fn load(store: &Store) -> Result<Option<Self>> {
        let stored = store.metadata(CHECKPOINT)?.unwrap_or_default();
        let Ok(mut checkpoint) = serde_json::from_slice::<Self>(&stored) else {
            return Ok(None);
        };
        let committed = Lsn(store.tip().header().sequence);
        if committed > checkpoint.position {
            checkpoint.position = committed;
            checkpoint.last_sent = committed;
        }
        Ok(Some(checkpoint))
    }

    /// Whether its position means the same at `source`. After a promotion it does, if the standby had all up to there.
    async fn holds_at(&self, source: &str, confirmed: Lsn, replication: &mut Connection) -> Result<bool> {
        if self.source == source {
            return Ok(true);
        }
        let before: Vec<&str> = self.source.split('/').collect();
        let now: Vec<&str> = source.split('/').collect();
        let ([cluster, earlier, publication], [same_cluster, timeline, same_publication]) = (&before[..], &now[..])
        else {
            return Ok(false);
        };
        if cluster != same_cluster || publication != same_publication {
            return Ok(false);
        }
        // A stream from a standby goes on to a new timeline with no word, and then the slot has been confirmed there.
        let fork = failover::fork(replication, timeline, earlier).await?;
        Ok(fork.is_some_and(|fork| self.position <= fork || confirmed > fork))
    }

    pub fn forget(store: &Store) -> Result<()> {
        store.set_metadata(CHECKPOINT, None)
    }

    /// Once this returns, it and every earlier commit are on the disk, also with `sync = false`.
    pub fn save(&self, store: &Store) -> Result<()> {
        store.set_metadata(CHECKPOINT, Some(&serde_json::to_vec(self).map_err(Error::invalid)?))
    }
}

pub fn random_name() -> String {
    format!("{PREFIX}{:016x}", rand::random::<u64>())
}

async fn ours(connection: &mut Connection, names: &[Option<&str>]) -> Result<Vec<Slot>> {
    let sql = format!("SELECT coalesce(json_agg(slot ORDER BY name), '[]') FROM (
        SELECT slot_name AS name, active AS is_active, temporary AS is_temporary, wal_status IS NOT DISTINCT FROM 'lost' AS is_lost,
            greatest({LOG_END} - restart_lsn, 0) AS retained, confirmed_flush_lsn AS confirmed,
            pg_is_in_recovery() AND to_jsonb(own) @> '{{\"synced\": true}}' AS is_synced
        FROM pg_replication_slots own WHERE database = current_database()) slot");
    let mut slots: Vec<Slot> = connection.json(&sql).await?;
    slots.retain(|slot| slot.name.starts_with(PREFIX) || names.contains(&Some(&slot.name)));
    Ok(slots)
}

async fn remove(connection: &mut Connection, name: &str) -> Result<()> {
    connection
        .query(&format!("SELECT pg_drop_replication_slot({})", literal(name)))
        .await
        .map(drop)
}

/// Our slots on the followed database.
pub async fn list(follow: &config::Follow) -> Result<Vec<Slot>> {
    let settings = Settings::required(follow)?;
    let mut connection = Connection::open(&settings.target, Mode::Queries).await?;
    let slots = ours(&mut connection, &[settings.slot.as_deref()]).await?;
    connection.close().await;
    Ok(slots)
}

pub async fn drop_named(follow: &config::Follow, name: &str) -> Result<()> {
    match list(follow).await?.iter().find(|slot| slot.name == name) {
        None => bail!("There is no slot '{name}' of ours on this database. `lqrouter slot list` shows them"),
        Some(slot) if slot.is_active => bail!("The slot '{name}' is in use. Stop its sidecar first"),
        Some(_) => {}
    }
    let mut connection = Connection::open(&Settings::required(follow)?.target, Mode::Queries).await?;
    remove(&mut connection, name).await?;
    connection.close().await;
    Ok(())
}

/// The slot to stream from and, if it exists and continues the mirrors, what leads up to them. Otherwise
/// the way is clear to make it.
pub async fn choose(
    connection: &mut Connection,
    replication: &mut Connection,
    settings: &Settings,
    store: &Store,
    source: &str,
) -> Result<(String, Option<Replay>)> {
    let text = |metadata| {
        store
            .metadata(metadata)
            .map(|text| text.map(|text| String::from_utf8_lossy(&text).into_owned()))
    };
    let name = match (&settings.slot, text(DEFAULT_NAME)?) {
        (Some(name), _) => name.clone(),
        _ if settings.temporary_slot => random_name(),
        (None, Some(name)) => name,
        (None, None) => {
            let name = random_name();
            store.set_metadata(DEFAULT_NAME, Some(name.as_bytes()))?;
            name
        }
    };
    let owned = text(OWNED)?;
    let mut slots = ours(connection, &[Some(&name), owned.as_deref()]).await?;
    if slots.iter().any(|slot| slot.is_synced && slot.name == name) {
        bail!(
            "The slot '{name}' on this standby is a copy of the primary's. To follow the standby, set another `follow.slot`"
        );
    }
    slots.retain(|slot| !slot.is_synced);
    let (own, others): (Vec<_>, Vec<_>) = slots.into_iter().partition(|slot| Some(&slot.name) == owned.as_ref());
    if others.iter().any(|slot| slot.name == name) {
        bail!(
            "The slot '{name}' belongs to another data folder. Set another `follow.slot` or, if that sidecar is gone, run `lqrouter slot drop {name}`"
        );
    }
    if let Some(slot) = own.first() {
        let checkpoint = Checkpoint::load(store)?;
        let now: Lsn = connection.value(&format!("SELECT {LOG_END}"), 0).await?.parse()?;
        // Asked for an LSN below the confirmed one, PostgreSQL skips ahead and says nothing.
        let confirmed = slot.confirmed.as_deref().map(str::parse::<Lsn>).transpose()?;
        if let Some(checkpoint) = checkpoint
            && let Some(from) = confirmed
            && (from..=now).contains(&checkpoint.position)
            && slot.name == name
            && !slot.is_lost
            && !settings.temporary_slot
            && checkpoint.holds_at(source, from, replication).await?
        {
            let replay = Replay {
                from,
                until: checkpoint.position,
                last_sent: checkpoint.last_sent,
                digest: checkpoint.digest,
            };
            return Ok((name, Some(replay)));
        }
        tracing::warn!(
            slot = slot.name,
            slot.is_lost,
            "the slot does not continue the mirrors, so every table is copied afresh"
        );
        remove(connection, &slot.name).await?;
    } else if let Some(Slot { name: idle, .. }) = others.iter().find(|slot| !slot.is_active)
        && settings.slot.is_none()
        && !settings.temporary_slot
    {
        bail!(
            "The slot '{idle}' is inactive and holds back WAL, so no other is made. If its sidecar is gone, run `lqrouter slot drop {idle}`; if not, set `follow.slot`. Without a lasting data folder, set `follow.temporary_slot`"
        );
    }
    Checkpoint::forget(store)?;
    let owned = if settings.temporary_slot {
        None
    } else {
        Some(name.as_bytes())
    };
    store.set_metadata(OWNED, owned)?;
    Ok((name, None))
}
