//! What a watcher is given to evaluate, and where its frames go.

use crate::budget::Budget;
use crate::error::Result;
use crate::execute::{Clock, Runner};
use crate::protocol::Notice;
use crate::router::bind::Viewer;
use crate::router::query::Query;
use crate::router::services::Services;
use crate::router::slice::commit_time;
use crate::store::View;

/// One write that the index found for a watcher: the places of its commit in the slice, and of it in the commit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub commit: u32,
    pub event: u32,
}

/// Whether more frames are welcome now.
#[derive(Clone, Copy, PartialEq)]
pub enum Backpressure {
    Continue,
    Pause,
}

/// Takes a watcher's frames. It fails when the watcher should stop for good.
pub type Out<'a> = &'a mut dyn FnMut(Notice) -> Result<Backpressure>;

#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub services: &'a Services,
    pub query: &'a Query,
    pub budget: &'a Budget,
    /// Set if the query is evaluated for many users at once, and not for its own caller.
    pub anyone: Option<&'a Viewer>,
}

impl<'a> Work<'a> {
    pub fn new(query: &'a Query, services: &'a Services, budget: &'a Budget) -> Self {
        Self {
            services,
            query,
            budget,
            anyone: None,
        }
    }

    /// Reads `view`. `time::now()` is the time of the commit that led to `at`.
    pub fn runner(&self, view: &'a View, at: &View) -> Runner<'a> {
        let clock = Clock::PerChange(commit_time(at));
        match self.anyone {
            Some(anyone) => anyone.runner_on(view, clock, self.services, self.budget),
            None => Runner::watching(view, &self.query.caller, &self.services.settings, self.budget, clock),
        }
    }
}
