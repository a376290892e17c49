//! A query with the values of its inputs: a subscription's, or a subquery met on one row.

use std::sync::Arc;

use super::select_call::SelectCall;
use crate::execute::sql::weight_of;
use crate::sql::Shape;
use crate::sql::plan::{Block, Row, digest_of};

pub struct Call {
    /// 0 for a subscription's query. A node only reads nodes that are deeper than itself.
    pub depth: u8,
    /// Equal for calls that give the same result to the same user.
    pub key: u128,
    pub form: CallForm,
}

/// By its language.
pub enum CallForm {
    Select(Arc<SelectCall>),
    Block(BlockCall),
}

pub struct BlockCall {
    pub block: Arc<Block>,
    pub args: Row,
    /// Set for a subscription's query.
    pub shape: Option<Arc<Shape>>,
}

impl From<SelectCall> for Call {
    fn from(call: SelectCall) -> Self {
        Self {
            depth: call.depth,
            key: call.key,
            form: CallForm::Select(call.into()),
        }
    }
}

impl From<BlockCall> for Call {
    fn from(call: BlockCall) -> Self {
        Self {
            // A block's depth does not depend on who reads it, so all queries can share it.
            depth: if call.shape.is_some() {
                0
            } else {
                u8::MAX - call.block.height
            },
            key: digest_of(&(call.block.digest, &call.args, &call.shape)),
            form: CallForm::Block(call),
        }
    }
}

impl Call {
    pub fn is_subquery(&self) -> bool {
        self.depth > 0
    }

    pub fn select(&self) -> Option<&SelectCall> {
        match &self.form {
            CallForm::Select(call) => Some(call),
            CallForm::Block(_) => None,
        }
    }

    /// How a subscription in SQL shows its rows.
    pub fn shape(&self) -> Option<&Arc<Shape>> {
        match &self.form {
            CallForm::Select(_) => None,
            CallForm::Block(call) => call.shape.as_ref(),
        }
    }

    /// Whether a change of its result says where the row goes.
    pub fn is_ordered(&self) -> bool {
        match &self.form {
            CallForm::Select(call) => !call.select.order.is_empty() || call.select.nearest().is_some(),
            CallForm::Block(call) => call.shape.as_ref().is_some_and(|shape| shape.is_ordered),
        }
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match &self.form {
                CallForm::Select(call) => call.weight(),
                CallForm::Block(call) => weight_of(&call.args),
            }
    }
}
