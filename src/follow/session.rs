//! One replication connection, from its slot to its failure.
//!
//! Edits wait in memory for their commit. Whatever the stream cannot bring about (TRUNCATE, a changed
//! shape, a transaction too large to hold) marks the table as outdated, and it is copied as of a later
//! position. Until the stream gets there nothing is committed; then the copy and the other tables'
//! edits go in as one commit. So every commit is a state that PostgreSQL had, and a crash loses only work.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::mirror::{self, Edit};
use super::monitor::{EXACT_END, Probe};
use super::shape::Shape;
use super::slot::{self, Bookmark, Replay};
use super::survey::{self, Survey};
use super::track::{State, Track};
use super::types::Mapper;
use super::{Context, check, copy, widen};
use crate::catalog::Catalog;
use crate::error::{Cause, Error, Result, bail};
use crate::postgres::pgoutput::{self, Change, Message};
use crate::postgres::{Connection, Lsn, Mode, Streamed, identifier};
use crate::store::{Draft, Rows};

const BETWEEN_CONFIRMATIONS: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const MOST_PROBES: usize = 256;

pub struct Session<'a> {
    context: &'a Context,
    stream: Connection,
    /// In the order of the settings.
    tracks: Vec<Track>,
    /// The columns that the stream sends, by table.
    relations: HashMap<u32, Vec<(String, u32)>>,
    /// Each with its table's place in `tracks`.
    edits: Vec<(usize, Edit)>,
    mapper: Mapper,
    /// Within a transaction: where its commit record starts.
    transaction: Option<Lsn>,
    /// Every commit up to these has been received, and applied. The bookmark's has been synced.
    received: Lsn,
    applied: Lsn,
    bookmark: Bookmark,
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
        copy::sweep(store)?;
        let mut stream = survey::connect(settings, Mode::Replication).await?;
        let survey = Survey::take(&mut stream, settings).await?;
        let shapes = Shape::all(&survey, settings)?;
        let system = stream.query("IDENTIFY_SYSTEM").await?.into_iter().take(2);
        let source =
            system.chain(survey.publication.iter().map(|found| found.oid.to_string())).collect::<Vec<_>>().join("/");
        let (slot, replay) = slot::choose(&mut stream, settings, store, &source).await?;
        let position = replay.map(|replay| replay.until);
        let mut session = Self {
            context,
            stream,
            tracks: Vec::new(),
            relations: HashMap::new(),
            edits: Vec::new(),
            mapper: context.mapper(),
            transaction: None,
            received: position.unwrap_or_default(),
            applied: position.unwrap_or_default(),
            bookmark: Bookmark { source, position: Lsn::default(), last_sent: Lsn::default() },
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
            check::warnings(&survey, settings).iter().for_each(|warning| tracing::warn!("{warning}"));
            let all: Vec<usize> = (0..shapes.len()).collect();
            let copies = copy::take(context, &mut session.stream, &slot, settings.temporary_slot, &all).await?;
            session.received = copies.first().map(|copy| copy.position).unwrap_or_default();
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
            session.adopt(shapes).await?;
        }
        session.settle().await.map(|()| session)
    }

    /// Ends only with an error.
    pub async fn run(&mut self, probes: &mut watch::Receiver<Option<Probe>>) -> Result<()> {
        let mut ticks = tokio::time::interval(BETWEEN_CONFIRMATIONS);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut silent_ticks = 0;
        self.context.shared.hurry.notify_one();
        loop {
            tokio::select! {
                streamed = self.stream.streamed() => {
                    silent_ticks = 0;
                    self.take(streamed?).await?;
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
                    if BETWEEN_CONFIRMATIONS * silent_ticks > LONGEST_SILENCE {
                        bail!("PostgreSQL has sent nothing for {LONGEST_SILENCE:?}");
                    }
                    self.confirm(true).await?;
                }
            }
        }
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

    async fn confirm(&mut self, wants_reply: bool) -> Result<()> {
        self.sync()?;
        self.stream.confirm(self.bookmark.position, wants_reply).await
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
                return if wants_reply { self.confirm(false).await } else { Ok(()) };
            }
        };
        match pgoutput::decode(&data)? {
            Message::Begin(commit) => {
                self.verify(commit)?;
                // A copy that stands before this transaction goes in first, so that it stays a commit of its own.
                if let Some(position) = self.latest_copy().filter(|position| *position <= commit) {
                    self.received = self.received.max(position);
                    self.settle().await?;
                }
                self.transaction = Some(commit);
            }
            Message::Commit(end) => {
                (self.transaction, self.received) = (None, self.received.max(end));
                self.last_sent = end;
                self.verify(end)?;
                self.settle().await?;
            }
            Message::Relation(oid, columns) => {
                self.relations.insert(oid, columns);
                self.tracks.iter_mut().filter(|track| track.shape.oid == oid).for_each(|track| track.layout = None);
            }
            Message::Change(change) => self.stage(&change).await?,
            Message::Truncate(oids) => {
                for oid in oids {
                    self.needing(oid).into_iter().for_each(|at| self.outdate(at, "it was truncated"));
                }
            }
            Message::Other => {}
        }
        Ok(())
    }

    /// The table with this OID, if it needs the changes of the transaction at hand.
    fn needing(&self, oid: u32) -> Option<usize> {
        let commit = self.transaction.filter(|commit| *commit >= self.applied)?;
        self.tracks.iter().position(|track| track.shape.oid == oid && track.needs(commit))
    }

    fn latest_copy(&self) -> Option<Lsn> {
        self.tracks.iter().filter_map(Track::copy).map(|copy| copy.position).max()
    }

    fn fits(&mut self, at: usize, oid: u32) -> bool {
        let (track, wanted) = (&mut self.tracks[at], &self.context.settings.tables[at]);
        track.layout.is_some() || self.relations.get(&oid).is_some_and(|sent| track.lay_out(sent, wanted))
    }

    async fn stage(&mut self, change: &Change<'_>) -> Result<()> {
        if self.needing(change.table).is_some_and(|at| !self.fits(at, change.table)) {
            self.survey().await?;
        }
        let Some(at) = self.needing(change.table) else { return Ok(()) };
        let Some(edit) = self.fits(at, change.table).then(|| self.tracks[at].edit(change, &mut self.mapper)).flatten()
        else {
            self.outdate(at, "a change does not fit its columns");
            return Ok(());
        };
        self.tracks[at].weight += edit.weight();
        self.edits.push((at, edit));
        // A commit holds each row several times over: before and after, decoded and encoded.
        if self.tracks.iter().map(|track| track.weight).sum::<usize>()
            > self.context.executor.settings.transaction_size / 8
        {
            self.outdate_heaviest();
        }
        Ok(())
    }

    fn outdate(&mut self, at: usize, reason: &str) {
        tracing::info!(table = %self.context.settings.tables[at], reason, "the table will be copied afresh");
        self.edits.retain(|(table, _)| *table != at);
        (self.tracks[at].state, self.tracks[at].weight) = (State::Outdated, 0);
    }

    fn outdate_heaviest(&mut self) {
        let heaviest = (0..self.tracks.len()).max_by_key(|at| self.tracks[*at].weight).unwrap_or_default();
        // If the edits have piled up behind a copy, one table after another would be copied for ever.
        // Copied in one snapshot, the busy tables have nothing to wait for.
        let is_behind_copy = self.latest_copy().is_some();
        for at in 0..self.tracks.len() {
            let track = &self.tracks[at];
            if at == heaviest || (is_behind_copy && (track.weight > 0 || track.copy().is_some())) {
                self.outdate(at, "its waiting changes are too large for `limits.transaction_size`");
            }
        }
    }

    async fn weigh(&mut self, probe: Probe) -> Result<()> {
        if self.tracks.iter().map(|track| &track.shape).eq(&probe.shapes) {
            if self.probes.len() == MOST_PROBES {
                self.probes.pop_back();
            }
            self.probes.push_back((probe.position, probe.asked));
        } else {
            // The probe may be older than the shapes.
            self.survey().await?;
            self.context.shared.hurry.notify_one();
        }
        self.check_definitions().await?;
        if self.transaction.is_none() { self.settle().await } else { Ok(()) }
    }

    async fn survey(&mut self) -> Result<()> {
        let settings = &self.context.settings;
        let mut connection = survey::connect(settings, Mode::Queries).await?;
        let survey = Survey::take(&mut connection, settings).await?;
        connection.close().await;
        self.adopt(Shape::all(&survey, settings)?).await
    }

    async fn adopt(&mut self, shapes: Vec<Shape>) -> Result<()> {
        for (at, shape) in shapes.into_iter().enumerate() {
            let track = &mut self.tracks[at];
            if track.shape == shape {
                continue;
            }
            let old = std::mem::replace(&mut track.shape, shape);
            track.layout = None;
            match (&track.state, old.additions(&track.shape, &mut self.mapper)) {
                (State::Outdated, _) => {}
                (State::Current, Some(additions)) if additions.is_empty() => self.checked = Arc::default(),
                (State::Current, Some(additions)) => {
                    let Context { executor, place, settings, .. } = self.context;
                    executor.transact(|draft| widen::begin(draft, place, &track.shape)).await?;
                    let mut connection = Connection::open(&settings.target, Mode::Queries).await?;
                    let widening = track.widening.get_or_insert_default();
                    widening.position = connection.value(EXACT_END, 0).await?.parse()?;
                    widening.additions.extend(additions);
                    connection.close().await;
                }
                _ => self.outdate(at, "its columns, storage, partitions or publication changed"),
            }
        }
        Ok(())
    }

    /// Mends what a DEFINE or REMOVE here did to a mirror.
    async fn check_definitions(&mut self) -> Result<()> {
        let (context, catalog) = (self.context, self.context.store().tip().catalog());
        if Arc::ptr_eq(&catalog, &self.checked) {
            return Ok(());
        }
        for at in 0..self.tracks.len() {
            let Track { shape, state: State::Current, widening: None, .. } = &self.tracks[at] else { continue };
            let declare = |draft: &Draft| widen::redeclare(draft, &context.place, shape, &self.bookmark.source);
            if !context.executor.transact(declare).await?.0 {
                self.outdate(at, "it was removed here");
            }
        }
        self.checked = catalog;
        Ok(())
    }

    /// Between transactions: copies what is outdated and, once every table stands at the same position, commits.
    async fn settle(&mut self) -> Result<()> {
        while self.replay.is_none() {
            let outdated: Vec<usize> =
                (0..self.tracks.len()).filter(|at| matches!(self.tracks[*at].state, State::Outdated)).collect();
            if !outdated.is_empty() {
                self.recopy(&outdated).await?;
            }
            if self.latest_copy().is_some_and(|position| position > self.received) || self.commit().await? {
                break;
            }
        }
        Ok(())
    }

    async fn recopy(&mut self, places: &[usize]) -> Result<()> {
        let context = self.context;
        context.shared.progress.send_modify(|progress| progress.is_streaming = false);
        let work = async {
            let mut connection = survey::connect(&context.settings, Mode::Replication).await?;
            let copies = copy::take(context, &mut connection, &slot::random_name(), true, places).await?;
            connection.close().await;
            Ok(copies)
        };
        for (at, copy) in places.iter().zip(while_answering(&mut self.stream, self.bookmark.position, work).await?) {
            self.tracks[*at] = Track::copied(copy);
        }
        Ok(())
    }

    /// Makes the copies and the edits one commit. False if a table turned out to be outdated instead.
    async fn commit(&mut self) -> Result<bool> {
        let (context, has_copies) = (self.context, self.latest_copy().is_some());
        if has_copies || !self.edits.is_empty() {
            let suspect = self.mapper.suspect || self.tracks.iter().filter_map(Track::copy).any(|copy| copy.suspect);
            let mut unfit = None;
            let work = |draft: &Draft| {
                unfit = self.write(draft)?;
                unfit.map_or(Ok(()), |_| Err(Error::invalid("A table is outdated")))
            };
            match (context.executor.in_order(Some((self.received.0, suspect)), work).await?.0, unfit) {
                (Ok(()), _) => {}
                (Err(_), Some(at)) => {
                    self.outdate(at, "it lacks a changed row, or was redefined here");
                    return Ok(false);
                }
                (Err(error), None) if *error.cause() == Cause::Limit && !self.edits.is_empty() => {
                    self.outdate_heaviest();
                    return Ok(false);
                }
                (Err(error), None) => return Err(error),
            }
            (self.edits, self.mapper.suspect) = (Vec::new(), false);
            self.tracks.iter_mut().for_each(|track| (track.state, track.weight) = (State::Current, 0));
            if has_copies {
                copy::sweep(context.store())?;
            }
        }
        self.applied = self.received;
        if has_copies {
            self.sync()?;
        }
        for track in &mut self.tracks {
            if let Some(widening) = track.widening.take_if(|widening| widening.position <= self.applied) {
                let work = widen::finish(context, &track.shape, &widening.additions, &self.bookmark.source);
                while_answering(&mut self.stream, self.bookmark.position, work).await?;
            }
        }
        let (mut fresh, is_whole) = (None, self.tracks.iter().all(|track| track.widening.is_none()));
        while let Some((_, asked)) = self.probes.pop_front_if(|(position, _)| is_whole && *position <= self.applied) {
            fresh = Some(asked);
        }
        self.has_news = fresh.is_none() && self.stream.has_streamed();
        if !self.has_news {
            context.advance(self.applied, fresh);
        }
        Ok(true)
    }

    /// Gives the place of a table that cannot be written.
    fn write(&self, draft: &Draft) -> Result<Option<usize>> {
        let place = &self.context.place;
        for (at, track) in self.tracks.iter().enumerate() {
            if !track.copy().map_or(Ok(true), |copy| copy.switch(draft, place, &self.bookmark.source))? {
                return Ok(Some(at));
            }
        }
        for (at, edit) in &self.edits {
            if !edit.apply(draft, place, &self.tracks[*at].shape)? {
                return Ok(Some(*at));
            }
        }
        Ok(None)
    }
}

/// Does long work without reading the stream, which PostgreSQL would close if it heard nothing.
async fn while_answering<T>(
    stream: &mut Connection,
    confirmed: Lsn,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(BETWEEN_CONFIRMATIONS, &mut work).await {
            Ok(done) => return done,
            Err(_) => stream.confirm(confirmed, false).await?,
        }
    }
}
