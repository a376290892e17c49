//! The HTTP routes, and the origins that may use them.

mod post;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use post::{answer, rpc_call, sql_call};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{Server, VERSION, console, metrics, socket};
use crate::object;
use crate::protocol::Format;
use crate::value::Value;

pub fn routes(server: &Arc<Server>, is_admin: bool) -> axum::Router {
    let mut routes = axum::Router::new()
        .route(
            "/rpc",
            get(socket::upgrade).post(|server, peer, request| answer(server, peer, request, rpc_call)),
        )
        .route(
            "/sql",
            post(|server, peer, request| answer(server, peer, request, sql_call)),
        )
        .route("/version", get(VERSION))
        .route("/health", get(()))
        .route("/ready", get(ready));
    if is_admin {
        routes = routes.route("/metrics", get(scrape)).merge(console::routes());
    }
    let own = server.clone();
    let origins = match server.config.server.allowed_origins {
        Some(_) => AllowOrigin::predicate(move |origin, _| own.allows_origin(Some(origin))),
        None => AllowOrigin::any(),
    };
    let cors = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(std::time::Duration::from_hours(24));
    routes.layer(cors).with_state(server.clone())
}

impl Server {
    /// Only browsers send an origin, and only they need keeping out.
    fn allows_origin(&self, origin: Option<&HeaderValue>) -> bool {
        let (Some(allowed), Some(origin)) = (&self.config.server.allowed_origins, origin) else {
            return true;
        };
        // A browser leaves out the scheme's own port.
        let is_same = |allowed: &str| {
            allowed
                .trim_end_matches('/')
                .as_bytes()
                .eq_ignore_ascii_case(origin.as_bytes())
                || url::Url::parse(allowed).is_ok_and(|url| {
                    url.path() == "/" && url.origin().is_tuple() && *origin == url.origin().ascii_serialization()
                })
        };
        allowed.iter().any(|allowed| allowed == "*" || is_same(allowed))
    }

    /// Refuses a page that is neither allowed nor this server's own.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Option<Response> {
        let is_own = text(headers, "origin")
            .and_then(|origin| origin.split_once("://"))
            .is_some_and(|(_, host)| Some(host) == text(headers, "host"));
        let is_refused = !is_own && !self.allows_origin(headers.get(header::ORIGIN));
        is_refused.then(|| failure(StatusCode::FORBIDDEN, "This origin is not in `server.allowed_origins`"))
    }

    /// Why `/ready` fails, if it does.
    pub(super) fn problem(&self) -> Option<String> {
        let draining = self.draining.borrow().then(|| "shutting down".into());
        draining
            .or_else(|| self.executor.store.health().err().map(|error| error.to_string()))
            .or_else(|| self.health.problem())
    }
}

async fn ready(State(server): State<Arc<Server>>) -> Response {
    server.problem().map_or_else(
        || "ready\n".into_response(),
        |problem| (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {problem}\n")).into_response(),
    )
}

async fn scrape(State(server): State<Arc<Server>>) -> Response {
    let text = server.pool.clone().spawn(async move { server.render_metrics() }).await;
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

fn failure(status: StatusCode, information: impl ToString) -> Response {
    let body = object! {
        "code" => i64::from(status.as_u16()),
        "details" => status.canonical_reason(),
        "description" => "The request could not be served. `information` says why.",
        "information" => information.to_string(),
    };
    (status, encoded(Format::Json, &body.into())).into_response()
}

fn media_type(format: Format) -> &'static str {
    match format {
        Format::Json => "application/json",
        Format::Cbor => "application/cbor",
    }
}

fn encoded(format: Format, value: &Value) -> Response {
    let mut body = Vec::new();
    format.write(value, &mut body);
    ([(header::CONTENT_TYPE, media_type(format))], body).into_response()
}
