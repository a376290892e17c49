//! A plan with all that does not depend on the row worked out, and the key that it is shared under.

use std::sync::Arc;

use super::call::{BlockCall, Call, CallForm};
use super::lower::lower;
use super::select_call::SelectCall;
use super::sharing::answers;
use super::viewer::{Viewer, add_selection};
use crate::budget::Budget;
use crate::error::Result;
use crate::execute::sql::{Machine, weight_of};
use crate::execute::{Runner, Subqueries, Trace, needs_identity};
use crate::plan::subquery_fields::SubqueryFields;
use crate::plan::{Plan, Selection};
use crate::router::prefetch::prefetch;
use crate::router::result::{Evaluator, Recorder};
use crate::router::services::Services;
use crate::router::slice::Moment;
use crate::sql::Shape;
use crate::sql::plan::{Block, Row, digest_of};
use crate::value::digest::Digest;

pub struct BoundPlan {
    pub call: Arc<Call>,
    pub viewer: Arc<Viewer>,
    /// Equal for plans that give the same result.
    pub key: u128,
    pub form: Bound,
    /// About how many bytes it takes.
    pub weight: usize,
}

/// By its language.
pub enum Bound {
    Select(BoundSelect),
    Block(BoundBlock),
}

pub struct BoundSelect {
    pub call: Arc<SelectCall>,
    pub viewer: Arc<Viewer>,
    pub plan: Plan,
    /// The one that `plan` reads.
    pub selection: Arc<Selection>,
    pub subquery_fields: SubqueryFields,
}

pub struct BoundBlock {
    pub block: Arc<Block>,
    /// To its questions.
    pub answers: Row,
    /// Set for a subscription's query.
    pub shape: Option<Arc<Shape>>,
}

/// Whom a plan may serve.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// Every user whose rules come to the same, if it needs no more of them than that.
    BetweenUsers,
    OneUser,
}

/// Binds and evaluates plans at one position.
#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub at: &'a Moment,
    pub services: &'a Services,
    pub budget: &'a Budget,
    /// Without it, each subquery is run when it is met.
    pub subqueries: Option<&'a dyn Subqueries>,
}

impl<'a> Binder<'a> {
    pub fn new(at: &'a Moment, services: &'a Services, budget: &'a Budget) -> Self {
        Self {
            at,
            services,
            budget,
            subqueries: None,
        }
    }

    fn runner(&self, viewer: &'a Viewer) -> Runner<'a> {
        viewer
            .runner(self.at, self.services, self.budget)
            .with_subqueries(self.subqueries)
    }

    /// Gives the plan, and what was read to make it.
    pub fn bind(&self, call: &Arc<Call>, viewer: &'a Arc<Viewer>, sharing: Sharing) -> Result<(BoundPlan, Trace)> {
        match &call.form {
            CallForm::Select(select) => self.bind_select(call, select, viewer, sharing),
            CallForm::Block(block) => self.bind_block(call, block, viewer),
        }
    }

    fn bind_block(&self, call: &Arc<Call>, own: &BlockCall, viewer: &'a Arc<Viewer>) -> Result<(BoundPlan, Trace)> {
        let BlockCall { block, args, shape } = own;
        let (answers, reads) = self.run(viewer, |machine| machine.runner.traced(|| machine.answers(block, args)));
        let answers = answers?;
        let bound = BoundPlan {
            call: call.clone(),
            viewer: viewer.clone(),
            key: digest_of(&(block.body.digest, &answers, shape, viewer.key)),
            weight: size_of::<BoundPlan>() + weight_of(&answers),
            form: Bound::Block(BoundBlock {
                block: block.clone(),
                answers,
                shape: shape.clone(),
            }),
        };
        Ok((bound, reads))
    }

    fn bind_select(
        &self,
        whole: &Arc<Call>,
        call: &Arc<SelectCall>,
        viewer: &'a Arc<Viewer>,
        sharing: Sharing,
    ) -> Result<(BoundPlan, Trace)> {
        let runner = self.runner(viewer);
        call.in_scope(&runner, |outer| {
            let (plan, mut reads) = runner.traced(|| lower(call, &runner, outer));
            let (plan, selection) = plan?;
            let mut shared = None;
            if sharing == Sharing::BetweenUsers {
                let (answers, more_reads) =
                    runner.traced(|| answers(&plan.select, &selection, &runner, &outer.inner()));
                if let Some(answers) = answers? {
                    shared = Some(Arc::new(Viewer::anyone_like(&viewer.caller, answers)));
                    reads.extend(more_reads);
                }
            }
            let viewer = match shared {
                Some(anyone) => anyone,
                None if viewer.is_shared() => return Err(needs_identity()),
                None => viewer.clone(),
            };
            let bound = BoundPlan {
                call: whole.clone(),
                viewer: viewer.clone(),
                key: select_key(call, &plan, &selection, &viewer),
                weight: size_of::<BoundPlan>() + selection.filter.constants() + selection.rule.residual.constants(),
                form: Bound::Select(BoundSelect {
                    call: call.clone(),
                    subquery_fields: SubqueryFields::of(&call.select),
                    viewer,
                    plan,
                    selection,
                }),
            };
            Ok((bound, reads))
        })
    }

    /// Calls `work` with what runs the steps of SQL.
    pub fn run<T>(&self, viewer: &'a Viewer, work: impl FnOnce(&Machine) -> T) -> T {
        work(&Machine::new(&self.runner(viewer)))
    }

    pub fn evaluate<T>(
        &self,
        bound: &'a BoundSelect,
        recorder: Option<Recorder>,
        work: impl FnOnce(&Evaluator) -> T,
    ) -> T {
        let runner = self.runner(&bound.viewer);
        bound.call.in_scope(&runner, |outer| {
            work(&Evaluator {
                runner: &runner,
                plan: &bound.plan,
                selection: &bound.selection,
                subquery_fields: &bound.subquery_fields,
                scope: outer.inner(),
                view: &self.at.view,
                recorder,
            })
        })
    }
}

fn select_key(call: &SelectCall, plan: &Plan, selection: &Selection, viewer: &Viewer) -> u128 {
    let mut key = Digest::default();
    key.number(call.key);
    key.number(viewer.key);
    key.number(plan.limit.start as u128);
    key.number(plan.limit.count as u128);
    add_selection(&mut key, selection);
    key.finish()
}

impl BoundPlan {
    pub fn select(&self) -> Option<&BoundSelect> {
        match &self.form {
            Bound::Select(select) => Some(select),
            Bound::Block(_) => None,
        }
    }

    /// Whether a node of this plan can be turned into one of the other, by evaluating the rows between them.
    pub fn can_become(&self, other: &Self) -> bool {
        match (&self.form, &other.form) {
            (Bound::Select(own), Bound::Select(other)) => {
                own.plan.limit == other.plan.limit && own.plan.ordering == other.plan.ordering
            }
            (Bound::Block(own), Bound::Block(other)) => own.block.body.digest == other.block.body.digest,
            _ => false,
        }
    }

    pub fn prefetch(&self) {
        prefetch(self);
        prefetch(&*self.call);
        prefetch(&*self.viewer);
        match &self.form {
            Bound::Select(select) => {
                prefetch(&*select.call);
                prefetch(&*select.selection);
                prefetch(&select.selection.rule.pins[..]);
                prefetch(&*select.selection.rule.residual);
            }
            Bound::Block(block) => prefetch(&*block.answers),
        }
    }
}
