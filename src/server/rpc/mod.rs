//! The RPC protocol: envelopes, sessions, and what each method does.

mod backup;
mod crud;
mod live;
mod methods;
mod query;
mod reply;
mod roster;
mod session;
mod turn;

use std::sync::Arc;
use std::time::Instant;

pub use crate::protocol::{Request, refusal};
use ahash::AHashMap;
use bytes::Bytes;
use parking_lot::Mutex;
pub use reply::{Answer, EarlyReply};
pub use roster::Roster;
use session::Session;
use tokio::sync::Notify;
pub use turn::Seats;
use turn::Turn;
use uuid::Uuid;

use super::Server;
use super::listener::Peer;
use crate::error::Error;
use crate::object;
use crate::protocol::Format;
use crate::router::Subscriber;
use crate::value::{Limits, Object};

/// One connection, or one HTTP request.
pub struct Client {
    server: Arc<Server>,
    /// Only a WebSocket has one.
    subscriber: Option<Arc<Subscriber>>,
    is_admin: bool,
    /// `id`, `ip` and `or` of `$session`.
    peer: Object,
    state: Mutex<State>,
    deadlines: Notify,
    /// For its sessions that are not a record user's.
    seats: Arc<Seats>,
}

#[derive(Default)]
struct State {
    own: Session,
    attached: AHashMap<Uuid, Session>,
    transactions: AHashMap<Uuid, query::Open>,
    backup: Option<Box<crate::store::backup::Dump>>,
    closed_at: Option<Instant>,
    /// It said in `hello` that it reads CBOR's tag for a regular expression.
    tags_regex: bool,
    /// It said in its URL that selecting a database is not to define it.
    use_only_selects: bool,
}

impl Client {
    pub fn new(server: Arc<Server>, peer: &Peer, origin: Option<&str>, subscriber: Option<Arc<Subscriber>>) -> Self {
        let described = object! { "id" => Uuid::new_v4(), "ip" => peer.address.ip().to_string(), "or" => origin };
        let state = State {
            own: Session::new(&described),
            ..State::default()
        };
        Self {
            server,
            subscriber,
            is_admin: peer.is_admin,
            peer: described,
            state: state.into(),
            deadlines: Notify::new(),
            seats: Arc::default(),
        }
    }

    fn turn(&self, session: Option<&Session>) -> Turn {
        let seats = session
            .and_then(|session| session.seats.as_ref())
            .unwrap_or(&self.seats);
        let outlet = self.subscriber.as_ref().map(|subscriber| subscriber.outlet.clone());
        Turn::new(seats.clone(), outlet, self.server.outboxes.reservation())
    }

    /// The whole of a request over HTTP. It blocks, so it belongs on the pool.
    pub async fn respond(&self, request: Request, format: Format) -> Bytes {
        let answer = self.answer(self.admit(request), format).await;
        Bytes::from_owner(answer.frame(&self.server.executor.store).await)
    }

    /// From now on, selecting a database does not define it.
    pub fn define_nothing_on_use(&self) {
        self.state.lock().use_only_selects = true;
    }

    pub fn limits(&self) -> Limits {
        self.server.executor.settings.limits
    }
}

/// What a client is told of a panic.
pub fn bug() -> Error {
    Error::invalid("The server hit a bug while it served this request. Its log has the details")
}
