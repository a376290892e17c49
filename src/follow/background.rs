//! Copies some tables beside the stream.
//!
//! A thread of its own reads them as of a new slot's starting point. The session goes on, and puts what the stream
//! says of those tables in a spool. The copies then take in the spool's changes from that point on, a chunk at a
//! time, until they stand where the stream does.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::sync::oneshot;

use super::context::Context;
use super::copy::{Copies, Snapshot};
use super::mirror::{self, Edit};
use super::settings::FollowedTable;
use super::spool::{Spool, Spooled};
use super::stage::Ledger;
use super::table_sync::{SentColumns, SyncState, TableSync};
use super::{pg_catalog, slot};
use crate::error::{Error, Result};
use crate::postgres::pgoutput::{self, Message};
use crate::postgres::{Lsn, Mode};

pub struct BackgroundCopy {
    pub tables: Vec<FollowedTable>,
    /// The tables whose messages are spooled, each with the columns that it has at the spool's oldest message.
    relations: HashMap<u32, SentColumns>,
    /// Each partition that the stream has described and the table that got its change, with the last such commit.
    partitions: HashMap<(u32, u32), Lsn>,
    spool: Spool,
    stage: Stage,
}

enum Stage {
    Reading(Reader),
    CatchingUp(Box<Copies>),
    Failed(Error),
}

/// The thread, which is stopped when this is dropped.
struct Reader {
    done: oneshot::Receiver<Result<Copies>>,
    thread: Option<JoinHandle<()>>,
}

impl BackgroundCopy {
    /// `relations` has what the stream has last said of each table. Reading starts after `pause`.
    pub fn start(
        context: &Arc<Context>,
        tables: Vec<FollowedTable>,
        relations: HashMap<u32, SentColumns>,
        pause: Duration,
    ) -> Result<Self> {
        Ok(Self {
            spool: Spool::new(context.store().scratch_file()?)?,
            stage: Stage::Reading(Reader::start(context.clone(), tables.clone(), pause)?),
            tables,
            relations,
            partitions: HashMap::new(),
        })
    }

    /// Keeps a message if it is about one of its tables.
    pub fn note(&mut self, message: &Message, spooled: Spooled) -> Result<()> {
        if self.spool.is_full() {
            self.stage = Stage::Failed(Error::invalid(
                "Its tables changed by more than can be kept while it ran",
            ));
            return Ok(());
        }
        let is_ours = |oid: &u32| self.relations.contains_key(oid);
        let is_wanted = match message {
            Message::Relation(oid, _) => is_ours(oid),
            Message::Change(change) => is_ours(&change.table),
            Message::Truncate(oids) => oids.iter().any(is_ours),
            _ => false,
        };
        if is_wanted { self.spool.push(spooled) } else { Ok(()) }
    }

    pub fn note_partition(&mut self, partition: u32, table: u32, commit: Lsn) {
        self.partitions.insert((partition, table), commit);
    }

    /// Waits until the tables have been read, or there is a chunk to apply. Nothing is lost if this is cancelled.
    pub async fn has_work(&mut self) {
        match &mut self.stage {
            Stage::Reading(reader) => {
                let read = (&mut reader.done).await;
                self.stage = match read.unwrap_or_else(|_| Err(Error::invalid("The copy's thread has stopped"))) {
                    Ok(copies) => Stage::CatchingUp(copies.into()),
                    Err(error) => Stage::Failed(error),
                };
            }
            Stage::CatchingUp(_) if !self.spool.is_short() => {}
            Stage::CatchingUp(_) | Stage::Failed(_) => std::future::pending().await,
        }
    }

    /// Whether [`Self::finish`] has little left to do, with the stream between transactions at `received`.
    pub fn is_over(&self, received: Lsn) -> bool {
        match &self.stage {
            Stage::Reading(_) => false,
            Stage::CatchingUp(copies) => copies.survey.position <= received && self.spool.is_short(),
            Stage::Failed(_) => true,
        }
    }

    /// Applies the spool's oldest chunk. A table that a change does not fit is left outdated.
    pub async fn catch_up(&mut self, context: &Context) -> Result<()> {
        let Stage::CatchingUp(copies) = &mut self.stage else {
            return Ok(());
        };
        let Copies { survey, tables } = &mut **copies;
        let mut mapper = context.mapper();
        let mut edits: Vec<Vec<Edit>> = tables.iter().map(|_| Vec::new()).collect();
        for Spooled { commit, message } in self.spool.take()?.messages() {
            let needing = |oid: u32| {
                let mut syncs = tables.iter().map(|(_, sync)| sync);
                syncs.position(|sync| sync.mapping.oid == oid && sync.needs(commit))
            };
            match pgoutput::decode(message)? {
                Message::Relation(oid, columns) => {
                    self.relations.insert(oid, columns);
                    tables.iter_mut().for_each(|(_, sync)| sync.layout = None);
                }
                Message::Change(change) => {
                    let Some(own) = needing(change.table) else { continue };
                    let (at, sync) = &mut tables[own];
                    let sent = self.relations.get(&change.table);
                    match sync.edit(&change, sent, &survey.settings.tables[*at], &mut mapper) {
                        Some(edit) => edits[own].push(edit),
                        None => sync.state = SyncState::Outdated,
                    }
                }
                Message::Truncate(oids) => {
                    for own in oids.into_iter().filter_map(needing).collect::<Vec<_>>() {
                        let (_, sync) = &mut tables[own];
                        edits[own].clear();
                        if let SyncState::Staged(staged) = &mut sync.state {
                            staged.table = mirror::emptied(staged.table.clone());
                        }
                    }
                }
                _ => {}
            }
        }
        for ((at, sync), edits) in tables.iter_mut().zip(edits) {
            let SyncState::Staged(staged) = &mut sync.state else {
                continue;
            };
            staged.suspect |= mapper.suspect;
            if !staged
                .apply(context, &sync.mapping, &survey.generators[*at], &edits)
                .await?
            {
                sync.state = SyncState::Outdated;
            }
        }
        Ok(())
    }

    /// The copies that stand where the stream does. The others must be made again.
    pub async fn finish(mut self, context: &Context) -> Result<Vec<TableSync>> {
        self.catch_up(context).await?;
        let copies = match self.stage {
            Stage::CatchingUp(copies) => copies,
            Stage::Failed(error) => return Err(error),
            Stage::Reading(_) => return Ok(Vec::new()),
        };
        let is_whole = |sync: &TableSync| {
            let mut partitions = self.partitions.iter().filter(|(_, commit)| sync.needs(**commit));
            // A table that was dropped and made again has another OID, whose changes were not kept.
            sync.staged().is_some()
                && self.relations.contains_key(&sync.mapping.oid)
                && partitions.all(|((partition, table), _)| sync.mapping.agrees_on_partition(*partition, *table))
        };
        Ok(copies
            .tables
            .into_iter()
            .map(|(_, sync)| sync)
            .filter(is_whole)
            .collect())
    }
}

impl Reader {
    fn start(context: Arc<Context>, tables: Vec<FollowedTable>, pause: Duration) -> Result<Self> {
        let (mut reply, done) = oneshot::channel();
        let run = move || {
            let Ok(runtime) = Builder::new_current_thread().enable_all().build() else {
                return;
            };
            let copies = runtime.block_on(async {
                tokio::select! {
                    copies = read(&context, &tables, pause) => Some(copies),
                    () = reply.closed() => None,
                }
            });
            // A lookup of PostgreSQL's address may still hang.
            runtime.shutdown_background();
            if let Some(copies) = copies {
                _ = reply.send(copies);
            }
        };
        let thread = std::thread::Builder::new()
            .name("follow-copy".into())
            .stack_size(crate::pool::STACK);
        Ok(Self {
            done,
            thread: Some(thread.spawn(run).map_err(Error::invalid)?),
        })
    }
}

/// A copy that is given up is deleted, and nothing of it may be written after that.
impl Drop for Reader {
    fn drop(&mut self) {
        self.done.close();
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

async fn read(context: &Context, tables: &[FollowedTable], pause: Duration) -> Result<Copies> {
    tokio::time::sleep(pause).await;
    let mut replication = pg_catalog::connect(&context.settings, Mode::Replication).await?;
    let snapshot = Snapshot::of_new_slot(context, tables, &mut replication, &slot::random_name(), true).await?;
    // The slot was only for its snapshot, and goes with its connection.
    replication.close().await;
    snapshot.copy(context, tables, Ledger::BACKGROUND).await
}
