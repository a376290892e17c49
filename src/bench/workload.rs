//! The workloads: their schemas, their subscribers and their rows.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::Connection;
use crate::error::Result;
use crate::protocol::{self, Method};

/// Brings a row to about 200 bytes as JSON.
pub const TEXT: &str =
    "The quick brown fox jumps over the lazy dog while five boxing wizards jump quickly past a sphinx of black quartz";

/// How many rows a window holds.
pub const WINDOW: usize = 50;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// WHERE room = $r
    Keyed,
    /// WHERE price >= $lo AND price < $hi
    Range,
    /// A connection for each user, no WHERE, and the rule owner = $auth
    Owned,
    /// Likewise, with a rule that reads the user's memberships
    Member,
    /// Keyed, with ORDER BY … LIMIT 50 SYNC
    Window,
    /// Every user holds the same query, and gets every write
    Broadcast,
    /// No subscriber
    None,
}

impl Workload {
    pub fn has_users(self) -> bool {
        matches!(self, Self::Owned | Self::Member | Self::Broadcast)
    }

    /// How many notifications each write causes.
    pub fn matches(self, subscriptions: u32) -> u32 {
        match self {
            Self::None => 0,
            Self::Broadcast => subscriptions,
            _ => 1,
        }
    }

    pub async fn define(self, root: &mut Connection, key: &str, subscriptions: u32) -> Result<()> {
        let schema = match self {
            Self::Keyed | Self::Range | Self::None => "DEFINE TABLE item",
            Self::Window => "DEFINE TABLE item; DEFINE INDEX newest ON item FIELDS room, seq",
            Self::Broadcast => "DEFINE TABLE item PERMISSIONS FOR select FULL",
            Self::Owned => "DEFINE TABLE item PERMISSIONS FOR select WHERE owner = $auth",
            Self::Member => {
                "DEFINE TABLE item PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth); DEFINE TABLE member; DEFINE INDEX by_user ON member FIELDS user"
            }
        };
        root.query(
            &format!("{schema}; DEFINE ACCESS users ON DATABASE TYPE RECORD WITH JWT ALGORITHM HS256 KEY '{key}'"),
            json!({}),
        )
        .await?;
        let members = if self == Self::Member { subscriptions } else { 0 };
        fill(
            root,
            "member",
            members,
            |user| json!({ "user": format!("user:{user}"), "room": format!("room{user}") }),
        )
        .await
    }

    /// The params of `query` for one subscription.
    pub fn subscription(self, number: u32) -> Value {
        let room = format!("room{number}");
        let low = u64::from(number) * 10;
        match self {
            Self::Keyed => json!(["LIVE SELECT * FROM item WHERE room = $r", { "r": room }]),
            Self::Range => {
                json!(["LIVE SELECT * FROM item WHERE price >= $lo AND price < $hi", { "lo": low, "hi": low + 10 }])
            }
            Self::Window => {
                let query = format!("LIVE SELECT * FROM item WHERE room = $r ORDER BY seq DESC LIMIT {WINDOW} SYNC");
                json!([query, { "r": room }])
            }
            Self::Owned | Self::Member | Self::Broadcast | Self::None => json!(["LIVE SELECT * FROM item"]),
        }
    }
}

/// The request for a write that is meant for one subscription. Every workload writes the same rows.
///
/// Their ids are random uuids, as an app's often are. Ids that the server makes start alike, and so are cheaper to store.
pub fn write(seq: usize, target: u32) -> String {
    #[derive(Serialize)]
    struct Variables<'a> {
        row: Row<'a>,
    }
    #[derive(Serialize)]
    struct Row<'a> {
        id: std::fmt::Arguments<'a>,
        owner: std::fmt::Arguments<'a>,
        price: u64,
        room: std::fmt::Arguments<'a>,
        seq: usize,
        text: &'a str,
    }
    let id = Uuid::new_v4();
    let row = Row {
        id: format_args!("{id}"),
        owner: format_args!("user:{target}"),
        price: u64::from(target) * 10 + seq as u64 % 10,
        room: format_args!("room{target}"),
        seq,
        text: TEXT,
    };
    protocol::json::request(seq, &Method::Query, ("CREATE item CONTENT $row", Variables { row }))
}

/// A row that no subscription matches.
pub fn unmatched_row(number: u32) -> Value {
    json!({
        "id": Uuid::new_v4().to_string(),
        "owner": "user:nobody",
        "price": -1,
        "room": format!("empty{}", number % 1000),
        "seq": number,
        "text": TEXT,
    })
}

/// Inserts `count` rows, a thousand to a request.
pub async fn fill(root: &mut Connection, table: &str, count: u32, row: impl Fn(u32) -> Value) -> Result<()> {
    for first in (0..count).step_by(1000) {
        let rows: Vec<Value> = (first..count.min(first.saturating_add(1000))).map(&row).collect();
        root.query(
            &format!("INSERT INTO {table} $rows RETURN NONE"),
            json!({ "rows": rows }),
        )
        .await?;
    }
    Ok(())
}

pub fn user_token(namespace: &str, key: &str, user: u32) -> String {
    let claims = json!({ "ns": namespace, "db": "bench", "ac": "users", "id": format!("user:{user}"), "exp": jiff::Timestamp::now().as_second() + 172_800 });
    let signed = [json!({ "alg": "HS256", "typ": "JWT" }), claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, key.as_bytes());
    format!(
        "{signed}.{}",
        BASE64.encode(aws_lc_rs::hmac::sign(&key, signed.as_bytes()))
    )
}
