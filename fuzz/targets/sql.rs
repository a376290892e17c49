#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    lqrouter_fuzz::sql(bytes);
});
