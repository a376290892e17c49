//! The `lqrouter` binary.

use lqrouter::meter::Metered;
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Metered<Jemalloc> = Metered(Jemalloc);

fn main() -> std::process::ExitCode {
    lqrouter::cli::main()
}
