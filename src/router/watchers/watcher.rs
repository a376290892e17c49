//! One plain query or commit feed, and the subscriptions that share it.

use std::sync::Arc;

use uuid::Uuid;

use super::feed::Feed;
use super::plain::{Plain, SharedPlan};
use super::work::{Backpressure, Candidate, Out, Work};
use crate::budget::Budget;
use crate::catalog::IdentityParts;
use crate::error::{Result, bail};
use crate::execute::needs_identity;
use crate::plan::Selection;
use crate::query::syntax::Live;
use crate::router::account::{Account, Charge};
use crate::router::dependencies::Dependencies;
use crate::router::pace::Cost;
use crate::router::query::Query;
use crate::router::services::Services;
use crate::router::slice::Slice;
use crate::router::subscriber::Subscription;
use crate::store::View;

pub struct Watcher {
    /// Of one of its members. The others agree with it on everything in `identity_parts`.
    pub query: Arc<Query>,
    pub identity_parts: IdentityParts,
    /// Whether definitions other than its table's can change what it sends.
    pub reads_other_tables: bool,
    pub members: Vec<Arc<Subscription>>,
    pub kind: Kind,
    pub dependencies: Dependencies,
    /// What it has yet to evaluate of the slice at hand.
    pub candidates: Vec<Candidate>,
    pub charge: Charge,
    pub cost: Cost,
}

pub enum Kind {
    Plain(Plain),
    Feed(Box<Feed>),
}

impl Watcher {
    /// A watcher for one subscription, that starts after the commit of `view`.
    pub fn new(member: &Arc<Subscription>, view: &View, services: &Services, budget: &Budget) -> Result<Box<Self>> {
        let mut watcher = Self::without_members(member.query(), member.id, &member.account, view, services, budget)?;
        watcher.members = vec![member.clone()];
        Ok(watcher)
    }

    /// `id` is the subscription that it is for.
    pub fn without_members(
        query: Arc<Query>,
        id: Uuid,
        account: &Arc<Account>,
        view: &View,
        services: &Services,
        budget: &Budget,
    ) -> Result<Box<Self>> {
        let footprint = query.footprint(view.definitions());
        let work = Work::new(&query, services, budget);
        let mut dependencies = Dependencies::default();
        let kind = match &*query.live {
            Live::Plain(_) => Kind::Plain(Plain::new(work, view, &footprint, &mut dependencies)?),
            Live::Changes(changes) => Kind::Feed(Feed::new(work, changes, id, view, &mut dependencies)?.into()),
            Live::Sync(_) | Live::Sql(_) => bail!("A SYNC query is kept as a node"),
        };
        let mut watcher = Box::new(Self {
            reads_other_tables: query.reads_other_tables(&footprint),
            query,
            identity_parts: footprint.identity_parts,
            members: Vec::new(),
            kind,
            dependencies,
            candidates: Vec::new(),
            charge: Charge::new(std::slice::from_ref(account), services),
            cost: Cost::default(),
        });
        watcher.charge_for_state(services)?;
        Ok(watcher)
    }

    /// Evaluates its candidates until `out` asks for a pause. It can then be called again.
    pub fn run(&mut self, slice: &Slice, services: &Services, budget: &Budget, out: Out) -> Result<Backpressure> {
        crate::failpoint::reach_for_table(&self.query.table);
        let work = Work::new(&self.query, services, budget);
        sort(&mut self.candidates);
        let mut candidates = std::mem::take(&mut self.candidates);
        let done = match &mut self.kind {
            Kind::Plain(plain) => plain.run(work, slice, &candidates, out)?,
            Kind::Feed(feed) => feed.run(work, slice, &candidates, out)?,
        };
        if done == candidates.len() {
            if let Kind::Plain(plain) = &mut self.kind {
                plain.finish_slice();
            }
            return Ok(Backpressure::Continue);
        }
        candidates.drain(..done);
        self.candidates = candidates;
        Ok(Backpressure::Pause)
    }

    pub fn shared_plan(&self) -> Option<&SharedPlan> {
        match &self.kind {
            Kind::Plain(plain) => plain.shared_plan(),
            Kind::Feed(_) => None,
        }
    }

    /// Evaluates its candidates for all watchers with the same shared plan, and keeps them in case that fails.
    pub fn run_for_anyone(&mut self, slice: &Slice, services: &Services, budget: &Budget, out: Out) -> Result<()> {
        sort(&mut self.candidates);
        let (Kind::Plain(plain), Some(shared)) = (&self.kind, self.shared_plan()) else {
            return Err(needs_identity());
        };
        let work = Work {
            anyone: Some(&shared.anyone),
            ..Work::new(&self.query, services, budget)
        };
        plain.run(work, slice, &self.candidates, out).map(drop)
    }

    pub fn charge_for_state(&mut self, services: &Services) -> Result<()> {
        let constants = match &self.kind {
            Kind::Plain(plain) => plain.selection().filter.constants(),
            Kind::Feed(_) => 0,
        };
        let weight = size_of::<Self>() + 2 * self.query.vars.weight() + self.dependencies.weight() + constants;
        self.charge.set(weight, &services.options)
    }

    /// Its WHERE and its table's rule, unless they pass every row.
    pub fn narrowing(&self) -> Option<&Selection> {
        match &self.kind {
            Kind::Plain(plain) => Some(plain.selection()).filter(|selection| selection.narrows()),
            Kind::Feed(feed) => feed.selections().find(|selection| selection.narrows()),
        }
    }

    pub fn is_feed(&self) -> bool {
        matches!(self.kind, Kind::Feed(_))
    }

    /// Whether it gives a member what that member's present identity calls for.
    pub fn serves(&self, member: &Subscription) -> bool {
        let own = member.query();
        Arc::ptr_eq(&own, &self.query) || own.key(&self.identity_parts) == self.query.key(&self.identity_parts)
    }
}

fn sort(candidates: &mut Vec<Candidate>) {
    if !candidates.is_sorted_by(|a, b| a < b) {
        candidates.sort_unstable();
        candidates.dedup();
    }
}
