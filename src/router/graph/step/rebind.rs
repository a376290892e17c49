//! Binds a query again when something that binding it read has changed, such as the user's memberships.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::{AHashMap, AHashSet};
use parking_lot::Mutex;

use super::state::{JOB_WEIGHT, Step};
use crate::execute::Trace;
use crate::router::account::Payers;
use crate::router::bind::BoundPlan;
use crate::router::dependencies::Reader;
use crate::router::graph::binding::{Id, Request};
use crate::router::graph::loader::{Loader, NewlyMade};
use crate::router::pace::Verdict;

struct Job {
    id: Id,
    request: Request,
    payers: Payers,
    cancelled: Option<Arc<AtomicBool>>,
    /// The new plan, and what was read to make it.
    result: Option<Result<(BoundPlan, Trace), Verdict>>,
}

/// Bindings that leave one node for the same plan. They move together.
struct Move {
    bound: BoundPlan,
    bindings: Vec<Id>,
}

impl Step<'_> {
    pub fn rebind(&mut self, ids: AHashSet<Id>) {
        let mut jobs: Vec<Job> = ids.into_iter().filter_map(|id| self.rebind_job(id)).collect();
        self.services.stats.refolds.inc_by(jobs.len() as u64);
        let pending = Mutex::new(NewlyMade::default());
        let work = jobs.len() * JOB_WEIGHT;
        let step = &*self;
        self.pace
            .run_all(&mut jobs, work, self.services, |job| step.bind(job, &pending));
        self.graph.adopt(pending.into_inner().additions);

        let mut moves = AHashMap::<(Id, u128), Move>::new();
        for job in jobs {
            let Some(result) = job.result else { continue };
            let Some(node) = self.binding(job.id).map(|binding| binding.node) else {
                continue;
            };
            match result.and_then(|(bound, reads)| self.take_new_reads(job.id, reads).map(|()| bound)) {
                Ok(bound) => {
                    let together = moves.entry((node, bound.key)).or_insert_with(|| Move {
                        bound,
                        bindings: Vec::new(),
                    });
                    together.bindings.push(job.id);
                }
                Err(verdict) => self.drop_binding(job.id, &verdict, None),
            }
        }
        for ((node, _), Move { bound, bindings }) in moves {
            self.move_bindings(node, bound, bindings);
        }
    }

    fn rebind_job(&self, id: Id) -> Option<Job> {
        let binding = self.binding(id)?;
        Some(Job {
            id,
            request: binding.request.clone(),
            payers: binding.charge.shared_payers(),
            cancelled: self.cancelled(id),
            result: None,
        })
    }

    fn bind(&self, job: &mut Job, pending: &Mutex<NewlyMade>) {
        let attempt = self
            .pace
            .attempt(&job.payers, job.cancelled.take(), self.services, |budget| {
                Loader::new(self.graph, pending, &job.payers, self.services, budget).bind(&job.request)
            });
        job.result = Some(attempt.result);
    }

    fn take_new_reads(&mut self, id: Id, reads: Trace) -> Result<(), Verdict> {
        let Some(binding) = self.graph.bindings.get_mut(&id) else {
            return Ok(());
        };
        binding.dependencies.record(Reader::Plan, reads);
        let weight = binding.weight();
        binding
            .charge
            .set(weight, &self.services.options)
            .map_err(|error| Verdict::of(&error))?;
        self.graph.register(id);
        Ok(())
    }
}
