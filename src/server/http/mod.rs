//! The HTTP routes.

mod event_outlet;
mod events;
mod origin;
mod post;
mod records;
mod response;
mod sign_in;
mod transfer;
mod upgrade;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on, post};
use post::{answer, rpc_call, sql_call};

use super::shared::Server;
use super::{console, metrics};
use crate::follow::Follower;
use crate::protocol::SERVER_VERSION;

pub fn routes(server: &Arc<Server>, is_admin: bool) -> axum::Router {
    let all_verbs = [
        MethodFilter::POST,
        MethodFilter::PUT,
        MethodFilter::PATCH,
        MethodFilter::DELETE,
    ];
    let all_verbs = all_verbs.into_iter().fold(MethodFilter::GET, MethodFilter::or);
    let records = on(all_verbs, |server, peer, request| {
        answer(server, peer, request, records::call)
    });
    let sign_in = post(|server, peer, request| answer(server, peer, request, sign_in::call));
    let import = post(|server, peer, request| answer(server, peer, request, transfer::import));
    let export = on(MethodFilter::GET.or(MethodFilter::POST), |server, peer, request| {
        answer(server, peer, request, transfer::export)
    });
    let mut routes = axum::Router::new()
        .route(
            "/rpc",
            get(upgrade::to_websocket).post(|server, peer, request| answer(server, peer, request, rpc_call)),
        )
        .route(
            "/sql",
            post(|server, peer, request| answer(server, peer, request, sql_call)),
        )
        .route("/live/{name}", get(events::serve))
        .route("/key/{table}", records.clone())
        .route("/key/{table}/{id}", records)
        .route("/signin", sign_in.clone())
        .route("/signup", sign_in)
        .route("/import", import)
        .route("/export", export)
        .route("/status", get(()))
        .route("/version", get(SERVER_VERSION))
        .route("/health", get(()))
        .route("/ready", get(ready));
    if is_admin {
        routes = routes.route("/metrics", get(scrape)).merge(console::routes());
    }
    let cors = origin::cors(server.config.server.allowed_origins.clone());
    routes.layer(cors).with_state(server.clone())
}

async fn ready(State(server): State<Arc<Server>>) -> Response {
    let tables = server
        .follower
        .as_ref()
        .map(Follower::describe_tables)
        .unwrap_or_default();
    match server.problem() {
        None => format!("ready\n{tables}").into_response(),
        Some(problem) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("not ready: {problem}\n{tables}"),
        )
            .into_response(),
    }
}

async fn scrape(State(server): State<Arc<Server>>) -> Response {
    let text = server.pool.clone().spawn(async move { server.render_metrics() }).await;
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}
