//! The HTTP routes. Each `POST` stands alone: its headers make its session.

use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Extension, Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use base64::prelude::{BASE64_STANDARD, Engine};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::listener::Peer;
use super::rpc::{self, Client};
use super::{Server, VERSION, console, metrics, socket};
use crate::catalog::Place;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::router::Format;
use crate::value::{Object, Value};

pub fn routes(server: &Arc<Server>, is_admin: bool) -> axum::Router {
    let mut routes = axum::Router::new()
        .route("/rpc", get(socket::upgrade).post(|server, peer, request| answer(server, peer, request, rpc_call)))
        .route("/sql", post(|server, peer, request| answer(server, peer, request, sql_call)))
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
    pub(super) fn allows_origin(&self, origin: Option<&HeaderValue>) -> bool {
        let (Some(allowed), Some(origin)) = (&self.config.server.allowed_origins, origin) else { return true };
        allowed.iter().any(|allowed| {
            allowed == "*" || allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes())
        })
    }

    /// Refuses a page that is neither allowed nor this server's own.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Option<Response> {
        let is_own = text(headers, "origin")
            .and_then(|origin| origin.split_once("://"))
            .is_some_and(|(_, host)| Some(host) == text(headers, "host"));
        let is_refused = !is_own && !self.allows_origin(headers.get(header::ORIGIN));
        is_refused.then(|| failure(StatusCode::FORBIDDEN, "This origin is not in `server.allowed_origins`"))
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

/// The first of `formats` that a header's list of media types names. No header names them all.
fn negotiate(header: Option<&str>, formats: &[Format]) -> Option<Format> {
    let named: Vec<String> = header
        .unwrap_or("*/*")
        .split(',')
        .map(|item| item.split(';').next().unwrap_or_default().trim().to_lowercase())
        .collect();
    let exact = formats.iter().find(|format| named.iter().any(|name| name == media_type(**format)));
    exact.or(formats.first().filter(|_| named.iter().any(|name| name == "*/*" || name == "application/*"))).copied()
}

struct Call {
    client: Client,
    headers: HeaderMap,
    query: Vec<(String, String)>,
    body: Bytes,
}

async fn answer<F: Future<Output = Response> + Send + 'static>(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    request: Request<Body>,
    call: fn(Call) -> F,
) -> Response {
    let (head, body) = request.into_parts();
    if let Some(refusal) = server.check_origin(&head.headers) {
        return refusal;
    }
    let (most, patience) = (server.config.limits.message_size, server.config.server.stall_timeout);
    let is_declared_too_long = text(&head.headers, "content-length")
        .and_then(|length| length.parse().ok())
        .is_some_and(|length: u64| length > most.0);
    let too_long = || {
        failure(
            StatusCode::PAYLOAD_TOO_LARGE,
            Error::limit(format_args!("The request is larger than {most}"), "limits.message_size"),
        )
    };
    if is_declared_too_long {
        return too_long();
    }
    let body = match tokio::time::timeout(patience, to_bytes(body, most.0 as usize)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => return too_long(),
        Err(_) => {
            return failure(
                StatusCode::REQUEST_TIMEOUT,
                "The request's body did not arrive within `server.stall_timeout`",
            );
        }
    };
    let Ok(Query(query)) = Query::try_from_uri(&head.uri) else {
        return failure(StatusCode::BAD_REQUEST, "The URL's query is malformed");
    };
    let client = Client::new(server.clone(), &peer, text(&head.headers, "origin"), None);
    let served = server.pool.spawn(async move {
        match open_session(&client, &head.headers).await {
            Ok(()) => call(Call { client, headers: head.headers, query, body }).await,
            Err(error) if *error.cause() == Cause::Unavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response()
            }
            Err(error) => (StatusCode::UNAUTHORIZED, error.to_string()).into_response(),
        }
    });
    // A client that hangs up must not cancel its request between ordering a commit and finishing it.
    tokio::spawn(served).await.unwrap_or_else(|_| failure(StatusCode::INTERNAL_SERVER_ERROR, rpc::bug()))
}

async fn open_session(client: &Client, headers: &HeaderMap) -> Result<()> {
    let header = |name| text(headers, name);
    let malformed = || {
        Error::new(
            Cause::InvalidAuth,
            "The Authorization header must be `Basic` with a user and a password, or `Bearer` with a token",
        )
    };
    match header("authorization").map(|value| value.split_once(' ').ok_or_else(malformed)).transpose()? {
        None => {}
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            client.authenticate(None, token.trim()).await?
        }
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
            let decoded = BASE64_STANDARD
                .decode(encoded.trim())
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .ok_or_else(malformed)?;
            let (user, pass) = decoded.split_once(':').ok_or_else(malformed)?;
            client.sign_in(None, &object! { "user" => user, "pass" => pass, "ns" => header("surreal-auth-ns"), "db" => header("surreal-auth-db") }, false).await?;
        }
        Some(_) => return Err(malformed()),
    }
    client.select(|place| {
        Place::new(header("surreal-ns").unwrap_or(&place.namespace), header("surreal-db").unwrap_or(&place.database))
    });
    Ok(())
}

async fn rpc_call(Call { client, headers, body, .. }: Call) -> Response {
    let format =
        text(&headers, "content-type").and_then(|stated| negotiate(Some(stated), &[Format::Json, Format::Cbor]));
    let Some(format) = format.and_then(|format| negotiate(text(&headers, "accept"), &[format])) else {
        return failure(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be application/json or application/cbor, and Accept must allow the same",
        );
    };
    match rpc::Request::decode(&body, format, client.limits()) {
        Ok(request) => {
            ([(header::CONTENT_TYPE, media_type(format))], client.answer(client.admit(request), format).await.frame)
                .into_response()
        }
        Err((_, error)) => failure(StatusCode::BAD_REQUEST, error),
    }
}

async fn sql_call(Call { client, headers, query, body }: Call) -> Response {
    let Some(format) = negotiate(text(&headers, "accept"), &[Format::Json, Format::Cbor]) else {
        return failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Accept must allow application/json or application/cbor");
    };
    let Ok(sql) = std::str::from_utf8(&body) else {
        return failure(StatusCode::BAD_REQUEST, "The query must be text, in UTF-8");
    };
    let vars: Object = query.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    match client.sql(sql, vars).await {
        Ok(results) => encoded(format, &results),
        Err(error) => match error.cause() {
            Cause::NotAllowed(..) => failure(StatusCode::FORBIDDEN, error),
            Cause::Unavailable => failure(StatusCode::SERVICE_UNAVAILABLE, error),
            _ => failure(StatusCode::BAD_REQUEST, error),
        },
    }
}
