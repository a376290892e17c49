//! One replication connection, from its slot to its failure.
//!
//! Edits wait for their commit in memory or, if they are many, in a stage on disk. What the stream cannot bring
//! about, such as a changed shape, marks the table as outdated, and it is copied as of a later position. Until
//! the stream gets there nothing is committed; then the copy and the other tables' edits go in as one commit.
//! So every commit is a state that PostgreSQL had, and a crash loses only work.

mod commit;
mod schema;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::copy::Snapshot;
use super::mirror::{self, Edit};
use super::monitor::Probe;
use super::shape::Shape;
use super::slot::{self, Bookmark, Replay};
use super::stage::{self, Staged};
use super::survey::{self, Survey};
use super::track::{State, Track};
use super::types::Mapper;
use super::{Context, check};
use crate::catalog::Catalog;
use crate::error::{Cause, Error, Result, bail};
use crate::postgres::pgoutput::{self, Change, Message};
use crate::postgres::{Connection, Lsn, Mode, Streamed, identifier};
use crate::store::Rows;

const BETWEEN_REPORTS: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const UNFIT: &str = "it lacks a changed row, or was redefined here";

pub struct Session<'a> {
    context: &'a Context,
    /// Takes replication commands only, and no query: see [`Survey::take`].
    stream: Connection,
    /// In the order of the settings.
    tracks: Vec<Track>,
    /// The columns that the stream sends, by table.
    relations: HashMap<u32, Vec<(String, u32)>>,
    /// The table that the last message described, if it described one.
    described: Option<u32>,
    /// Each with its table's place in `tracks`.
    edits: Vec<(usize, Edit)>,
    mapper: Mapper,
    /// Within a transaction: where its commit record starts, and its id.
    transaction: Option<(Lsn, u32)>,
    /// Every commit up to these has been received, and applied. The bookmark's has been synced.
    received: Lsn,
    applied: Lsn,
    bookmark: Bookmark,
    /// What the slot was last told that it may forget.
    confirmed: Lsn,
    /// Where the last transaction that the stream sent ends.
    last_sent: Lsn,
    replay: Option<Replay>,
    /// `applied` has moved, and those who wait are yet to be woken: in a backlog, once for each read is enough.
    has_news: bool,
    /// Those that the stream has yet to reach.
    probes: VecDeque<(Lsn, Instant)>,
    /// Our catalog, when the mirrors' definitions were last checked.
    checked: Arc<Catalog>,
}

impl<'a> Session<'a> {
    pub async fn open(context: &'a Context) -> Result<Self> {
        let (settings, store) = (&context.settings, context.store());
        stage::sweep(store)?;
        let mut queries = survey::connect(settings, Mode::Queries).await?;
        let survey = Survey::take(&mut queries, settings).await?;
        let shapes = match Shape::all(&survey, settings) {
            Ok(shapes) => shapes,
            Err(problems) => {
                queries.close().await;
                return Err(problems);
            }
        };
        let mut stream = survey::connect(settings, Mode::Replication).await?;
        let system = stream.query("IDENTIFY_SYSTEM").await?.into_iter().take(2);
        let source = system
            .chain(survey.publication.iter().map(|found| found.oid.to_string()))
            .collect::<Vec<_>>()
            .join("/");
        let (slot, replay) = slot::choose(&mut queries, settings, store, &source).await?;
        queries.close().await;
        let position = replay.map(|replay| replay.until);
        let mut session = Self {
            context,
            stream,
            tracks: Vec::new(),
            relations: HashMap::new(),
            described: None,
            edits: Vec::new(),
            mapper: context.mapper(),
            transaction: None,
            received: position.unwrap_or_default(),
            applied: position.unwrap_or_default(),
            bookmark: Bookmark {
                source,
                position: Lsn::default(),
                last_sent: Lsn::default(),
            },
            confirmed: Lsn::default(),
            last_sent: Lsn::default(),
            replay,
            has_news: false,
            probes: VecDeque::new(),
            checked: Arc::default(),
        };
        if position.is_some() {
            let catalog = store.tip().catalog();
            let track = |shape: &Shape| match mirror::shape_of(&mirror::find(&catalog, &context.place, &shape.table)) {
                Some(stored) => Track::new(stored, State::Current),
                None => Track::new(shape.clone(), State::Outdated),
            };
            session.tracks = shapes.iter().map(track).collect();
        } else {
            check::warnings(&survey, settings)
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            let all: Vec<usize> = (0..shapes.len()).collect();
            let snapshot = Snapshot::of_new_slot(settings, &mut session.stream, &slot, settings.temporary_slot).await?;
            let copies = snapshot.copy(context, &all).await?;
            session.received = copies.first().map(|(_, staged)| staged.position).unwrap_or_default();
            session.tracks = copies.into_iter().map(Track::copied).collect();
            if !session.commit().await? {
                bail!("An index was defined during the copy, so the copy starts over");
            }
        }
        let publication = identifier(&settings.publication).replace('\'', "''");
        let start = format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{publication}')",
            identifier(&slot),
            replay.map_or(session.applied, |replay| replay.from)
        );
        session.verify(replay.map_or(session.applied, |replay| replay.from))?;
        session.stream.query(&start).await?;
        tracing::info!(slot, position = %session.applied, "following PostgreSQL");
        if position.is_some() {
            session.adopt(&survey).await?;
        }
        session.settle().await.map(|()| session)
    }

    /// Ends only with an error.
    pub async fn run(&mut self, probes: &mut watch::Receiver<Option<Probe>>) -> Result<()> {
        let mut ticks = tokio::time::interval(BETWEEN_REPORTS);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut silent_ticks = 0;
        self.context.shared.hurry.notify_one();
        loop {
            tokio::select! {
                streamed = self.stream.streamed() => {
                    silent_ticks = 0;
                    let streamed = streamed.or_else(|error| self.give_up(error))?;
                    self.take(streamed).await?;
                    while self.stream.has_streamed() {
                        let streamed = self.stream.streamed().await?;
                        self.take(streamed).await?;
                    }
                    if std::mem::take(&mut self.has_news) {
                        self.context.advance(self.applied, None);
                    }
                }
                Ok(()) = probes.changed() => {
                    let probe = probes.borrow_and_update().clone();
                    if let Some(probe) = probe {
                        self.weigh(probe).await?;
                    }
                }
                _ = ticks.tick() => {
                    silent_ticks += 1;
                    if BETWEEN_REPORTS * silent_ticks > LONGEST_SILENCE {
                        bail!("PostgreSQL has sent nothing for {LONGEST_SILENCE:?}");
                    }
                    self.report(true).await?;
                }
            }
        }
    }

    /// Ends the session with the stream's error. If PostgreSQL refused to send a change, it would refuse again each
    /// time, since it decodes with the catalog of that moment: the publication may have had another name, or a value
    /// may have no UTF-8 form. Only a new slot gets past that change.
    fn give_up(&self, error: Error) -> Result<Streamed> {
        if self.stream.refusal.is_none() || *error.cause() == Cause::Unavailable {
            return Err(error);
        }
        Bookmark::forget(self.context.store())?;
        Err(error.context("A change cannot be streamed, so every table is copied afresh"))
    }

    /// Ends the replay once the stream is at `position`. Until then nothing is confirmed or committed.
    fn verify(&mut self, position: Lsn) -> Result<()> {
        if let Some(replay) = self.replay.take_if(|replay| replay.until <= position) {
            if !replay.agrees_with(self.last_sent) {
                Bookmark::forget(self.context.store())?;
                bail!(
                    "PostgreSQL's history is not the one that was mirrored, as after a restore, so every table is copied afresh"
                );
            }
            self.last_sent = replay.last_sent;
            self.sync()?;
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        // Behind a copy, the stream is ahead of what is applied.
        if self.bookmark.position != self.applied && self.replay.is_none() && self.last_sent <= self.applied {
            (self.bookmark.position, self.bookmark.last_sent) = (self.applied, self.last_sent);
            self.bookmark.save(self.context.store())?;
        }
        Ok(())
    }

    async fn report(&mut self, wants_reply: bool) -> Result<()> {
        self.sync()?;
        self.stream.report(self.bookmark.position, wants_reply).await
    }

    /// Lets the slot forget what is synced here. `safe` is where the log ended when a probe found that
    /// `synchronous_standby_names` does not match us, so no commit up to there takes us for its standby.
    async fn confirm(&mut self, safe: Lsn) -> Result<()> {
        let position = self.bookmark.position;
        if self.confirmed < position && position <= safe {
            self.stream.confirm(position).await?;
            self.confirmed = position;
        }
        Ok(())
    }

    async fn take(&mut self, streamed: Streamed) -> Result<()> {
        let data = match streamed {
            Streamed::Data(data) => data,
            Streamed::Keepalive { position, wants_reply } => {
                if self.transaction.is_none() {
                    self.verify(position)?;
                    self.received = self.received.max(position);
                    self.settle().await?;
                }
                return if wants_reply { self.report(false).await } else { Ok(()) };
            }
        };
        let described = self.described.take();
        match pgoutput::decode(&data)? {
            Message::Begin(commit, id) => {
                self.verify(commit)?;
                // A copy that stands before this transaction goes in first, so that it stays a commit of its own.
                if let Some(position) = self.latest_stage().filter(|position| *position <= commit) {
                    self.received = self.received.max(position);
                    self.settle().await?;
                }
                self.transaction = Some((commit, id));
            }
            Message::Commit(end) => {
                (self.transaction, self.received) = (None, self.received.max(end));
                self.last_sent = end;
                self.verify(end)?;
                self.settle().await?;
            }
            Message::Relation(oid, columns) => {
                self.relations.insert(oid, columns);
                self.described = Some(oid);
                self.tracks
                    .iter_mut()
                    .filter(|track| track.shape.oid == oid)
                    .for_each(|track| track.layout = None);
            }
            Message::Change(change) => {
                if let Some(partition) = described.filter(|oid| *oid != change.table) {
                    self.check_partition(partition, change.table);
                }
                self.hold(&change).await?;
            }
            Message::Truncate(oids) => {
                oids.into_iter().for_each(|oid| self.truncate(oid));
            }
            Message::Other => {}
        }
        Ok(())
    }

    /// The table with this OID, if it needs the changes of the transaction at hand.
    fn needing(&self, oid: u32) -> Option<usize> {
        let (commit, _) = self.transaction.filter(|(commit, _)| *commit >= self.applied)?;
        self.tracks
            .iter()
            .position(|track| track.shape.oid == oid && track.needs(commit))
    }

    fn latest_stage(&self) -> Option<Lsn> {
        self.tracks
            .iter()
            .filter_map(Track::staged)
            .map(|staged| staged.position)
            .max()
    }

    /// `None` if the change does not fit the table's shape.
    fn edit(&mut self, at: usize, change: &Change) -> Option<Edit> {
        let track = &mut self.tracks[at];
        if track.layout.is_none() {
            track.layout = track.layout_of(self.relations.get(&change.table)?, &self.context.settings.tables[at]);
        }
        track.edit(change, &mut self.mapper)
    }

    async fn hold(&mut self, change: &Change<'_>) -> Result<()> {
        let Some(at) = self.needing(change.table) else {
            return Ok(());
        };
        let mut edit = self.edit(at, change);
        if edit.is_none() {
            // The table may have gained a column or a label since the last look at the catalog.
            self.survey().await?;
            if self.needing(change.table) != Some(at) {
                return Ok(());
            }
            edit = self.edit(at, change);
        }
        let Some(edit) = edit else {
            self.outdate(at, "a change does not fit its columns");
            return Ok(());
        };
        self.tracks[at].weight += edit.weight();
        self.edits.push((at, edit));
        // A commit holds each row several times over: before and after, decoded and encoded.
        if self.tracks.iter().map(|track| track.weight).sum::<usize>()
            > self.context.executor.settings.transaction_size / 8
        {
            self.spill().await?;
        }
        Ok(())
    }

    fn truncate(&mut self, oid: u32) {
        let Some(at) = self.needing(oid) else { return };
        self.take_edits(at);
        let (context, track) = (self.context, &mut self.tracks[at]);
        track.truncated_by = self.transaction.map(|(_, id)| id);
        if let State::Staged(staged) = &mut track.state {
            staged.table = mirror::emptied(staged.table.clone());
        } else {
            let defined = mirror::find(context.store().tip().definitions(), &context.place, &track.shape.table);
            track.state = State::Staged(Staged::empty(defined, self.applied).into());
        }
    }

    /// Moves the edits that take the most memory to their table's stage.
    async fn spill(&mut self) -> Result<()> {
        let heaviest = (0..self.tracks.len())
            .max_by_key(|at| self.tracks[*at].weight)
            .unwrap_or_default();
        self.stage_edits(heaviest).await.map(drop)
    }

    /// False if the table turned out to be outdated.
    async fn stage_edits(&mut self, at: usize) -> Result<bool> {
        let (context, applied, edits) = (self.context, self.applied, self.take_edits(at));
        let Track { shape, state, .. } = &mut self.tracks[at];
        let work = async {
            if let State::Current = state {
                tracing::info!(table = %context.settings.tables[at], "staging a large transaction on disk");
                *state = State::Staged(Staged::of_mirror(context, shape, applied).await?.into());
            }
            if let State::Staged(staged) = state {
                staged.apply(context, shape, &edits).await
            } else {
                Ok(true)
            }
        };
        let fits = while_answering(&mut self.stream, self.bookmark.position, work).await?;
        if !fits {
            self.outdate(at, UNFIT);
        }
        Ok(fits)
    }

    fn take_edits(&mut self, at: usize) -> Vec<Edit> {
        self.tracks[at].weight = 0;
        self.edits
            .extract_if(.., |(table, _)| *table == at)
            .map(|(_, edit)| edit)
            .collect()
    }

    fn outdate(&mut self, at: usize, reason: &str) {
        tracing::info!(table = %self.context.settings.tables[at], reason, "the table will be copied afresh");
        self.take_edits(at);
        (self.tracks[at].state, self.tracks[at].doubt) = (State::Outdated, None);
    }
}

/// Does long work without reading the stream, which PostgreSQL would close if it heard nothing.
async fn while_answering<T>(stream: &mut Connection, synced: Lsn, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(BETWEEN_REPORTS, &mut work).await {
            Ok(done) => return done,
            Err(_) => stream.report(synced, false).await?,
        }
    }
}
