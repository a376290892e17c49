//! `/import` and `/export`: a whole database as SurrealQL.

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::post::{Call, entries, refusal, reply_format};
use super::response::failure;
use crate::execute::Export;
use crate::pool::Pool;

pub async fn import(call: Call) -> Response {
    let format = match reply_format(&call.headers) {
        Ok(format) => format,
        Err(refusal) => return *refusal,
    };
    match std::str::from_utf8(&call.body) {
        Ok(text) => entries(call.client.import(text, format).await, format),
        Err(_) => failure(StatusCode::BAD_REQUEST, "The import must be text, in UTF-8"),
    }
}

/// Each piece is read when the client has taken the one before. A failure cuts the response short, so that it cannot pass for whole.
/// The listener drops a response that is not read for `server.stall_timeout`, and the snapshot goes with it.
pub async fn export(call: Call) -> Response {
    if !asks_for_everything(&call.body) {
        let why = "Unsupported feature: exporting a part of a database. Send no options, or use `lqrouter export` for one table";
        return failure(StatusCode::BAD_REQUEST, why);
    }
    let export = match call.client.export() {
        Ok(export) => export,
        Err(error) => return refusal(error),
    };
    let next = async |(mut export, pool): (Export, Pool)| {
        let (piece, export) = pool.spawn(async move { (export.piece(), export) }).await;
        let piece = piece.map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok::<_, std::io::Error>(piece.map(|piece| (piece, (export, pool))))
    };
    let pieces = futures_util::stream::try_unfold((export, call.pool), next);
    (
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8")],
        Body::from_stream(pieces),
    )
        .into_response()
}

/// The SDKs send each kind of thing with `true`, and `versions` with `false`.
fn asks_for_everything(body: &[u8]) -> bool {
    let is_default = |(name, wanted): (&String, &serde_json::Value)| *wanted == (name != "versions");
    let options = serde_json::from_slice::<serde_json::Map<_, _>>(body);
    body.is_empty() || options.is_ok_and(|options| options.iter().all(is_default))
}
