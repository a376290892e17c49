//! The chat that most of these tests run on: rooms, members, messages and reactions.

use std::ops::Range;

use super::work::{App, Change};

/// Ways to write "I am a member of this room". `{room}` is the path from the row to its room.
pub const IN_SUBQUERY: &str = "{room} IN (SELECT VALUE room FROM member WHERE user = $auth)";
pub const OR_PUBLIC: &str = "{room}.public = true OR {room} IN (SELECT VALUE room FROM member WHERE user = $auth)";
pub const OR_ADMIN: &str = "$auth.role = 'admin' OR {room} IN (SELECT VALUE room FROM member WHERE user = $auth)";
pub const COUNTED: &str = "count(SELECT id FROM member WHERE room = $parent.{room} AND user = $auth) > 0";
pub const AMONG_USERS: &str = "$auth IN (SELECT VALUE user FROM member WHERE room = $parent.{room})";
pub const IN_FUNCTION: &str = "fn::is_member({room})";
pub const IN_ARRAY: &str = "$auth IN {room}.members";
pub const RULES: [&str; 7] = [
    IN_SUBQUERY,
    OR_PUBLIC,
    OR_ADMIN,
    COUNTED,
    AMONG_USERS,
    IN_FUNCTION,
    IN_ARRAY,
];

const COMMON: &str = "
    DEFINE TABLE user PERMISSIONS FOR select FULL;
    DEFINE TABLE member PERMISSIONS FOR select WHERE user = $auth;
    DEFINE FUNCTION fn::my_rooms() { RETURN SELECT VALUE room FROM member WHERE user = $auth };
    DEFINE FUNCTION fn::is_member($room: any) { RETURN $room IN (SELECT VALUE room FROM member WHERE user = $auth) };
    DEFINE INDEX by_user ON member FIELDS user;
    DEFINE INDEX by_room ON member FIELDS room, user;
    DEFINE INDEX by_time ON message FIELDS room, at;
    DEFINE INDEX by_message ON reaction FIELDS message;
    CREATE user:author SET name = 'Ann';
    FOR $n IN 0..10 { CREATE type::record('room', $n) SET name = <string> $n, public = false, members = [] }";

const LINKS: &str = "
    DEFINE FIELD user ON member TYPE record<user>;
    DEFINE FIELD room ON member TYPE record<room>;
    DEFINE FIELD room ON message TYPE record<room>;
    DEFINE FIELD author ON message TYPE record<user>;
    DEFINE FIELD message ON reaction TYPE record<message>";

#[derive(Clone, Copy, Debug)]
pub struct Schema {
    /// The rule of rooms, messages and reactions.
    pub rule: &'static str,
    /// Whether links have a `TYPE record<…>`.
    pub declares_links: bool,
}

impl Schema {
    pub fn declared(rule: &'static str) -> Self {
        Self {
            rule,
            declares_links: true,
        }
    }

    pub fn undeclared(rule: &'static str) -> Self {
        Self {
            rule,
            declares_links: false,
        }
    }

    /// Each rule, with links declared and not.
    pub fn all() -> impl Iterator<Item = Self> {
        RULES
            .into_iter()
            .flat_map(|rule| [Self::declared(rule), Self::undeclared(rule)])
    }

    /// A chat with ten private rooms, which are empty.
    pub async fn start(self) -> App {
        let of_rooms = self.rule.replace("{room}.", "").replace("{room}", "id");
        let of_messages = self.rule.replace("{room}", "room");
        let of_reactions = self.rule.replace("{room}", "message.room");
        let links = if self.declares_links { LINKS } else { "" };
        App::start(&format!(
            "DEFINE TABLE room PERMISSIONS FOR select WHERE {of_rooms};
            DEFINE TABLE message PERMISSIONS FOR select WHERE {of_messages};
            DEFINE TABLE reaction PERMISSIONS FOR select WHERE {of_reactions};
            {COMMON}; {links}"
        ))
        .await
    }
}

impl App {
    /// Makes these users members of a room, in the table `member` and in the room's own list.
    pub async fn join(&mut self, users: Range<usize>, room: usize) {
        let script = format!(
            "LET $users = {};
            FOR $user IN $users {{
                UPSERT $user SET name = 'a', role = 'guest';
                CREATE member SET user = $user, room = room:{room}, last_read = 0
            }};
            UPDATE room:{room} SET members = array::concat(members, $users) RETURN NONE",
            list_of(users)
        );
        self.root.run(&script).await;
    }

    /// Fills a room with messages whose `at` counts from 0. The third of room 2 is `message:r2n2`.
    pub async fn post(&mut self, room: usize, count: usize) {
        let script = format!(
            "FOR $n IN 0..{count} {{
                CREATE type::record('message', 'r{room}n' + <string> $n)
                SET room = room:{room}, author = user:author, at = $n, body = 'hello', likes = $n % 7
            }}"
        );
        self.root.run(&script).await;
    }
}

/// An array of these users' ids.
pub fn list_of(users: Range<usize>) -> String {
    let ids: Vec<_> = users.map(|user| format!("user:{user}")).collect();
    format!("[{}]", ids.join(", "))
}

/// The latest ten messages of a room.
pub fn latest(room: usize) -> String {
    format!("* FROM message WHERE room = room:{room} ORDER BY at DESC LIMIT 10")
}

/// The same as a screen shows them, with their authors and reactions.
pub fn screen(room: usize) -> String {
    format!(
        "id, body, at, author.name AS author, count(SELECT id FROM reaction WHERE message = $parent.id) AS reactions
        FROM message WHERE room = room:{room} ORDER BY at DESC LIMIT 10"
    )
}

pub fn new_message(room: usize) -> Change {
    Change::create(
        "message:new",
        &format!("room = room:{room}, author = user:author, at = 9999, body = 'new', likes = 0"),
    )
}

pub fn new_member(user: usize, room: usize) -> Change {
    Change::new(
        &format!(
            "CREATE member:new SET user = user:{user}, room = room:{room}, last_read = 0;
            UPDATE room:{room} SET members += user:{user}"
        ),
        &format!("DELETE member:new; UPDATE room:{room} SET members -= user:{user}"),
    )
}
