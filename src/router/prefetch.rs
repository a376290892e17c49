//! Asks for memory before it is needed.
//!
//! One write can concern a hundred small nodes that nothing has touched for seconds. Evaluating one is then mostly
//! waiting for memory, one pointer after another. If the memory of several is asked for first, those waits overlap.
//! This is only a hint to the processor: leaving it out changes no result.

const CACHE_LINE: usize = 64;
/// The processor notices by itself that something longer is being read in order.
const MAX_BYTES: usize = 8 * CACHE_LINE;

pub fn prefetch<T: ?Sized>(value: &T) {
    const NEAREST_CACHE: i32 = 0;
    let start = std::ptr::from_ref(value).cast::<u8>();
    let length = start.addr() % CACHE_LINE + size_of_val(value).min(MAX_BYTES);
    for offset in (0..length).step_by(CACHE_LINE) {
        branches::prefetch_read_data::<u8, NEAREST_CACHE>(start.wrapping_add(offset));
    }
}
