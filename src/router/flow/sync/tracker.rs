//! Keeps what each evaluation of a SYNC flow read, within the flow's budget.

use std::cell::RefCell;

use crate::error::Result;
use crate::execute::{Trace, Watch};
use crate::router::Router;
use crate::router::account::Charge;
use crate::router::flow::Interests;
use crate::router::flow::interests::Reader;
use crate::router::index::Resolver;
use crate::store::View;
use crate::value::Object;

/// A trait, so that a side need not name the lifetime of the tracker's mutable borrows.
pub trait Tracking {
    fn record(&self, reader: Reader, trace: Trace) -> Result<()>;
    fn forget_rows(&self);
    fn admits(&self, row: &Object, view: &View) -> Result<bool>;
    /// Fails if the flow, with this much state of its shape, is past its budget.
    fn weigh(&self, shape: usize) -> Result<()>;
}

pub struct Tracker<'a> {
    interests: RefCell<&'a mut Interests>,
    charge: RefCell<&'a mut Charge>,
    router: &'a Router,
    mark: u64,
}

impl<'a> Tracker<'a> {
    pub fn new(interests: &'a mut Interests, charge: &'a mut Charge, router: &'a Router) -> Self {
        Self { mark: interests.mark(), interests: interests.into(), charge: charge.into(), router }
    }

    pub fn count(&self, watch: &Watch) -> Option<usize> {
        self.interests.borrow().count(watch, u64::MAX)
    }

    /// Leaves out tallies that were first counted in this step, and so at the later position.
    pub fn count_unless_new(&self, watch: &Watch) -> Option<usize> {
        self.interests.borrow().count(watch, self.mark)
    }
}

impl Tracking for Tracker<'_> {
    fn record(&self, reader: Reader, trace: Trace) -> Result<()> {
        let grows = !trace.is_empty();
        self.interests.borrow_mut().record(reader, trace);
        if grows { self.weigh(0) } else { Ok(()) }
    }

    fn forget_rows(&self) {
        self.interests.borrow_mut().retain(|reader| !matches!(reader, Reader::Row(_)));
    }

    fn admits(&self, row: &Object, view: &View) -> Result<bool> {
        let resolver = Resolver::new(view);
        self.interests
            .borrow()
            .main()
            .iter()
            .try_fold(false, |admits, filing| Ok(admits || filing.admits(row, &resolver)?))
    }

    fn weigh(&self, shape: usize) -> Result<()> {
        let (weight, mut charge) = (shape + self.interests.borrow().weight(), self.charge.borrow_mut());
        if weight > charge.bytes() { charge.set(weight, self.router) } else { Ok(()) }
    }
}
