//! Turns what has been received into commits, copying the outdated tables first.

use super::{Session, UNFIT, while_answering};
use crate::error::{Cause, Error, Result};
use crate::follow::copy::Snapshot;
use crate::follow::track::{State, Track};
use crate::follow::{slot, stage, survey, widen};
use crate::postgres::Mode;
use crate::store::Draft;

impl Session<'_> {
    /// Between transactions: copies what is outdated and, once every table stands at the same position, commits.
    pub(super) async fn settle(&mut self) -> Result<()> {
        while self.replay.is_none() {
            self.resolve_doubts();
            let outdated: Vec<usize> = (0..self.tracks.len())
                .filter(|at| matches!(self.tracks[*at].state, State::Outdated))
                .collect();
            if !outdated.is_empty() {
                self.recopy(&outdated).await?;
            }
            if self.latest_stage().is_some_and(|position| position > self.received) || self.commit().await? {
                break;
            }
        }
        Ok(())
    }

    async fn recopy(&mut self, places: &[usize]) -> Result<()> {
        let context = self.context;
        context
            .shared
            .progress
            .send_modify(|progress| progress.is_streaming = false);
        let work = async {
            let mut replication = survey::connect(&context.settings, Mode::Replication).await?;
            let snapshot =
                Snapshot::of_new_slot(&context.settings, &mut replication, &slot::random_name(), true).await?;
            // The slot was only for its snapshot, and goes with its connection.
            replication.close().await;
            snapshot.copy(context, places).await
        };
        for (at, copy) in places
            .iter()
            .zip(while_answering(&mut self.stream, self.bookmark.position, work).await?)
        {
            self.tracks[*at] = Track::copied(copy);
        }
        Ok(())
    }

    /// Makes the stages and the edits one commit. False if a table had to be outdated or staged instead.
    pub(super) async fn commit(&mut self) -> Result<bool> {
        // The commit's own draft cannot read what is staged.
        for at in 0..self.tracks.len() {
            if self.tracks[at].staged().is_some() && self.tracks[at].weight > 0 && !self.stage_edits(at).await? {
                return Ok(false);
            }
        }
        let (context, has_stages) = (self.context, self.latest_stage().is_some());
        if has_stages || !self.edits.is_empty() {
            let suspect = self.mapper.suspect
                || self
                    .tracks
                    .iter()
                    .filter_map(Track::staged)
                    .any(|staged| staged.suspect);
            let drops_revoked = self
                .tracks
                .iter()
                .filter_map(Track::staged)
                .any(|staged| staged.drops_revoked);
            let mut unfit = None;
            let work = |draft: &Draft| {
                unfit = self.write(draft)?;
                unfit.map_or(Ok(()), |_| Err(Error::invalid("A table is outdated")))
            };
            match (
                context
                    .executor
                    .in_order(Some((self.received.0, suspect)), work)
                    .await?
                    .0,
                unfit,
            ) {
                (Ok(()), _) => {}
                (Err(_), Some(at)) => {
                    self.outdate(at, UNFIT);
                    return Ok(false);
                }
                (Err(error), None) if *error.cause() == Cause::Limit && !self.edits.is_empty() => {
                    self.spill().await?;
                    return Ok(false);
                }
                (Err(error), None) => return Err(error),
            }
            (self.edits, self.mapper.suspect) = (Vec::new(), false);
            self.tracks
                .iter_mut()
                .for_each(|track| (track.state, track.weight) = (State::Current, 0));
            if drops_revoked {
                context.store().forget_history()?;
            }
            if has_stages {
                stage::sweep(context.store())?;
            }
        }
        self.applied = self.received;
        if has_stages {
            self.sync()?;
        }
        for track in &mut self.tracks {
            if let Some(widening) = track.widening.take_if(|widening| widening.position <= self.applied) {
                let work = widen::finish(context, &track.shape, &widening.additions, &self.bookmark.source);
                while_answering(&mut self.stream, self.bookmark.position, work).await?;
            }
        }
        let (mut fresh, is_whole) = (None, self.tracks.iter().all(Track::is_whole));
        while let Some((_, asked)) = self
            .probes
            .pop_front_if(|(position, _)| is_whole && *position <= self.applied)
        {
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
            if !track
                .staged()
                .map_or(Ok(true), |staged| staged.switch(draft, place, &self.bookmark.source))?
            {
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
