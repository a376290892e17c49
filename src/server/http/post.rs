//! `POST /rpc`, `POST /sql`, and what all routes with a session share. Each request stands alone: its headers make its session.

use std::error::Error as _;
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Extension, Query, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::LengthLimitError;

use super::origin;
use super::response::{failure, text};
use crate::catalog::Place;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::pool::Pool;
use crate::protocol::{self, Format};
use crate::server::peer::Peer;
use crate::server::rpc::{self, Client};
use crate::server::shared::Server;
use crate::value::Object;

/// The first of `formats` that a header's list of media types names. No header names them all.
fn negotiate(header: Option<&str>, formats: &[Format]) -> Option<Format> {
    let named: Vec<String> = header
        .unwrap_or("*/*")
        .split(',')
        .map(|item| item.split(';').next().unwrap_or_default().trim().to_lowercase())
        .collect();
    let is_named = |media_type: &str| named.iter().any(|name| name == media_type);
    if let Some(format) = formats.iter().find(|format| is_named(format.media_type())) {
        return Some(*format);
    }
    if is_named("*/*") || is_named("application/*") {
        formats.first().copied()
    } else {
        None
    }
}

pub struct Call {
    pub client: Arc<Client>,
    pub pool: Pool,
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
    pub body: Bytes,
}

impl Call {
    /// The URL's parameters, as text.
    pub fn url_variables(&self) -> Object {
        let pairs = self.query.iter();
        pairs
            .map(|(name, value)| (name.into(), value.as_str().into()))
            .collect()
    }
}

/// hyper drops the handler when the client goes, and this then tells its script.
struct HangUp(Arc<Client>);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.hang_up();
    }
}

pub async fn answer<F: Future<Output = Response> + Send + 'static>(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    request: Request<Body>,
    call: fn(Call) -> F,
) -> Response {
    let (head, body) = request.into_parts();
    if let Some(refusal) = origin::refusal(&head.headers, server.config.server.allowed_origins.as_deref()) {
        return refusal;
    }
    let most = server.config.limits.message_size;
    let time_limit = server.config.server.stall_timeout;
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
    let body = match tokio::time::timeout(time_limit, to_bytes(body, most.0 as usize)).await {
        Ok(Ok(body)) => body,
        Ok(Err(error)) if error.source().is_some_and(|source| source.is::<LengthLimitError>()) => return too_long(),
        Ok(Err(_)) => return failure(StatusCode::BAD_REQUEST, "The request's body is malformed or cut short"),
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
    let client = Arc::new(Client::new(server.clone(), &peer, text(&head.headers, "origin"), None));
    let _hang_up = HangUp(client.clone());
    let pool = server.pool.clone();
    let served = server.pool.spawn(async move {
        match open_session(&client, &head.headers).await {
            Ok(()) => {
                call(Call {
                    client,
                    pool,
                    method: head.method,
                    path: head.uri.path().into(),
                    headers: head.headers,
                    query,
                    body,
                })
                .await
            }
            Err(error) => refused_session(&head.headers, &error),
        }
    });
    // A client that hangs up must not cancel its request between ordering a commit and finishing it.
    tokio::spawn(served)
        .await
        .unwrap_or_else(|_| failure(StatusCode::INTERNAL_SERVER_ERROR, rpc::bug()))
}

/// It never offers `Basic`: a browser would ask for a password, and then send it along for any page.
pub fn refused_session(headers: &HeaderMap, error: &Error) -> Response {
    if matches!(error.cause(), Cause::Unavailable | Cause::NoUserRow) {
        return (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response();
    }
    let scheme = text(headers, "authorization").and_then(|value| value.split(' ').next());
    let challenge = if scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("bearer")) {
        r#"Bearer realm="lqrouter", error="invalid_token""#
    } else {
        r#"Bearer realm="lqrouter""#
    };
    (
        StatusCode::UNAUTHORIZED,
        [(header::WWW_AUTHENTICATE, challenge)],
        error.to_string(),
    )
        .into_response()
}

pub async fn open_session(client: &Client, headers: &HeaderMap) -> Result<()> {
    let header = |name| text(headers, name);
    let malformed = || {
        Error::new(
            Cause::InvalidAuth,
            "The Authorization header must be `Basic` with a user and a password, or `Bearer` with a token",
        )
    };
    match header("authorization")
        .map(|value| value.split_once(' ').ok_or_else(malformed))
        .transpose()?
    {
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
            let namespace = header("surreal-auth-ns");
            let database = header("surreal-auth-db");
            let credentials = object! { "user" => user, "pass" => pass, "ns" => namespace, "db" => database };
            client.sign_in(None, &credentials, false).await?;
        }
        Some(_) => return Err(malformed()),
    }
    client.select(|place| {
        Place::new(
            header("surreal-ns").unwrap_or(&place.namespace),
            header("surreal-db").unwrap_or(&place.database),
        )
    });
    Ok(())
}

pub async fn rpc_call(
    Call {
        client, headers, body, ..
    }: Call,
) -> Response {
    let format = text(&headers, "content-type").and_then(|stated| negotiate(Some(stated), &Format::ALL));
    let Some(format) = format.and_then(|format| negotiate(text(&headers, "accept"), &[format])) else {
        return failure(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be application/json or application/cbor, and Accept must allow the same",
        );
    };
    match protocol::Request::decode(&body, format, client.limits()) {
        Ok(request) => (
            [(header::CONTENT_TYPE, format.media_type())],
            client.respond(request, format).await,
        )
            .into_response(),
        Err((_, error)) => failure(StatusCode::BAD_REQUEST, error),
    }
}

pub async fn sql_call(call: Call) -> Response {
    let format = match reply_format(&call.headers) {
        Ok(format) => format,
        Err(refusal) => return *refusal,
    };
    let Ok(sql) = std::str::from_utf8(&call.body) else {
        return failure(StatusCode::BAD_REQUEST, "The query must be text, in UTF-8");
    };
    entries(call.client.sql(sql, call.url_variables(), format).await, format)
}

pub fn reply_format(headers: &HeaderMap) -> Result<Format, Box<Response>> {
    negotiate(text(headers, "accept"), &Format::ALL).ok_or_else(|| {
        let why = "Accept must allow application/json or application/cbor";
        failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, why).into()
    })
}

/// The response with a query's encoded entries.
pub fn entries(body: Result<Bytes>, format: Format) -> Response {
    match body {
        Ok(body) => ([(header::CONTENT_TYPE, format.media_type())], body).into_response(),
        Err(error) => refusal(error),
    }
}

pub fn refusal(error: Error) -> Response {
    match error.cause() {
        Cause::NotAllowed(..) => failure(StatusCode::FORBIDDEN, error),
        Cause::Unavailable => failure(StatusCode::SERVICE_UNAVAILABLE, error),
        _ => failure(StatusCode::BAD_REQUEST, error),
    }
}
