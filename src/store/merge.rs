//! Lays one ordered stream of entries over another: history over the present, a transaction over its base.

use std::cmp::Ordering;

use super::layout::Key;
use crate::error::Result;

/// Keys and values, in key order or against it.
pub type Entries<'a> = Box<dyn Iterator<Item = Result<(Key, Vec<u8>)>> + 'a>;

pub enum Overlay {
    /// Nothing to say of this key. Saying so keeps the two streams in step, so neither is read far ahead.
    Same,
    Absent,
    Value(Vec<u8>),
}

pub fn overlaid<'a>(
    base: Entries<'a>,
    overlay: impl Iterator<Item = Result<(Key, Overlay)>> + 'a,
    reverse: bool,
) -> Entries<'a> {
    let mut base = base.peekable();
    let mut overlay = overlay.peekable();
    Box::new(std::iter::from_fn(move || {
        loop {
            let order = match (base.peek(), overlay.peek()) {
                (Some(Ok((below, _))), Some(Ok((above, _)))) => {
                    if reverse {
                        above.cmp(below)
                    } else {
                        below.cmp(above)
                    }
                }
                (Some(Err(_)), _) | (_, None) => Ordering::Less,
                (_, Some(_)) => Ordering::Greater,
            };
            let below = if order.is_le() { base.next() } else { None };
            let above = if order.is_ge() { overlay.next() } else { None };
            match above {
                Some(Err(error)) => return Some(Err(error)),
                Some(Ok((key, Overlay::Value(value)))) => return Some(Ok((key, value))),
                Some(Ok((_, Overlay::Absent))) => {}
                Some(Ok((_, Overlay::Same))) if below.is_none() => {}
                _ => return below,
            }
        }
    }))
}
