//! The model's random transactions, definitions and queries, over users, rooms, memberships, items and their notes,
//! and the edges `follows` and `likes`.

use jiff::{SignedDuration, Timestamp};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::rights;
use super::templates::{
    ACCESS, CONDITIONS, DEFINITIONS, FILTERS, FROM_USER, GRAPH_QUERIES, INDEXES, OF_ITEM, OF_ROOM, ORDERS,
    OTHER_QUERIES, PINNED_QUERIES, PROJECTIONS, RULES_BY_ROOM,
};

/// Those who sign in are never deleted. Two more users are only linked to.
pub const SIGNED_IN: usize = 4;
pub const ROOMS: usize = 5;
const ITEMS: usize = 48;
const POPULAR: usize = 6;

pub struct World {
    random: StdRng,
    /// If there are any, users mostly ask these.
    popular: Vec<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            popular: Vec::new(),
        }
    }

    /// A world in which users hold the same few queries, and their rights change often.
    pub fn crowded(seed: u64) -> Self {
        let mut world = Self::new(seed);
        world.popular = (0..POPULAR).map(|_| world.popular_query()).collect();
        world
    }

    pub fn is_crowded(&self) -> bool {
        !self.popular.is_empty()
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
            "words" => format!("{} + ' ' + {}", self.any(&["{tag}"]), self.any(&["{tag}", "'c'", "'d'", "'e'"])),
            "role" => self.any(&["'admin'", "'guest'", "'guest'"]),
            "user" => format!("user:{}", self.below(SIGNED_IN + 2)),
            "other" => format!("user:{}", SIGNED_IN + self.below(2)),
            "room" => format!("room:{}", self.below(ROOMS)),
            "member" => format!("member:{}", self.below(14)),
            "item" => format!("item:{}", self.below(ITEMS)),
            "note" => format!("note:{}", self.below(60)),
            "members" => self.any(&["[]", "[{user}, {user}]", "[{user}, {user}, {user}, {user}, {user}]"]),
            "access" => self.any(ACCESS),
            "condition" => self.any(CONDITIONS),
            "from_user" => self.any(FROM_USER),
            "follow" => self.edge("follows", "{user}"),
            "like" => self.edge("likes", "{item}"),
            "of_item" => self.any(OF_ITEM),
            "of_room" => self.any(OF_ROOM).replace("ROOM", "id"),
            "of_membership" => self.any(OF_ROOM).replace("ROOM", "room"),
            "pinned" => self.any(&["WHERE room = {room}", "WHERE room = {room}", "WHERE room = {room} AND {test}"]),
            "maybe" => self.any(&["{n}", "{n}", "{n}", "{n}", "{n}", "NONE"]),
            "fields" => self.any(&["SET room = {room}, author = {user}, n = {maybe}, score = {score}, secret = {maybe}, tags = [{tag}, {tag}], title = {tag}, text = {words}, point = [{n}, {n}], ends = {soon}"]),
            "test" => self.any(FILTERS),
            "where" => self.any(&["", "WHERE {test}", "WHERE {test}", "WHERE {test} AND {test}", "WHERE {test} OR {test}"]),
            "window" => self.any(&["", "LIMIT 1", "LIMIT 3", "LIMIT {n}", "LIMIT 4 START {n}", "START 2"]),
            "projection" => self.any(PROJECTIONS),
            "order" => self.any(ORDERS),
            "fetch" => self.any(&["", "", "FETCH author", "FETCH room, room.owner"]),
            _ => return None,
        })
    }

    /// From a user. Its id is made of its ends, so that both daemons give it the same.
    fn edge(&mut self, table: &str, to: &str) -> String {
        let from = self.any(&["{user}"]);
        let to = self.any(&[to]);
        format!("{from}->{table}:[{from}, {to}]->{to}")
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
        statements
            .extend((0..ITEMS).map(|_| self.any(&["UPSERT {note} SET item = {item}, author = {user}, stars = {n}"])));
        statements.extend((0..8).map(|_| self.any(&["RELATE {follow}"])));
        statements.extend((0..30).map(|_| self.any(&["RELATE {like} SET stars = {n}"])));
        statements.extend((0..30).map(|_| self.change_of_rights()));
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
            "UPSERT {room} SET owner = {user}, open = {bool}, size = {n}, members = {members}",
            "UPSERT {room} SET owner = {user}, open = {bool}, size = {n}, members = {members}",
            "UPDATE {room} SET open = {bool}",
            "IF {bool} { DELETE {room} } ELSE { DELETE {other} }",
            "UPSERT {user} SET role = {role}, team = {team}, name = {tag}",
            "UPDATE {user} SET name = {tag}",
            "UPSERT {note} SET item = {item}, author = {user}, stars = {n}",
            "UPSERT {note} SET item = {item}, author = {user}, stars = {n}",
            "UPDATE {note} SET stars = {n}",
            "DELETE {note}",
            "UPDATE {room} SET members = {members}",
            "UPDATE {room}, {user}, {item} SET last_seen = {n}",
            "RELATE {follow}",
            "RELATE {like} SET stars = {n}",
            "RELATE {like} SET stars = {n}",
            "UPDATE {user}->likes SET stars = (stars + 1) % 6 WHERE stars > {n}",
            "DELETE {user}->follows WHERE out = {user}",
            "UPSERT likes:{n} SET in = {user}, out = {item}, stars = {n}",
        ])
    }

    /// A write that may move a user from one shared result to another.
    fn change_of_rights(&mut self) -> String {
        self.any(&[
            "UPSERT {member} SET user = {user}, room = {room}, last_read = {n}",
            "UPSERT {member} SET user = {user}, room = {room}, last_read = {n}",
            "UPSERT {member} SET user = {user}, room = {room}, last_read = {n}",
            "DELETE {member}",
            "UPSERT {room} SET owner = {user}, open = {bool}, size = {n}, members = {members}",
            "UPDATE {room} SET members += {user}",
            "UPDATE {room} SET members -= {user}",
            "UPDATE {room} SET open = {bool}",
            "UPDATE {user} SET role = {role}",
            "UPDATE {user} SET team = {team}",
        ])
    }

    /// Puts each user in one room.
    pub fn deal(&mut self) -> String {
        rights::dealt(&[(); SIGNED_IN].map(|()| self.below(ROOMS)))
    }

    pub fn rule_by_room(&mut self) -> String {
        format!("DEFINE {}", self.any(RULES_BY_ROOM))
    }

    fn change_of_many_rights(&mut self) -> String {
        let mut users: Vec<usize> = (0..SIGNED_IN).collect();
        match self.below(10) {
            0 | 1 => users.swap(0, 1 + self.below(SIGNED_IN - 1)),
            2..5 => users.rotate_left(1 + self.below(SIGNED_IN - 1)),
            5..8 => return self.deal(),
            8 => return rights::granted_all(self.below(ROOMS)),
            _ => return rights::revoked_all(),
        }
        rights::handed_on(&users)
    }

    /// A large one also writes every item, up to `sweeps` times.
    pub fn transaction(&mut self, sweeps: usize) -> String {
        let mut statements: Vec<_> = (0..=self.below(4)).map(|_| self.write()).collect();
        if self.is_crowded() && self.chance(0.6) {
            statements.push(self.change_of_rights());
        }
        if self.chance(if self.is_crowded() { 0.3 } else { 0.05 }) {
            statements.push(self.change_of_many_rights());
        }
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
        if !self.is_crowded() {
            return self.new_query();
        }
        if self.chance(0.3) {
            return "id, n FROM item".into();
        }
        let at = self.below(POPULAR);
        if self.chance(0.1) {
            self.popular[at] = self.popular_query();
        }
        self.popular[at].clone()
    }

    fn popular_query(&mut self) -> String {
        if self.chance(0.5) {
            self.any(PINNED_QUERIES)
        } else {
            self.new_query()
        }
    }

    fn new_query(&mut self) -> String {
        match self.below(7) {
            0 => self.any(&["{projection} FROM item {where} {fetch}"]),
            1 | 2 => self.any(&["{projection} FROM item {where} ORDER BY {order} {window} {fetch}"]),
            3 => self.any(PINNED_QUERIES),
            4 => self.any(GRAPH_QUERIES),
            _ => self.any(OTHER_QUERIES),
        }
    }
}
