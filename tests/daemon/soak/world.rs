//! The soak's data, kept twice: as statements for the daemon, and as a plain model that knows what each user may see.

use rand::Rng;
use serde_json::{Value, json};

use crate::support::define_account;

pub const USERS: u8 = 4;
const ROOMS: u8 = 4;
const ITEMS: usize = 24;
const MOST: u8 = 100;
pub const WINDOW: usize = 5;
/// The ledger keeps this many commits, which is more than a round makes.
const LEDGER: u64 = 8192;
/// The bulky rows that are kept. Each transaction adds one and deletes the oldest, so that the disk turns over.
const BULK: u64 = 200;

/// Everybody may see room 0.
pub fn schema() -> String {
    let account = define_account();
    format!(
        "{account};
        DEFINE TABLE item PERMISSIONS FOR select
            WHERE owner = $auth OR room = 0 OR room IN (SELECT VALUE room FROM member WHERE user = $auth);
        DEFINE FIELD secret ON item PERMISSIONS FOR select WHERE owner = $auth;
        DEFINE INDEX by_n ON item FIELDS n;
        DEFINE INDEX by_stamp ON item FIELDS stamp UNIQUE;
        DEFINE INDEX by_user ON member FIELDS user;
        DEFINE INDEX by_at ON ledger FIELDS at;
        DEFINE TABLE bulk;
        DEFINE TABLE by_room AS SELECT room, count() AS rows, math::sum(n) AS sum, math::max(n) AS most FROM item GROUP BY room;
        DEFINE EVENT count_items ON item WHEN $event != 'UPDATE'
            THEN (UPSERT census:1 SET items += IF $event = 'CREATE' {{ 1 }} ELSE {{ -1 }});
        FOR $user IN 0..{USERS} {{ CREATE type::record('user', $user) }}"
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item {
    pub owner: u8,
    pub room: u8,
    pub n: u8,
    /// No two writes have the same.
    pub stamp: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub items: [Option<Item>; ITEMS],
    /// By user and room.
    members: [[bool; ROOMS as usize]; USERS as usize],
}

/// Its writes depend on nothing that it reads, so the order of transactions settles the state.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    pub id: u64,
    /// Each to another item.
    pub writes: Vec<(usize, Option<Item>)>,
    /// A user, a room, and whether the one is now a member of the other.
    pub membership: Option<(u8, u8, bool)>,
    /// Statements that change nothing in the model.
    chore: &'static str,
}

/// Who asks, and for which items.
#[derive(Clone, Copy, Debug)]
pub struct Asker {
    /// `None` is root.
    pub user: Option<u8>,
    pub least: u8,
}

pub const ROOT: Asker = Asker { user: None, least: 0 };

impl Item {
    pub fn row(&self, key: usize, user: Option<u8>) -> Value {
        let Self { owner, room, n, stamp } = *self;
        let mut row = json!({ "id": format!("item:{key}"), "owner": format!("user:{owner}"), "room": room, "n": n, "stamp": stamp });
        if user.is_none_or(|user| user == owner) {
            row["secret"] = format!("secret {stamp}").into();
        }
        row
    }
}

impl State {
    /// The row as the asker's SELECT gives it, if it does.
    pub fn row(&self, key: usize, Asker { user, least }: Asker) -> Option<Value> {
        let item = (*self.items.get(key)?)?;
        let may_see =
            |user: u8| item.owner == user || item.room == 0 || self.members[user as usize][item.room as usize];
        (item.n >= least && user.is_none_or(may_see)).then(|| item.row(key, user))
    }

    /// By id.
    pub fn rows(&self, asker: Asker) -> Vec<Value> {
        (0..ITEMS).filter_map(|key| self.row(key, asker)).collect()
    }

    pub fn after(mut self, transaction: &Transaction) -> Self {
        transaction
            .writes
            .iter()
            .for_each(|(key, item)| self.items[*key] = *item);
        if let Some((user, room, is_member)) = transaction.membership {
            self.members[user as usize][room as usize] = is_member;
        }
        self
    }
}

impl Transaction {
    pub fn random(id: u64, random: &mut impl Rng) -> Self {
        let count = if random.random_bool(0.03) {
            ITEMS
        } else {
            random.random_range(1..4)
        };
        let keys = rand::seq::index::sample(random, ITEMS, count);
        let writes = keys.into_iter().map(|key| {
            let (owner, room, n) = (
                random.random_range(0..USERS),
                random.random_range(0..ROOMS),
                random.random_range(0..MOST),
            );
            (
                key,
                random.random_bool(0.85).then_some(Item {
                    owner,
                    room,
                    n,
                    stamp: id * 100 + key as u64,
                }),
            )
        });
        let writes = writes.collect();
        let membership = (
            random.random_range(0..USERS),
            random.random_range(1..ROOMS),
            random.random(),
        );
        let chore = match random.random_range(0..100) {
            0 => "REMOVE TABLE IF EXISTS scratch;",
            1 => "REMOVE INDEX IF EXISTS by_room ON item; DEFINE INDEX by_room ON item FIELDS room;",
            2..10 => "CREATE scratch SET text = rand::string(500);",
            _ => "",
        };
        Self {
            id,
            writes,
            membership: random.random_bool(0.2).then_some(membership),
            chore,
        }
    }

    /// One that every subscriber hears of, so that each can tell when it has had all of a round.
    pub fn closing(id: u64) -> Self {
        Self {
            id,
            writes: vec![(
                0,
                Some(Item {
                    owner: 0,
                    room: 0,
                    n: MOST,
                    stamp: id * 100,
                }),
            )],
            ..Self::default()
        }
    }

    /// Every commit moves the clock by one, so the clock is its versionstamp, under which the ledger files it.
    /// The second entry of the reply is the clock.
    pub fn text(&self) -> String {
        let Self { id, chore, .. } = self;
        let writes = self.writes.iter().map(|(key, item)| match item {
            None => format!("DELETE item:{key};"),
            Some(Item { owner, room, n, stamp }) => format!(
                "UPSERT item:{key} SET owner = user:{owner}, room = {room}, n = {n}, stamp = {stamp}, secret = 'secret {stamp}' RETURN NONE;"
            ),
        });
        let membership = self.membership.map(|(user, room, is_member)| match is_member {
            true => format!("UPSERT member:[{user}, {room}] SET user = user:{user}, room = {room};"),
            false => format!("DELETE member:[{user}, {room}];"),
        });
        let writes: String = writes.chain(membership).collect();
        format!(
            "BEGIN; UPDATE ONLY clock:1 SET at += 1 RETURN VALUE at; LET $at = clock:1.at; {writes} {chore}
            UPSERT type::record('ledger', $at % {LEDGER}) SET at = $at, by = {id} RETURN NONE;
            CREATE type::record('bulk', $at) SET text = rand::string(2000) RETURN NONE;
            DELETE type::record('bulk', $at - {BULK}); COMMIT"
        )
    }
}
