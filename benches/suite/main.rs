//! The benchmarks behind `docs/performance.md`: `cargo bench`, or `cargo bench -- NAME…` for some.
//! Each server and each run of the load generator is a process of its own.

#[path = "../shared/mod.rs"]
mod shared;

mod bare;
mod deploy;
mod initial;
mod isolation;
mod live;
mod memory;
mod queue;
mod rates;
mod reads;
mod servers;
mod tenfold;
mod threads;

use shared::median;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

type Benchmark = (&'static str, fn() -> Result<()>);

const BENCHMARKS: &[Benchmark] = &[
    ("scale", rates::scale),
    ("million", rates::million),
    ("threads", threads::run),
    ("baselines", rates::baselines),
    ("peer", rates::peer),
    ("endurance", rates::endurance),
    ("growth", rates::growth),
    ("memory", memory::run),
    ("reads", reads::run),
    ("queue", queue::run),
    ("tenfold", tenfold::run),
    ("initial", initial::run),
    ("deploy", deploy::run),
    ("isolation", isolation::run),
];

fn main() -> Result<()> {
    let names: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    if let [name, address] = &names[..]
        && name == bare::COMMAND
    {
        return bare::serve(address);
    }
    if let Some(unknown) = names
        .iter()
        .find(|name| BENCHMARKS.iter().all(|(known, _)| known != name))
    {
        return Err(format!(
            "no benchmark {unknown}; there are {:?}",
            Vec::from_iter(BENCHMARKS.iter().map(|(name, _)| name))
        )
        .into());
    }
    rlimit::increase_nofile_limit(u64::MAX)?;
    for (name, run) in BENCHMARKS
        .iter()
        .filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name))
    {
        println!("\n## {name}\n");
        run()?;
    }
    Ok(())
}

/// A number from the environment, if it is set.
fn setting(name: &str) -> Result<Option<u32>> {
    let Ok(text) = std::env::var(name) else {
        return Ok(None);
    };
    match text.parse() {
        Ok(number @ 1..) => Ok(Some(number)),
        _ => Err(format!("{name} takes a whole number above zero").into()),
    }
}

fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(future)
}
