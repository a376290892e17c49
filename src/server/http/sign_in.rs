//! `POST /signin` and `POST /signup`.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::post::{Call, reply_format};
use super::response::{failure, text};
use crate::error::Cause;
use crate::object;
use crate::protocol::Format;
use crate::value::Value;

pub async fn call(call: Call) -> Response {
    let format = match reply_format(&call.headers) {
        Ok(format) => format,
        Err(refusal) => return *refusal,
    };
    // `curl -d` calls its JSON a form, so all that is not CBOR is read as JSON.
    let is_cbor =
        text(&call.headers, "content-type").is_some_and(|stated| stated.starts_with(Format::Cbor.media_type()));
    let given = if is_cbor { Format::Cbor } else { Format::Json };
    let Ok(Value::Object(credentials)) = given.read(&call.body, call.client.limits()) else {
        return failure(
            StatusCode::BAD_REQUEST,
            "The body must be an object: {user, pass}, or {ns, db, ac, …}",
        );
    };
    let token = match call.client.sign_in(None, &credentials, call.path == "/signup").await {
        Ok(token) => token,
        Err(error) if *error.cause() == Cause::Unavailable => return failure(StatusCode::SERVICE_UNAVAILABLE, error),
        Err(error) => return failure(StatusCode::UNAUTHORIZED, error),
    };
    let reply = object! { "code" => 200i64, "details" => "Authentication succeeded", "token" => token };
    let mut body = Vec::new();
    format.write(&reply.into(), &mut body);
    ([(header::CONTENT_TYPE, format.media_type())], body).into_response()
}
