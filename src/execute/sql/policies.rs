//! Applies PostgreSQL's grants and policies to SurrealQL.
//!
//! A mirror's policies are compiled as a scan in SQL, which stands in for the table's select rule. What they ask
//! of the user is answered first, as a rule is folded. So the scan's key ranges narrow the read, and users who
//! get the same answers share a result. Its reads are traced like any rule's.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use ahash::AHashMap;

use super::grants::{granted_fields, require_fields};
use super::machine::{Flow, Machine, Memory};
use super::scan::OpenScan;
use crate::catalog::{Class, Entry, Space, Table};
use crate::error::Result;
use crate::execute::{Dependency, Runner, needs_identity};
use crate::query::syntax::{Columns, Expr, Policies};
use crate::query::{KeyRanges, Scope, Source};
use crate::sql::Viewpoint;
use crate::sql::error::unexpected_type;
use crate::sql::plan::{Block, Permissions, Row, Scan, Step, Tree, digest_of};
use crate::sql::scalar::Datum;
use crate::value::Object;

/// What a [`Runner`] has learnt of PostgreSQL's permissions.
#[derive(Default)]
pub struct PolicyCache {
    applies: OnceCell<bool>,
    granted: RefCell<AHashMap<Space, Columns>>,
    /// The results of the policies' subqueries, from one row to the next. Those that were read while tracing
    /// are apart, since the others lack their reads.
    memories: [RefCell<Memory>; 2],
}

/// A mirror's policies for one user.
struct PolicyPlan {
    block: Arc<Block>,
    args: Row,
    /// `None` if its questions must be asked again for each row.
    answered: Option<Answered>,
}

/// A scan with all worked out that does not depend on its rows.
struct Answered {
    frame: Vec<Datum>,
    open: OpenScan,
}

impl Runner<'_> {
    /// Whether PostgreSQL's permissions decide what this scope sees of the mirrors.
    pub(in crate::execute) fn is_under_postgres(&self, scope: &Scope) -> bool {
        let is_chosen = || {
            let schema = self.entry(self.place().address(Class::Schema, ""));
            matches!(schema, Some(Entry::Schema(schema)) if schema.applies_permissions)
        };
        !scope.in_rule
            && !self.caller.identity.is_system()
            && *self.policies.applies.get_or_init(|| self.has_mirrors() && is_chosen())
    }

    pub(in crate::execute) fn has_policies(&self, table: &Table, scope: &Scope) -> bool {
        table.mirror.is_some() && self.is_under_postgres(scope)
    }

    /// Fails unless the caller's role may read these fields of a mirror.
    pub(in crate::execute) fn require_grant(&self, mirror: &Table, wanted: &Columns) -> Result<()> {
        match self.granted(mirror)? {
            Columns::All => Ok(()),
            granted => require_fields(mirror, &granted, wanted),
        }
    }

    fn granted(&self, mirror: &Table) -> Result<Columns> {
        if let Some(granted) = self.policies.granted.borrow().get(&mirror.space) {
            return Ok(granted.clone());
        }
        let granted = self.with_viewpoint(|viewpoint| granted_fields(viewpoint, mirror))?;
        self.policies.granted.borrow_mut().insert(mirror.space, granted.clone());
        Ok(granted)
    }

    fn with_viewpoint<T>(&self, work: impl FnOnce(&Viewpoint) -> Result<T>) -> Result<T> {
        if self.answers.is_some() {
            return Err(needs_identity());
        }
        let catalog = self.rows.catalog();
        work(&Viewpoint::of(&catalog, self.place(), &self.caller.identity)?)
    }

    /// The folded select rule of a mirror.
    pub(in crate::execute) fn policy_rule(&self, mirror: &Table) -> Result<Expr> {
        let granted = self.granted(mirror)?;
        let statement = self.with_viewpoint(|viewpoint| viewpoint.policies_of(mirror.name(), self.budget()))?;
        let block = &statement.block;
        let (_, scan) = split_at_scan(block)?;
        if scan.permissions == Permissions::None && granted == Columns::All {
            return Ok(Expr::TRUE);
        }
        let args = statement.arguments(&self.caller.identity, &[], self.budget())?;
        let answered = self.answer_ahead(block, &args)?;
        let (digest, key_ranges) = match &answered {
            Some(Answered { frame, open }) => (digest_of(&(block.body.digest, frame, &granted)), open.ranges.clone()),
            None => (digest_of(&(block.digest, &args, &granted)), KeyRanges::everything()),
        };
        let policies = Policies {
            digest,
            key_ranges,
            tested: scan.fields.clone(),
            granted,
            reads_more: answered.is_none() || scan.condition.has_subquery() || scan.condition.reads_clock(),
            plan: Box::new(PolicyPlan {
                block: block.clone(),
                args,
                answered,
            }),
        };
        Ok(Expr::Policies(policies.into()))
    }

    /// `None` if the answers would not hold for as long as the rule is used.
    fn answer_ahead(&self, block: &Block, args: &[Datum]) -> Result<Option<Answered>> {
        if !self.may_read_ahead() {
            return Ok(None);
        }
        let (answered, reads) = self.traced(|| self.with_machine(|machine| answer(machine, block, args)));
        if reads.contains(&Dependency::Clock) && !self.is_clock_fixed() {
            return Ok(None);
        }
        self.replay(&reads);
        answered.map(Some)
    }

    pub(in crate::execute) fn test_policies(&self, policies: &Policies, stored: &Object) -> Result<bool> {
        let plan: &PolicyPlan = policies.plan.downcast_ref().ok_or_else(unexpected_type)?;
        let (_, scan) = split_at_scan(&plan.block)?;
        self.with_machine(|machine| {
            let admit = |Answered { frame, open }: &Answered| machine.admit(scan, open, stored, &mut frame.clone());
            match &plan.answered {
                Some(answered) => admit(answered),
                None => admit(&answer(machine, &plan.block, &plan.args)?),
            }
        })
    }

    fn with_machine<T>(&self, work: impl FnOnce(&Machine) -> T) -> T {
        let memory = &self.policies.memories[usize::from(self.is_tracing())];
        let machine = Machine::with_memory(self, memory.take());
        let result = work(&machine);
        memory.replace(machine.into_memory());
        result
    }
}

/// The block of a table's policies ends with its scan. Steps before that only work out values for it.
fn split_at_scan(block: &Block) -> Result<(&[Step], &Scan)> {
    match &block.body.steps[..] {
        [before @ .., Step::Scan(scan)] if before.iter().all(|step| matches!(step, Step::Prepare(..))) => {
            Ok((before, scan))
        }
        _ => Err(unexpected_type()),
    }
}

fn answer(machine: &Machine, block: &Block, args: &[Datum]) -> Result<Answered> {
    let (before, scan) = split_at_scan(block)?;
    let mut frame = block.body.frame(&machine.answers(block, args)?);
    machine.run(before, &mut frame, &mut |_| Ok(Flow::Next))?;
    let open = machine.open(scan, &mut frame)?;
    Ok(Answered { frame, open })
}
