//! A JSON RPC connection that does as little as it can for each frame: it shares its cores with the server.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use super::Target;
use crate::error::{Cause, Error, Result, bail};
use crate::protocol::json::{self, StatementResult};
use crate::protocol::{Action, Format, Method, Status};

/// Requests sent ahead of their replies while setting up.
const PIPELINE: usize = 50;
const REPLY_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Connection(WebSocketStream<MaybeTlsStream<TcpStream>>);

fn lost(error: impl std::fmt::Display) -> Error {
    Error::new(
        Cause::Unavailable,
        format_args!("The connection to the server failed: {error}"),
    )
}

impl Connection {
    pub async fn open(url: &str) -> Result<Self> {
        let mut request = url.into_client_request().map_err(lost)?;
        request.headers_mut().insert(
            "sec-websocket-protocol",
            axum::http::HeaderValue::from_static(Format::Json.subprotocol()),
        );
        let config = WebSocketConfig::default().read_buffer_size(8192).max_frame_size(None);
        Ok(Self(
            connect_async_with_config(request, Some(config), true)
                .await
                .map_err(lost)?
                .0,
        ))
    }

    /// Signs in and selects a database, which that defines. Also gives the session's token.
    pub async fn root(target: &Target, namespace: &str) -> Result<(Self, String)> {
        let mut connection = Self::open(&target.url).await?;
        let token = connection
            .call(
                Method::Signin,
                json!([{ "user": target.user, "pass": target.password }]),
            )
            .await;
        let token = token.map_err(|error| Error::new(Cause::InvalidAuth, error))?;
        connection.call(Method::Use, json!([namespace, "bench"])).await?;
        Ok((connection, token.as_str().unwrap_or_default().into()))
    }

    pub async fn with_token(url: &str, token: &str, namespace: &str) -> Result<Self> {
        let mut connection = Self::open(url).await?;
        connection.call(Method::Authenticate, json!([token])).await?;
        connection
            .call(Method::Use, json!([namespace, "bench"]))
            .await
            .map(|_| connection)
    }

    pub async fn send(&mut self, text: String) -> Result<()> {
        self.0.send(Message::text(text)).await.map_err(lost)
    }

    pub async fn frame(&mut self) -> Result<Utf8Bytes> {
        loop {
            match self.0.next().await.ok_or_else(|| lost("it closed"))?.map_err(lost)? {
                Message::Text(text) => return Ok(text),
                Message::Close(Some(close)) => return Err(lost(format_args!("it closed with {close}"))),
                _ => {}
            }
        }
    }

    pub async fn call(&mut self, method: Method, params: Value) -> Result<Value> {
        Ok(self.call_each(method, &[params], |_| {}).await?.remove(0))
    }

    /// The last result of a query whose statements all succeed.
    pub async fn query(&mut self, text: &str, vars: Value) -> Result<Value> {
        last_result(&self.call(Method::Query, json!([text, vars])).await?)
    }

    /// Calls one method many times, and gives the results in order. `notified` is told of each notification meanwhile.
    pub async fn call_each(
        &mut self,
        method: Method,
        params: &[Value],
        mut notified: impl FnMut(Action),
    ) -> Result<Vec<Value>> {
        let mut results = vec![Value::Null; params.len()];
        for (first, chunk) in (0..).step_by(PIPELINE).zip(params.chunks(PIPELINE)) {
            for (id, params) in (first..).zip(chunk) {
                let request = json::request(id, &method, params);
                self.0.feed(Message::text(request)).await.map_err(lost)?;
            }
            self.0.flush().await.map_err(lost)?;
            let mut awaited = chunk.len();
            while awaited > 0 {
                let frame = tokio::time::timeout(REPLY_TIMEOUT, self.frame())
                    .await
                    .map_err(|_| lost(format_args!("no reply to `{method}`")))??;
                let message: json::Message<Value> = serde_json::from_str(&frame).map_err(lost)?;
                if let Some(error) = message.error {
                    bail!("The server refused `{method}`: {}", Value::from(error.message));
                }
                let result = message.result.unwrap_or_default();
                if let Some(slot) = message.id.and_then(|id| results.get_mut(id)) {
                    *slot = result;
                    awaited -= 1;
                } else if let Ok(action) = Action::deserialize(&result["action"]) {
                    notified(action);
                }
            }
        }
        Ok(results)
    }
}

/// The result of a query's last statement, if all of them succeeded.
pub fn last_result(reply: &Value) -> Result<Value> {
    let Ok(entries) = Vec::<StatementResult<Value>>::deserialize(reply) else {
        bail!("The reply to a query is not a list: {reply}")
    };
    let mut last = Value::Null;
    for entry in entries {
        if entry.status != Status::Ok {
            bail!("A statement failed: {}", entry.result);
        }
        last = entry.result;
    }
    Ok(last)
}
