//! The `lqrouter` binary.

use lqrouter::meter::Metered;
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Metered<Jemalloc> = Metered(Jemalloc);

/// jemalloc's options, which the variable `MALLOC_CONF` overrides. Results are many small pieces spread over a large
/// heap, and with huge pages the processor finds each of them sooner.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 11] = b"thp:always\0";

fn main() -> std::process::ExitCode {
    lqrouter::cli::main()
}
