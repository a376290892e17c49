//! The model's random transactions, definitions and queries, over users, rooms, memberships and items.

use jiff::{SignedDuration, Timestamp};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// Those who sign in are never deleted. Two more users are only linked to.
pub const SIGNED_IN: usize = 4;
const ITEMS: usize = 48;

/// Each is the alternatives for one definition.
const DEFINITIONS: &[&[&str]] = &[
    &[
        "TABLE OVERWRITE item PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE author = $auth OR n > 2",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth)",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE $auth.role = 'admin' OR author = $auth OR room.open = true",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room.owner = $auth OR author.team = $auth.team",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE count(SELECT id FROM member WHERE room = $parent.room AND user = $auth) > 0",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE fn::may_enter(room) AND n != $floor",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE ends > time::now() OR author = $auth",
    ],
    &[
        "TABLE OVERWRITE room PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE room PERMISSIONS FOR select WHERE open = true OR owner = $auth",
        "TABLE OVERWRITE room PERMISSIONS FOR select WHERE id IN (SELECT VALUE room FROM member WHERE user = $auth)",
    ],
    &[
        "TABLE OVERWRITE member PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE member PERMISSIONS FOR select WHERE user = $auth",
    ],
    &[
        "TABLE OVERWRITE user PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE user PERMISSIONS FOR select WHERE id = $auth OR team = $auth.team",
    ],
    &[
        "FIELD OVERWRITE room ON item TYPE record<room>",
        "FIELD OVERWRITE room ON item TYPE any",
    ],
    &[
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE author = $auth",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE $auth.role = 'admin'",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE room.open = true",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE ends < time::now()",
        "FIELD OVERWRITE secret ON item PERMISSIONS FULL",
    ],
    &[
        "FIELD OVERWRITE name ON user PERMISSIONS FULL",
        "FIELD OVERWRITE name ON user PERMISSIONS FOR select WHERE role != 'admin'",
    ],
    &[
        "FIELD OVERWRITE rank ON room COMPUTED size * 2",
        "FIELD OVERWRITE rank ON room COMPUTED owner.team ?? 0",
    ],
    &[
        "FUNCTION OVERWRITE fn::may_enter($room: any) { RETURN $room IN (SELECT VALUE room FROM member WHERE user = $auth) }",
        "FUNCTION OVERWRITE fn::may_enter($room: any) { RETURN $room.size > 1 }",
    ],
    &["PARAM OVERWRITE $floor VALUE 1", "PARAM OVERWRITE $floor VALUE 3"],
];

const INDEXES: &[(&str, &str)] = &[
    ("item", "n"),
    ("item", "room"),
    ("item", "room, n"),
    ("item", "author, score"),
    ("item", "score, n"),
    ("item", "tags"),
    ("item", "secret"),
    ("item", "ends"),
    ("member", "user"),
    ("member", "room, user"),
];

const FILTERS: &[&str] = &[
    "n > {n}",
    "n <= {n}",
    "n = {n}",
    "n IN [{n}, {n}, {n}]",
    "score >= {score}",
    "room = {room}",
    "room != {room}",
    "author = $auth",
    "tags CONTAINS {tag}",
    "string::starts_with(title, {tag})",
    "secret > {n}",
    "secret = NONE",
    "room.open = true",
    "room.owner = $auth",
    "room.size > {n}",
    "room.rank >= {n}",
    "room.owner.team = {team}",
    "author.team = {team}",
    "author.team = $auth.team",
    "n >= {room}.size",
    "n > $floor",
    "room IN (SELECT VALUE room FROM member WHERE user = $auth)",
    "room NOT IN (SELECT VALUE id FROM room WHERE open = true)",
    "count(SELECT id FROM member WHERE room = $parent.room) > 1",
    "fn::may_enter(room)",
    "ends > time::now()",
    "ends <= time::now() - 500ms",
    "ends + 1s > time::now()",
];

/// Each holds every field of `ORDERS`, since the SELECT that judges it orders only by what it selects.
const PROJECTIONS: &[&str] = &[
    "*",
    "DIFF",
    "id, n, score, title, secret, room",
    "*, ends > time::now() AS running",
    "*, author.name AS by, room.rank AS rank",
    "*, count(SELECT id FROM member WHERE room = $parent.room) AS readers",
    "*, (SELECT VALUE id FROM member WHERE room = $parent.room ORDER BY id LIMIT 2) AS first",
];

const ORDERS: &[&str] = &[
    "n",
    "n DESC",
    "score DESC, n",
    "score, n",
    "score DESC",
    "title, n DESC",
    "secret DESC",
    "id DESC",
    "room, n",
];

/// `{where}` and `{window}` may come to nothing.
const OTHER_QUERIES: &[&str] = &[
    "count() FROM item {where} GROUP ALL",
    "count(), math::sum(score) AS sum, math::min(score) AS least, math::max(score) AS most FROM item {where} GROUP ALL",
    "room, count() AS rows, math::mean(score) AS mean, math::max(score) AS most FROM item {where} GROUP BY room",
    "author, n, count() AS rows FROM item {where} GROUP BY author, n ORDER BY rows DESC, author, n {window}",
    "room, math::sum(score) AS sum FROM item {where} GROUP BY room ORDER BY sum, room {window} FETCH room",
    "secret, math::min(score) AS least FROM item {where} GROUP BY secret",
    "author.team AS team, count() AS rows FROM item {where} GROUP BY team",
    "ends > time::now() AS running, count() AS rows FROM item {where} GROUP BY running",
    "id, ends FROM item WHERE ends > time::now() ORDER BY ends {window}",
    "id, room.size AS size FROM item {where} ORDER BY size DESC {window}",
    "id, author.name AS name FROM item {where} ORDER BY name {window}",
    "id, n FROM item {where} LIMIT 5",
    "room, count(SELECT id FROM item WHERE room = $parent.room AND n > $parent.last_read) AS unread FROM member WHERE user = $auth",
    "id, count(SELECT id FROM item WHERE room = $parent.id) AS items FROM room ORDER BY items DESC {window}",
    "* FROM room WHERE rank > {n} FETCH owner",
    "DIFF FROM room ORDER BY rank DESC {window}",
    "* FROM member WHERE room.open = true FETCH room, room.owner, user",
    "* FROM user",
];

pub struct World {
    random: StdRng,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    /// One of the templates, with a random value for each `{name}`.
    fn any(&mut self, templates: &[&str]) -> String {
        let (mut rest, mut text) = (*templates.choose(&mut self.random).unwrap(), String::new());
        while let Some((before, after)) = rest.split_once('{') {
            text += before;
            (text, rest) = match after
                .split_once('}')
                .and_then(|(name, rest)| Some((self.value(name)?, rest)))
            {
                Some((value, rest)) => (text + &value, rest),
                None => (text + "{", after),
            };
        }
        text + rest
    }

    fn value(&mut self, name: &str) -> Option<String> {
        Some(match name {
            "n" => self.below(6).to_string(),
            "team" => self.below(2).to_string(),
            "score" => format!("{}.5f", self.below(8)),
            // A literal, so that both daemons store the same instant.
            "soon" => format!("d'{}'", Timestamp::now() + SignedDuration::from_millis(self.below(3500) as i64 - 500)),
            "bool" => self.chance(0.5).to_string(),
            "tag" => self.any(&["'a'", "'b'", "'ab'", "'ba'"]),
            "role" => self.any(&["'admin'", "'guest'", "'guest'"]),
            "user" => format!("user:{}", self.below(SIGNED_IN + 2)),
            "other" => format!("user:{}", SIGNED_IN + self.below(2)),
            "room" => format!("room:{}", self.below(5)),
            "member" => format!("member:{}", self.below(14)),
            "item" => format!("item:{}", self.below(ITEMS)),
            "maybe" => self.any(&["{n}", "{n}", "{n}", "{n}", "{n}", "NONE"]),
            "fields" => self.any(&["SET room = {room}, author = {user}, n = {maybe}, score = {score}, secret = {maybe}, tags = [{tag}, {tag}], title = {tag}, ends = {soon}"]),
            "test" => self.any(FILTERS),
            "where" => self.any(&["", "WHERE {test}", "WHERE {test}", "WHERE {test} AND {test}", "WHERE {test} OR {test}"]),
            "window" => self.any(&["", "LIMIT 1", "LIMIT 3", "LIMIT {n}", "LIMIT 4 START {n}", "START 2"]),
            "projection" => self.any(PROJECTIONS),
            "order" => self.any(ORDERS),
            "fetch" => self.any(&["", "", "FETCH author", "FETCH room, room.owner"]),
            _ => return None,
        })
    }

    /// Every definition, and some rows of each table.
    pub fn beginning(&mut self) -> String {
        let mut statements: Vec<_> = DEFINITIONS
            .iter()
            .map(|ways| format!("DEFINE {}", self.any(ways)))
            .collect();
        for user in 0..SIGNED_IN {
            statements.push(format!(
                "CREATE user:{user} {}",
                self.any(&["SET role = {role}, team = {team}, name = {tag}"])
            ));
        }
        statements.extend((0..ITEMS).map(|_| self.any(&["UPSERT {item} {fields}"])));
        statements.extend((0..60).map(|_| self.write()));
        statements.join("; ")
    }

    pub fn redefinition(&mut self) -> String {
        let ways = if self.chance(0.4) {
            DEFINITIONS[0]
        } else {
            DEFINITIONS.choose(&mut self.random).unwrap()
        };
        format!("DEFINE {}", self.any(ways))
    }

    pub fn index_change(&mut self) -> String {
        let at = self.below(INDEXES.len());
        match INDEXES[at] {
            (table, fields) if self.chance(0.7) => format!("DEFINE INDEX OVERWRITE i{at} ON {table} FIELDS {fields}"),
            (table, _) => format!("REMOVE INDEX IF EXISTS i{at} ON {table}"),
        }
    }

    fn write(&mut self) -> String {
        self.any(&[
            "UPSERT {item} {fields}",
            "UPSERT {item} {fields}",
            "UPSERT {item} {fields}",
            "UPSERT {item} {fields}",
            "UPDATE {item} SET n = {maybe}",
            "UPDATE {item} SET score = {score}, title = {tag}",
            "UPDATE {item} SET room = {room}",
            "UPDATE {item} SET author = {user}, tags = [{tag}]",
            "UPDATE item SET n = {n} WHERE room = {room} AND score > {score}",
            "DELETE {item}",
            "DELETE item WHERE n = {n} AND score < {score}",
            "FOR $id IN [{item}] { UPSERT $id {fields}; DELETE $id }",
            "FOR $id IN [{item}] { DELETE $id; CREATE $id {fields}; UPDATE $id SET n = {n} }",
            "UPSERT {member} SET user = {user}, room = {room}, last_read = {n}",
            "UPSERT {member} SET user = {user}, room = {room}, last_read = {n}",
            "UPDATE {member} SET last_read = {n}",
            "DELETE {member}",
            "UPSERT {room} SET owner = {user}, open = {bool}, size = {n}",
            "UPSERT {room} SET owner = {user}, open = {bool}, size = {n}",
            "UPDATE {room} SET open = {bool}",
            "IF {bool} { DELETE {room} } ELSE { DELETE {other} }",
            "UPSERT {user} SET role = {role}, team = {team}, name = {tag}",
            "UPDATE {user} SET name = {tag}",
        ])
    }

    /// A large one also writes every item, up to `sweeps` times.
    pub fn transaction(&mut self, sweeps: usize) -> String {
        let mut statements: Vec<_> = (0..=self.below(4)).map(|_| self.write()).collect();
        let sweep = [
            "UPDATE item SET score = (score + {n}) % 8 RETURN NONE",
            "UPDATE item SET n = ((n ?? 0) + {n}) % 6 RETURN NONE",
        ];
        if self.chance(0.15) {
            statements.extend((0..=self.below(sweeps)).map(|_| self.any(&sweep)));
        }
        statements.join("; ")
    }

    /// What stands between `LIVE SELECT` and `SYNC`.
    pub fn query(&mut self) -> String {
        match self.below(5) {
            0 => self.any(&["{projection} FROM item {where} {fetch}"]),
            1 | 2 => self.any(&["{projection} FROM item {where} ORDER BY {order} {window} {fetch}"]),
            _ => self.any(OTHER_QUERIES),
        }
    }
}
