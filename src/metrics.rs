//! The instruments that each layer keeps for itself. The server names and publishes them.

pub use prometheus_client::metrics::counter::Counter;
pub use prometheus_client::metrics::gauge::Gauge;
pub use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::histogram::exponential_buckets;

/// Counters that differ by one label.
pub type Labelled<L> = prometheus_client::metrics::family::Family<[(&'static str, L); 1], Counter>;

/// For durations from 50 µs to 13 s.
pub fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(50e-6, 2.0, 19))
}
