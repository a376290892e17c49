//! A result that would be too large is refused before any memory is taken for it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use lqrouter::value::Limits;

use crate::evaluate::evaluate_within;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

/// Adds up what each thread allocates, whether or not it is freed again.
struct Counting;

// SAFETY: each call is passed on as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const LIMITS: Limits = Limits {
    size: 1 << 20,
    nesting: 100,
};

/// The bytes that evaluating `text` allocates, and its error.
fn allocated_by(text: &str) -> (usize, Option<String>) {
    let before = ALLOCATED.get();
    let error = evaluate_within(text, LIMITS).err().map(|error| error.to_string());
    (ALLOCATED.get() - before, error)
}

#[test]
fn a_result_that_is_too_large_is_refused_before_it_is_built() {
    let numbers = "LET $v = array::range(0, 40000)";
    // Text is copied each time that a variable is read, so here it is in an array.
    let words = "LET $v = array::repeat('ab', 40000); LET $gap = 'x'.repeat(30)";
    let mut built = Vec::new();
    for (setup, call) in [
        (numbers, "array::concat($v, $v)"),
        (numbers, "$v.concat($v, $v)"),
        (numbers, "$v + $v"),
        (numbers, "array::append($v, $v)"),
        (numbers, "array::prepend($v, $v)"),
        (numbers, "array::insert($v, $v, 1)"),
        (numbers, "array::combine($v, $v)"),
        (numbers, "array::windows($v, 2)"),
        (numbers, "array::clump($v, 1)"),
        (numbers, "array::transpose([$v, [], []])"),
        (numbers, "array::repeat($v, 2)"),
        (words, "array::join($v, $gap)"),
        ("LET $v = 'a'.repeat(70000)", "string::split($v, '')"),
    ] {
        // The first call also fills the tables of functions.
        allocated_by(&format!("{setup}; {call}"));
        let (for_setup, _) = allocated_by(setup);
        let (for_both, error) = allocated_by(&format!("{setup}; {call}"));
        assert!(
            error.as_ref().is_some_and(|error| error.contains("limits.value_size")),
            "{call}: {error:?}"
        );
        if for_both - for_setup > LIMITS.size / 4 {
            built.push(call);
        }
    }
    assert!(built.is_empty(), "{built:?}");
}
