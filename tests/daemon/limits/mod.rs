//! Every key of `[limits]`, and input that is made to be too deep, too large or too slow.

mod input;
mod keys;

use crate::support::{Client, Daemon};

/// A daemon that dies rather than take the machine's memory. Most of its address space is unused stacks.
async fn capped(config: &str) -> Capped {
    let (daemon, most) = (Daemon::with_config(config).await, 24 << 30);
    rlimit::prlimit(daemon.pid() as i32, rlimit::Resource::AS, Some((most, most)), None).unwrap();
    Capped(daemon)
}

/// Fails its test if the daemon ever held a gigabyte. The cap above counts address space, which stacks take much of.
struct Capped(Daemon);

impl std::ops::Deref for Capped {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.0
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.peak_memory() < 1 << 30,
            "it held {} bytes",
            self.peak_memory()
        );
    }
}

/// The query is refused, and the message has these words.
async fn refuses(client: &mut Client, query: &str, why: &str) {
    let message = client.error(query).await;
    assert!(message.contains(why), "{query:.120}: {message:.400}");
}
