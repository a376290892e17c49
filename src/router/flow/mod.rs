//! A flow: one query, evaluated once for all the subscriptions that share it.

pub mod feed;
mod interests;
pub mod plain;
pub mod sync;

use std::sync::Arc;
use std::time::Duration;

use ahash::AHashSet;
pub use interests::{Edit, Interests, MAIN};

use super::account::{Account, Charge};
use super::frame::Notice;
use super::query::Query;
use super::{Moment, Router, Subscription};
use crate::catalog::{Basis, Reach, Space};
use crate::error::Result;
use crate::execute::{Clock, Runner};
use crate::query::syntax::Live;
use crate::query::{Budget, PROTECTED_PARAMS};
use crate::store::{Step, View};
use crate::value::{Object, RecordId};

pub struct Flow {
    /// Of one of its members. The others agree with it on everything in `basis`.
    pub query: Arc<Query>,
    pub basis: Basis,
    /// Whether definitions other than its table's can change what it sends.
    pub reaches_out: bool,
    pub members: Vec<Arc<Subscription>>,
    pub kind: Kind,
    pub interests: Interests,
    /// What the index found for it in the slice at hand.
    pub tasks: Vec<Task>,
    pub charge: Charge,
    /// All the time that it has taken.
    pub cost: Duration,
}

pub enum Kind {
    Plain(plain::Plain),
    Sync(Box<sync::Kept>),
    Feed(Box<feed::Feed>),
}

/// A change, and the interest that it met. For SYNC, `change` is a place in the slice's net changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    pub commit: u32,
    pub change: u32,
    pub slot: u64,
}

/// Whole commits that take an engine from one position to the next. There may be none, if only time passes.
pub struct Slice<'a> {
    pub from: &'a Moment,
    pub to: &'a Moment,
    pub steps: &'a [Step],
    /// Each row's change over the whole slice, in the tables that some SYNC flow listens to.
    pub net: Vec<NetChange>,
    /// The spaces that have events.
    pub written: AHashSet<Space>,
}

pub struct NetChange {
    pub space: Space,
    pub id: RecordId,
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Slice<'_> {
    /// The states before and after one of the commits.
    pub fn around(&self, commit: u32) -> (&View, &View) {
        let commit = commit as usize;
        (commit.checked_sub(1).map_or(&self.from.view, |previous| &self.steps[previous].view), &self.steps[commit].view)
    }
}

/// What a flow needs while it runs.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub router: &'a Router,
    pub query: &'a Query,
    pub budget: &'a Budget,
}

/// Takes a flow's frames. It fails when the flow should stop.
pub type Out<'a> = &'a mut dyn FnMut(Notice) -> Result<()>;

impl<'a> Work<'a> {
    pub fn runner(&self, view: &'a View, clock: Clock) -> Runner<'a> {
        Runner::watching(view, &self.query.caller, &self.router.settings, self.budget, clock)
    }
}

pub fn reaches_out(query: &Query, Reach { inputs, .. }: &Reach) -> bool {
    // A rule does not see the query's variables, so any param but the session's may be a defined one.
    let may_be_defined = |name: &str| {
        !PROTECTED_PARAMS.contains(&name) && (query.vars.get(name).is_none() || !query.caller.identity.is_system())
    };
    inputs.records
        || !inputs.functions.is_empty()
        || inputs.params.iter().any(|(name, _)| may_be_defined(name))
        || query.table.is_empty()
}

impl Flow {
    /// A flow of one member, at `moment`. A SYNC flow still has to be loaded.
    pub fn new(member: &Arc<Subscription>, moment: &Moment, router: &Router, budget: &Budget) -> Result<Self> {
        let flow = Self::unseated(member.query(), member.id, member.account.clone(), moment, router, budget)?;
        Ok(Self { members: vec![member.clone()], ..flow })
    }

    /// `id` is the subscription that it is for.
    pub fn unseated(
        query: Arc<Query>,
        id: uuid::Uuid,
        account: Arc<Account>,
        moment: &Moment,
        router: &Router,
        budget: &Budget,
    ) -> Result<Self> {
        let reach = query.reach(moment.view.definitions());
        let (work, mut interests) = (Work { router, query: &query, budget }, Interests::default());
        let kind = match &*query.live {
            Live::Plain(_) => Kind::Plain(plain::Plain::new(work, &moment.view, &reach, &mut interests)?),
            Live::Sync(select) => Kind::Sync(Box::new(sync::Kept::new(work, select, moment, &reach, &mut interests)?)),
            Live::Changes(changes) => {
                Kind::Feed(Box::new(feed::Feed::new(work, changes, id, &moment.view, &mut interests)?))
            }
        };
        let reaches_out = reaches_out(&query, &reach);
        let charge = Charge::new(account, router);
        let mut flow = Self {
            query,
            basis: reach.basis,
            reaches_out,
            members: Vec::new(),
            kind,
            interests,
            tasks: Vec::new(),
            charge,
            cost: Duration::ZERO,
        };
        flow.settle(router).map(|()| flow)
    }

    /// Takes the flow through a slice.
    pub fn run(&mut self, slice: &Slice, router: &Router, budget: &Budget, out: Out) -> Result<()> {
        crate::failpoint::reach_flow(&self.query.table);
        let (work, mut tasks) = (Work { router, query: &self.query, budget }, std::mem::take(&mut self.tasks));
        if !tasks.is_sorted_by(|a, b| a < b) {
            tasks.sort_unstable();
            tasks.dedup();
        }
        match &mut self.kind {
            Kind::Plain(plain) => return plain.run(work, slice, &tasks, out),
            Kind::Feed(feed) => return feed.run(work, slice, &tasks, out),
            Kind::Sync(kept) => kept.advance(work, slice, &tasks, &mut self.interests, &mut self.charge, out)?,
        }
        self.settle(router)
    }

    /// Charges its account for the state that it keeps now.
    pub fn settle(&mut self, router: &Router) -> Result<()> {
        let own = match &self.kind {
            Kind::Sync(kept) => kept.weight() + kept.selection().filter.constants(),
            Kind::Plain(plain) => plain.selection().filter.constants(),
            Kind::Feed(_) => 0,
        };
        self.charge.set(size_of::<Self>() + 2 * self.query.vars.weight() + self.interests.weight() + own, router)
    }
}
