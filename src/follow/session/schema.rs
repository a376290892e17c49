//! Keeps the mirrors' shapes and definitions in step with PostgreSQL's catalog.

use std::sync::Arc;

use super::Session;
use crate::error::Result;
use crate::follow::monitor::{EXACT_END, Probe};
use crate::follow::shape::Shape;
use crate::follow::survey::{self, Survey};
use crate::follow::track::{Doubt, State, Track};
use crate::follow::{Context, widen};
use crate::postgres::{Connection, Lsn, Mode};
use crate::store::{Draft, Rows};

const MOST_PROBES: usize = 256;
const CHANGED: &str = "its columns, storage, partitions or publication changed";

impl Session<'_> {
    pub(super) async fn weigh(&mut self, probe: Probe) -> Result<()> {
        if probe
            .shapes
            .is_ok_and(|shapes| self.tracks.iter().map(|track| &track.shape).eq(&shapes))
        {
            self.confirm(probe.position).await?;
            if self.probes.len() == MOST_PROBES {
                self.probes.pop_back();
            }
            self.probes.push_back((probe.position, probe.asked));
        } else {
            // The probe may be older than the shapes. If it found a problem that is still there, this ends the session.
            self.survey().await?;
            self.context.shared.hurry.notify_one();
        }
        self.check_definitions().await?;
        if self.transaction.is_none() {
            self.settle().await
        } else {
            Ok(())
        }
    }

    pub(super) async fn survey(&mut self) -> Result<()> {
        let settings = &self.context.settings;
        let mut connection = survey::connect(settings, Mode::Queries).await?;
        let survey = Survey::take(&mut connection, settings).await?;
        connection.close().await;
        self.adopt(&survey).await
    }

    pub(super) async fn adopt(&mut self, survey: &Survey) -> Result<()> {
        let context = self.context;
        let shapes = Shape::all(survey, &context.settings)?
            .into_iter()
            .zip(survey.tables.iter().flatten());
        for (at, (shape, surveyed)) in shapes.enumerate() {
            let track = &mut self.tracks[at];
            if track.shape == shape {
                continue;
            }
            let old = std::mem::replace(&mut track.shape, shape);
            track.layout = None;
            if let State::Outdated = track.state {
                continue;
            }
            let mover = surveyed
                .last_altered_by
                .filter(|_| old.has_only_moved(&track.shape) && track.widening.is_none());
            // The stream may yet send a column that came and went, under a name that another has now.
            let may_widen = track.keeps_definition() && !surveyed.has_dropped_after(old.last_column);
            let additions = if may_widen {
                old.additions(&track.shape, &mut self.mapper)
            } else {
                None
            };
            match (mover, additions) {
                (Some(transaction), _) => {
                    track.doubt = Some(Doubt {
                        transaction,
                        position: end_of_log(context).await?,
                    })
                }
                (None, Some(additions)) if additions.is_empty() => {
                    // The shape is stored before any change that is read with it. A widening stores it when it ends.
                    if track.widening.is_none() {
                        let source = &self.bookmark.source;
                        context
                            .executor
                            .transact(|draft| widen::redeclare(draft, &context.place, &track.shape, source))
                            .await?;
                    }
                }
                (None, Some(additions)) => {
                    context
                        .executor
                        .transact(|draft| widen::begin(draft, &context.place, &track.shape))
                        .await?;
                    let widening = track.widening.get_or_insert_default();
                    widening.position = end_of_log(context).await?;
                    widening.additions.extend(additions);
                }
                (None, None) => self.outdate(at, CHANGED),
            }
        }
        Ok(())
    }

    /// Before a partition's first change, the stream describes the partition, and then sends the change as one of
    /// `table`. If that disagrees with a shape, the partition was attached unseen, and may be gone by the next look
    /// at the catalog, with no word about its rows.
    pub(super) fn check_partition(&mut self, partition: u32, table: u32) {
        for at in 0..self.tracks.len() {
            let shape = &self.tracks[at].shape;
            let has_partition = shape.oid == partition || shape.partitions.contains(&partition);
            let gets_change = shape.oid == table;
            if has_partition != gets_change && self.needing(shape.oid).is_some() {
                self.outdate(at, CHANGED);
            }
        }
    }

    /// Between transactions: a table's new files came from a TRUNCATE that the stream sent, or from a silent rewrite.
    pub(super) fn resolve_doubts(&mut self) {
        for at in 0..self.tracks.len() {
            let track = &mut self.tracks[at];
            if track
                .doubt
                .take_if(|doubt| track.truncated_by == Some(doubt.transaction))
                .is_some()
            {
                self.checked = Arc::default();
            } else if track
                .doubt
                .as_ref()
                .is_some_and(|doubt| doubt.position <= self.received)
            {
                self.outdate(at, CHANGED);
            }
        }
    }

    /// Mends what a DEFINE or REMOVE here did to a mirror.
    async fn check_definitions(&mut self) -> Result<()> {
        let (context, catalog) = (self.context, self.context.store().tip().catalog());
        if Arc::ptr_eq(&catalog, &self.checked) {
            return Ok(());
        }
        for at in 0..self.tracks.len() {
            let Track {
                shape,
                state: State::Current,
                widening: None,
                doubt: None,
                ..
            } = &self.tracks[at]
            else {
                continue;
            };
            let declare = |draft: &Draft| widen::redeclare(draft, &context.place, shape, &self.bookmark.source);
            if !context.executor.transact(declare).await?.0 {
                self.outdate(at, "it was removed here");
            }
        }
        self.checked = catalog;
        Ok(())
    }
}

async fn end_of_log(context: &Context) -> Result<Lsn> {
    let mut connection = Connection::open(&context.settings.target, Mode::Queries).await?;
    let position = connection.value(EXACT_END, 0).await?.parse();
    connection.close().await;
    position
}
