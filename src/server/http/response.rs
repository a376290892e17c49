//! Reads a request's headers, and writes an error as SurrealDB's HTTP API does.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::object;
use crate::protocol::Format;

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub fn failure(status: StatusCode, information: impl ToString) -> Response {
    let body = object! {
        "code" => i64::from(status.as_u16()),
        "details" => status.canonical_reason(),
        "description" => "The request could not be served. `information` says why.",
        "information" => information.to_string(),
    };
    let mut bytes = Vec::new();
    Format::Json.write(&body.into(), &mut bytes);
    (status, [(header::CONTENT_TYPE, Format::Json.media_type())], bytes).into_response()
}
