//! `GET /rpc`: the WebSocket handshake.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::origin;
use super::response::text;
use crate::protocol::Format;
use crate::server::head_timeout::HeadTimeout;
use crate::server::peer::Peer;
use crate::server::shared::Server;
use crate::server::socket::Connection;

const UNSUPPORTED: &str =
    "Unsupported subprotocol: offer `json` or `cbor`. `flatbuffers`, which the Rust SDK needs, is not supported\n";

pub async fn to_websocket(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
) -> Response {
    if let Some(refusal) = origin::refusal(request.headers(), server.config.server.allowed_origins.as_deref()) {
        return refusal;
    }
    let mut response = match create_response_with_body(&request, Body::empty) {
        Ok(response) => response,
        Err(error) => {
            let message = format!("/rpc takes a WebSocket or a POST: {error}\n");
            return (StatusCode::BAD_REQUEST, message).into_response();
        }
    };
    let offered = offered_subprotocols(request.headers());
    let agreed = Format::ALL
        .into_iter()
        .find(|format| offered.contains(&format.subprotocol()));
    if let Some(format) = agreed {
        let name = HeaderValue::from_static(format.subprotocol());
        response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, name);
    } else if !offered.is_empty() {
        return (StatusCode::BAD_REQUEST, UNSUPPORTED).into_response();
    }

    let draining = server.draining.subscribe();
    let format = agreed.unwrap_or(Format::Json);
    let connection = Connection::new(server, &peer, text(request.headers(), "origin"), format);
    let options = request.uri().query().unwrap_or_default();
    if options.split('&').any(|option| option == "no-define") {
        connection.client.define_nothing_on_use();
    }
    let upgrading = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(upgraded) = upgrading.await else { return };
        // Taking the transport back out of hyper frees its buffers.
        let Ok(parts) = upgraded.downcast::<TokioIo<HeadTimeout>>() else {
            return;
        };
        let transport = parts.io.into_inner().transport;
        let unread = parts.read_buf.to_vec();
        drop(parts.read_buf);
        connection.serve(transport, unread, draining).await;
        // Until here, it has counted against `limits.connections`.
        drop(peer);
    });
    response
}

fn offered_subprotocols(headers: &HeaderMap) -> Vec<&str> {
    headers
        .get_all(header::SEC_WEBSOCKET_PROTOCOL)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(str::trim)
        .collect()
}
