//! What the model's definitions and queries are made of. `World` fills in each `{name}`.

/// Each is the alternatives for one definition.
pub const DEFINITIONS: &[&[&str]] = &[
    &[
        "TABLE OVERWRITE item PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE author = $auth OR n > 2",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth)",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE $auth.role = 'admin' OR author = $auth OR room.open = true",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room.owner = $auth OR author.team = $auth.team",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE count(SELECT id FROM member WHERE room = $parent.room AND user = $auth) > 0",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE fn::may_enter(room) AND n != $floor",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE ends > time::now() OR author = $auth",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE $auth IN room.members",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room.open = true OR room IN (SELECT VALUE room FROM member WHERE user = $auth)",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth) AND (n > 1 OR $auth.role = 'admin')",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE $auth IN (SELECT VALUE user FROM member WHERE room = $parent.room)",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE author IN $auth->follows->user OR <-likes<-user CONTAINS $auth",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE {access}",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE {access} OR {access}",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE {access} AND {condition}",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE ({access} AND {condition}) OR {condition}",
        "TABLE OVERWRITE item PERMISSIONS FOR select WHERE {access} AND ({condition} OR {condition})",
    ],
    &[
        "TABLE OVERWRITE room PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE room PERMISSIONS FOR select WHERE open = true OR owner = $auth",
        "TABLE OVERWRITE room PERMISSIONS FOR select WHERE id IN (SELECT VALUE room FROM member WHERE user = $auth)",
        "TABLE OVERWRITE room PERMISSIONS FOR select WHERE open = true OR id IN (SELECT VALUE room FROM member WHERE user = $auth)",
        "TABLE OVERWRITE room PERMISSIONS FOR select WHERE $auth IN members OR $auth.role = 'admin'",
        "TABLE OVERWRITE room PERMISSIONS FOR select WHERE fn::may_enter(id)",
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
        "TABLE OVERWRITE note PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE note PERMISSIONS FOR select WHERE item.room IN (SELECT VALUE room FROM member WHERE user = $auth)",
        "TABLE OVERWRITE note PERMISSIONS FOR select WHERE item.room.open = true OR item.room IN (SELECT VALUE room FROM member WHERE user = $auth)",
        "TABLE OVERWRITE note PERMISSIONS FOR select WHERE $auth IN item.room.members",
        "TABLE OVERWRITE note PERMISSIONS FOR select WHERE fn::may_enter(item.room) AND (stars > 1 OR author = $auth)",
        "TABLE OVERWRITE note PERMISSIONS FOR select WHERE item.author = $auth OR item.n > 2",
        "TABLE OVERWRITE note PERMISSIONS FOR select WHERE item IN (SELECT VALUE id FROM item WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth))",
        "TABLE OVERWRITE note PERMISSIONS FOR select WHERE count(SELECT id FROM member WHERE room = $parent.item.room AND user = $auth) > 0",
    ],
    &[
        "FIELD OVERWRITE item ON note TYPE record<item>",
        "FIELD OVERWRITE item ON note TYPE any",
        "FIELD OVERWRITE item ON note TYPE record<item> REFERENCE ON DELETE CASCADE",
        "FIELD OVERWRITE item ON note TYPE option<record<item>> REFERENCE ON DELETE UNSET",
        "FIELD OVERWRITE item ON note TYPE record<item> REFERENCE ON DELETE THEN (UPDATE $this SET stars = 0)",
    ],
    &[
        "FIELD OVERWRITE members ON room TYPE option<array<record<user>>> REFERENCE",
        "FIELD OVERWRITE members ON room TYPE option<array<record<user>>> REFERENCE ON DELETE UNSET",
    ],
    &[
        "TABLE OVERWRITE follows TYPE RELATION IN user OUT user PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE follows TYPE RELATION PERMISSIONS FOR select WHERE in = $auth OR out = $auth",
        "TABLE OVERWRITE follows TYPE RELATION PERMISSIONS FOR select WHERE in.team = $auth.team",
    ],
    // It also gets rows that only look like edges.
    &[
        "TABLE OVERWRITE likes PERMISSIONS FOR select FULL",
        "TABLE OVERWRITE likes PERMISSIONS FOR select WHERE in = $auth OR stars > 2",
        "TABLE OVERWRITE likes PERMISSIONS FOR select WHERE in IN $auth->follows->user",
        "TABLE OVERWRITE likes PERMISSIONS FOR select WHERE fn::may_enter(out.room)",
    ],
    &[
        "FIELD OVERWRITE in ON likes PERMISSIONS FULL",
        "FIELD OVERWRITE in ON likes PERMISSIONS FOR select WHERE in = $auth OR stars != 1",
    ],
    &[
        "FIELD OVERWRITE author ON item TYPE record<user>",
        "FIELD OVERWRITE author ON item TYPE any",
    ],
    &[
        "FIELD OVERWRITE room ON member TYPE record<room>",
        "FIELD OVERWRITE room ON member TYPE any",
    ],
    &[
        "FIELD OVERWRITE stars ON note PERMISSIONS FULL",
        "FIELD OVERWRITE stars ON note PERMISSIONS FOR select WHERE item.room.owner = $auth OR $auth.role = 'admin'",
        "FIELD OVERWRITE stars ON note PERMISSIONS FOR select WHERE fn::may_enter(item.room)",
    ],
    &[
        "FIELD OVERWRITE size ON room PERMISSIONS FULL",
        "FIELD OVERWRITE size ON room PERMISSIONS FOR select WHERE $auth IN members",
    ],
    // Queries pin this field, and rules read it.
    &[
        "FIELD OVERWRITE owner ON room PERMISSIONS FULL",
        "FIELD OVERWRITE owner ON room PERMISSIONS FOR select WHERE open = true OR $auth.team = 0",
    ],
    &[
        "FIELD OVERWRITE room ON item TYPE record<room>",
        "FIELD OVERWRITE room ON item TYPE any",
        "FIELD OVERWRITE room ON item TYPE record<room> PERMISSIONS FOR select WHERE n != 0 OR $auth.role = 'admin'",
    ],
    &[
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE author = $auth",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE $auth.role = 'admin'",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE room.open = true",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE ends < time::now()",
        "FIELD OVERWRITE secret ON item PERMISSIONS FULL",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE {access}",
        "FIELD OVERWRITE secret ON item PERMISSIONS FOR select WHERE {access} AND {condition}",
    ],
    &[
        "FIELD OVERWRITE name ON user PERMISSIONS FULL",
        "FIELD OVERWRITE name ON user PERMISSIONS FOR select WHERE role != 'admin'",
    ],
    &[
        "FIELD OVERWRITE rank ON room COMPUTED (size ?? 0) * 2",
        "FIELD OVERWRITE rank ON room COMPUTED owner.team ?? 0",
        "FIELD OVERWRITE rank ON room COMPUTED IF owner = $auth { 5 } ELSE { 1 }",
    ],
    &[
        "FUNCTION OVERWRITE fn::may_enter($room: any) { RETURN $room IN (SELECT VALUE room FROM member WHERE user = $auth) }",
        "FUNCTION OVERWRITE fn::may_enter($room: any) { RETURN $room.size > 1 }",
        "FUNCTION OVERWRITE fn::may_enter($room: any) { RETURN count(SELECT id FROM member WHERE room = $room AND user = $auth) > 0 }",
        "FUNCTION OVERWRITE fn::may_enter($room: any) { LET $listed = $auth IN $room.members; IF $auth.role = 'admin' { RETURN true }; RETURN $listed }",
    ],
    &["PARAM OVERWRITE $floor VALUE 1", "PARAM OVERWRITE $floor VALUE 3"],
    &[
        "ANALYZER OVERWRITE words TOKENIZERS blank",
        "ANALYZER OVERWRITE words TOKENIZERS blank FILTERS edgengram(1, 2)",
    ],
    &["INDEX OVERWRITE by_words ON item FIELDS text FULLTEXT ANALYZER words HIGHLIGHTS"],
    &[
        "FIELD OVERWRITE text ON item PERMISSIONS FULL",
        "FIELD OVERWRITE text ON item PERMISSIONS FOR select WHERE {access}",
    ],
    // Three views, each of the one before.
    &[
        "TABLE OVERWRITE listing AS SELECT room, author, n, score FROM item WHERE n != 0 PERMISSIONS FOR select WHERE {access}",
        "TABLE OVERWRITE listing AS SELECT room, author, n, score FROM item WHERE room.open = true OR n > $floor PERMISSIONS FULL",
        "TABLE OVERWRITE listing AS SELECT room, author, score, count(SELECT id FROM note WHERE item = $parent.id) AS n FROM item PERMISSIONS FOR select WHERE author = $auth",
    ],
    &[
        "TABLE OVERWRITE tally AS SELECT room, n, count() AS rows, math::max(score) AS most FROM listing GROUP BY room, n PERMISSIONS FOR select WHERE {access}",
        "TABLE OVERWRITE tally AS SELECT room, room.size AS n, count() AS rows, math::mean(score) AS most FROM listing GROUP BY room PERMISSIONS FULL",
    ],
    &[
        "TABLE OVERWRITE summary AS SELECT room, math::sum(rows) AS rows, math::min(most) AS least FROM tally GROUP BY room PERMISSIONS FOR select WHERE fn::may_enter(room)",
        "TABLE OVERWRITE summary AS SELECT room.owner AS owner, count() AS rows, array::len(array::distinct(n)) AS least FROM tally GROUP BY owner PERMISSIONS FOR select WHERE owner = $auth",
    ],
];

/// Rules under which users in the same rooms share a result, whatever the query.
pub const RULES_BY_ROOM: &[&str] = &[
    "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth)",
    "TABLE OVERWRITE item PERMISSIONS FOR select WHERE room.open = true OR room IN (SELECT VALUE room FROM member WHERE user = $auth)",
];

/// Parts of random rules for items: what a user may do in the item's room.
pub const ACCESS: &[&str] = &[
    "room IN (SELECT VALUE room FROM member WHERE user = $auth)",
    "room NOT IN (SELECT VALUE room FROM member WHERE user = $auth)",
    "room IN (SELECT VALUE room FROM member WHERE user = $auth AND last_read > 1)",
    "room IN (SELECT VALUE id FROM room WHERE owner.team = $auth.team)",
    "count(SELECT id FROM member WHERE room = $parent.room AND user = $auth) > 0",
    "count(SELECT id FROM member WHERE room = $parent.room AND user = $auth AND last_read <= $parent.n) > 0",
    "$auth IN room.members",
    "room.members CONTAINS $auth",
    "room.owner = $auth",
    "room.open = true",
    "fn::may_enter(room)",
    "room IN $auth<~(room FIELD members)",
];

/// The other parts: about the user, the item, or both.
pub const CONDITIONS: &[&str] = &[
    "$auth.role = 'admin'",
    "$auth.team = {team}",
    "$token.level = 1",
    "n > {n}",
    "n >= $token.level",
    "n != $auth.team",
    "author = $auth",
    "author != $auth",
    "author.team = $auth.team",
    "id IN $auth->likes->item",
];

/// Notes are indexed by single fields only. So those of one item come in the order of their ids, with or without.
pub const INDEXES: &[(&str, &str)] = &[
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
    ("room", "owner"),
    ("room", "open"),
    ("room", "members"),
    ("note", "item"),
    ("note", "author"),
    ("tally", "room"),
    ("likes", "out, stars"),
    ("follows", "in, out"),
];

pub const FILTERS: &[&str] = &[
    "n > {n}",
    "n <= {n}",
    "n = {n}",
    "n IN [{n}, {n}, {n}]",
    "score >= {score}",
    "room = {room}",
    "room != {room}",
    "author = $auth",
    "tags CONTAINS {tag}",
    "text @@ {tag}",
    "text @@ {words}",
    "text @OR@ {words}",
    "tags.any(|$tag| $tag = title)",
    "n IN {{n}, {n}}",
    "[author, room.owner].any(|$user| $user = session::rd())",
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
    "$auth IN room.members",
    "room IN [{room}, {room}]",
    "room.owner = {user}",
    "count(SELECT id FROM note WHERE item = $parent.id) > 0",
    "id IN (SELECT VALUE item FROM note WHERE stars > {n})",
    "<-likes<-user CONTAINS {user}",
    "id IN {user}->follows->user->likes->item",
    "count(<~note) > 0",
    "room IN (SELECT VALUE room FROM member WHERE user IN (SELECT VALUE id FROM user WHERE team = {team}))",
];

/// Each holds every field of `ORDERS`, since the SELECT that judges it orders only by what it selects.
pub const PROJECTIONS: &[&str] = &[
    "*",
    "DIFF",
    "id, n, score, title, secret, room",
    "*, ends > time::now() AS running",
    "*, session::rd() AS reader, <set> tags.map(|$tag| [$tag, room.size]) AS sizes",
    "*, author.name AS by, room.rank AS rank",
    "*, count(SELECT id FROM member WHERE room = $parent.room) AS readers",
    "*, (SELECT VALUE id FROM member WHERE room = $parent.room ORDER BY id LIMIT 2) AS first",
    "*, {of_item} AS notes",
    "*, {of_item} AS notes, room.owner.name AS host",
    "id, n, score, title, secret, room, {of_item} AS notes",
];

/// Subqueries for one item.
pub const OF_ITEM: &[&str] = &[
    "count(SELECT id FROM note WHERE item = $parent.id)",
    "count(SELECT id FROM note WHERE item = $parent.id AND stars >= $parent.n)",
    "count(SELECT author FROM note WHERE item = $parent.id GROUP BY author)",
    "(SELECT VALUE stars FROM note WHERE item = $parent.id)",
    "(SELECT id, author.name AS by FROM note WHERE item = $parent.id)",
    "(SELECT id, stars FROM note WHERE item = $parent.id ORDER BY stars DESC LIMIT 1)[0]",
    "(SELECT stars, count() AS notes FROM note WHERE item = $parent.id GROUP BY stars ORDER BY stars)",
    "(SELECT id, count(SELECT id FROM member WHERE user = $parent.author) AS rooms FROM note WHERE item = $parent.id)",
    "count(<-likes)",
    "<-(likes WHERE stars >= $parent.n)<-user.name",
    "<-(SELECT id, stars FROM likes ORDER BY stars DESC LIMIT 2)",
    "<~note.stars",
];

/// Subqueries for one room, which is `$parent.ROOM`.
pub const OF_ROOM: &[&str] = &[
    "count(SELECT id FROM item WHERE room = $parent.ROOM AND {test})",
    "count(SELECT author FROM item WHERE room = $parent.ROOM GROUP BY author)",
    "count(SELECT id FROM note WHERE item.room = $parent.ROOM)",
    "(SELECT title, score FROM item WHERE room = $parent.ROOM ORDER BY score DESC LIMIT 1)[0]",
    "(SELECT id, n, secret FROM item WHERE room = $parent.ROOM ORDER BY n LIMIT 1)",
    "(SELECT id, score, {of_item} AS notes FROM item WHERE room = $parent.ROOM ORDER BY score DESC {window})",
    "(SELECT count() AS rows, math::max(score) AS most FROM item WHERE room = $parent.ROOM GROUP ALL)",
];

/// Queries that fix the row's room or its parent, so that users with different rights can share them.
pub const PINNED_QUERIES: &[&str] = &[
    "{projection} FROM item {pinned} {fetch}",
    "{projection} FROM item {pinned} ORDER BY {order} {window} {fetch}",
    "{projection} FROM item {pinned} ORDER BY {order} {window}",
    "id, score, author.name AS by, {of_item} AS notes FROM item {pinned} ORDER BY score DESC LIMIT 4",
    "count(), math::max(score) AS most FROM item {pinned} GROUP ALL",
    "secret, array::len(array::distinct(author)) AS authors FROM item {pinned} GROUP BY secret",
    "*, {of_room} AS items FROM room WHERE id = {room}",
    "* FROM note WHERE item = {item} FETCH item",
    "id, stars, item.title AS title FROM note WHERE item.room = {room} ORDER BY stars {window}",
];

pub const ORDERS: &[&str] = &[
    "n",
    "n DESC",
    "score DESC, n",
    "score, n",
    "score DESC",
    "title, n DESC",
    "title COLLATE NUMERIC DESC",
    "secret DESC",
    "id DESC",
    "room, n",
];

/// Paths from a user.
pub const FROM_USER: &[&str] = &[
    "->follows->user",
    "<->follows<->user.name",
    "->follows->user->likes->item.title",
    "->follows->(user WHERE team = $parent.team)->(likes WHERE stars > {n})->item",
    "->likes[WHERE stars > {n}]->item<~note",
    "->follows->user->(SELECT stars, count() AS likes FROM likes GROUP BY stars)",
    "->likes->(item LIMIT 2)",
    "->follows->user[WHERE team = $parent.team]->(likes LIMIT 1)->item",
    "->?->?",
    "<~?",
    "@.{1..3}(->follows->user)",
    "@.{..+collect}(->follows->user).name",
    "@.{..4+shortest={user}}(->follows->user)",
    "@.{2}.{ name, follows: ->follows->user.@ }",
];

pub const GRAPH_QUERIES: &[&str] = &[
    "id, {from_user} AS reached FROM user",
    "id, {from_user} AS reached, {from_user} AS more FROM user WHERE id = {user}",
    "id, {from_user} AS reached FROM user WHERE id = $auth",
    "id, count(<-likes) AS liked FROM item ORDER BY liked DESC {window}",
    "id, stars, ->item.title AS title FROM likes WHERE in = {user}",
];

/// `{where}` and `{window}` may come to nothing.
pub const OTHER_QUERIES: &[&str] = &[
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
    "id, search::score(1) AS rank, search::highlight('<', '>', 1) AS text FROM item WHERE text @1,OR@ {words} ORDER BY rank DESC {window}",
    "id, search::score(1) AS rank FROM item {pinned} AND text @1@ {tag}",
    "id, vector::distance::knn() AS far FROM item WHERE point <|4, MANHATTAN|> [{n}, {n}] AND {test} ORDER BY far {window}",
    "id, n FROM item WHERE point <|5, EUCLIDEAN|> [{n}, {n}] ORDER BY n",
    "* FROM user",
    "room, array::len(array::distinct(n)) AS kinds FROM item {where} GROUP BY room",
    "id, {of_room} AS items FROM room",
    "id, size, {of_room} AS items FROM room ORDER BY size {window}",
    "room, room.size AS size, {of_membership} AS items FROM member WHERE user = $auth ORDER BY size",
    "id, {of_membership} AS items FROM member",
    "id, stars, item.room.size AS size FROM note",
    "item.room AS room, count() AS notes FROM note GROUP BY room",
    "id, score, author.name AS by FROM listing ORDER BY score DESC {window}",
    "* FROM tally WHERE room = {room}",
    "DIFF FROM tally ORDER BY most {window}",
    "* FROM summary",
];
