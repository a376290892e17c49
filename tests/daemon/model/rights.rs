//! Statements that change the rights of many users in one commit, so that some come to a result that others are leaving.

use std::ops::Range;

use super::world::{ROOMS, SIGNED_IN};

const USERS: Range<usize> = 0..SIGNED_IN;

/// Each user's memberships, rooms, role and team go to the one in their place in `heirs`.
pub fn handed_on(heirs: &[usize]) -> String {
    let each = |write: &dyn Fn(usize, usize) -> String, between: &str| {
        let parts: Vec<String> = USERS.map(|user| write(user, heirs[user])).collect();
        parts.join(between)
    };
    let list = each(&|_, heir| format!("user:{heir}"), ", ");
    let members = each(
        &|user, heir| format!("IF user:{user} IN members {{ [user:{heir}] }} ELSE {{ [] }}"),
        ", ",
    );
    let before = each(&|user, _| format!("user:{user}.*"), ", ");
    let roles = each(
        &|user, heir| format!("UPDATE user:{heir} SET role = $before[{user}].role, team = $before[{user}].team"),
        "; ",
    );
    format!(
        "UPDATE member SET user = [{list}][user.id()] ?? user;
        UPDATE room SET owner = [{list}][owner.id()] ?? owner, members = array::concat({members});
        LET $before = [{before}]; {roles}"
    )
}

/// Each user is then in one room only: the one in their place in `rooms`.
pub fn dealt(rooms: &[usize]) -> String {
    let joins = USERS.map(|user| joined(user, rooms[user]));
    [revoked_all()].into_iter().chain(joins).collect::<Vec<_>>().join("; ")
}

pub fn granted_all(room: usize) -> String {
    USERS.map(|user| joined(user, room)).collect::<Vec<_>>().join("; ")
}

pub fn revoked_all() -> String {
    "DELETE member; UPDATE room SET members = []".into()
}

fn joined(user: usize, room: usize) -> String {
    let member = user * ROOMS + room;
    format!(
        "UPSERT member:{member} SET user = user:{user}, room = room:{room}, last_read = 3;
        UPDATE room:{room} SET members += user:{user}"
    )
}
