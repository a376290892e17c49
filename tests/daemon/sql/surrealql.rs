//! SurrealQL under PostgreSQL's grants and policies.

use serde_json::{Value, json};

use crate::roles::{provider, signed};
use crate::support::postgres::{Cluster, Database};
use crate::support::replica::{Held, Replica};
use crate::support::{Client, Daemon, summary};

const SCHEMA: &str = "
    CREATE ROLE member; CREATE ROLE visitor;
    CREATE FUNCTION me() RETURNS int LANGUAGE sql
        AS $$ SELECT (current_setting('request.jwt.claims')::jsonb ->> 'sub')::int $$;
    CREATE TABLE people (id int PRIMARY KEY, name text, secret text, is_listed bool);
    CREATE TABLE members (person int, room int, PRIMARY KEY (person, room));
    CREATE TABLE posts (id int PRIMARY KEY, room int, author int REFERENCES people, body text, until timestamptz);
    CREATE TABLE likes (id int PRIMARY KEY, post int REFERENCES posts);
    CREATE INDEX ON people (secret);
    GRANT SELECT ON members, posts, likes TO member; GRANT SELECT (id, name) ON people TO member;
    GRANT SELECT (name) ON people TO visitor;
    ALTER TABLE people ENABLE ROW LEVEL SECURITY; ALTER TABLE members ENABLE ROW LEVEL SECURITY;
    ALTER TABLE posts ENABLE ROW LEVEL SECURITY; ALTER TABLE likes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY listed ON people USING (is_listed OR id = me());
    CREATE POLICY own ON members USING (person = me());
    CREATE POLICY joined ON posts USING (room IN (SELECT room FROM members));
    CREATE POLICY of_post ON likes USING (EXISTS (SELECT FROM posts WHERE posts.id = post AND body <> 'hush'));
    INSERT INTO people VALUES (1, 'Ann', 'a', true), (2, 'Bob', 'b', false), (3, 'Cy', 'c', true);
    INSERT INTO members VALUES (1, 1), (2, 1), (2, 2), (3, 1);
    INSERT INTO posts VALUES (1, 1, 1, 'one'), (2, 1, 2, 'two'), (3, 2, 2, 'three'), (4, 3, 3, 'four');
    INSERT INTO likes VALUES (1, 1), (2, 3), (3, 4)";

/// Each query, with one in SQL that must give the same.
const QUERIES: [(&str, &str); 5] = [
    ("body FROM posts ORDER BY body", "body FROM posts ORDER BY body"),
    (
        "name FROM people ORDER BY name LIMIT 2",
        "name FROM people ORDER BY name LIMIT 2",
    ),
    ("count() AS n FROM likes GROUP ALL", "count(*) AS n FROM likes"),
    (
        "body, author.name ?? '' AS name FROM posts WHERE room = 1 ORDER BY body",
        "body, coalesce(name, '') AS name FROM posts LEFT JOIN people ON people.id = author WHERE room = 1 ORDER BY body",
    ),
    (
        "body, count(SELECT id FROM likes WHERE post = $parent.id) AS n FROM posts ORDER BY body",
        "body, (SELECT count(*) FROM likes WHERE post = posts.id) AS n FROM posts ORDER BY body",
    ),
];

struct World {
    database: Database,
    daemon: Daemon,
    root: Client,
}

impl World {
    /// It has a cluster of its own, since roles belong to one.
    async fn start() -> Self {
        let database = Cluster::start().database(SCHEMA);
        let tables = ["people", "members", "posts", "likes"];
        database.publish(&tables);
        database.run(&format!("ALTER ROLE {} BYPASSRLS", database.name));
        let config = [
            "auth.guests = true\n".into(),
            provider("app", "roles = ['member', 'visitor', 'absent']"),
            database.section(&tables) + "permissions = 'postgres'",
        ];
        let daemon = Daemon::with_config(&config.concat()).await;
        let mut root = daemon.root().await;
        root.settle().await;
        Self { database, daemon, root }
    }

    async fn user(&self, role: &str, id: u32) -> Client {
        let mut client = self.daemon.connect().await;
        let token = signed(json!({ "role": role, "sub": id.to_string() }));
        client.must("authenticate", json!([token])).await;
        client.hello().await;
        client
    }

    async fn change(&mut self, sql: &str) {
        self.database.run(sql);
        self.root.settle().await;
    }

    /// What PostgreSQL gives this member for the SQL of each of the `QUERIES`.
    fn expected(&self, id: u32) -> Vec<Value> {
        let lists =
            QUERIES.map(|(_, sql)| format!("(SELECT coalesce(json_agg(found), '[]') FROM (SELECT {sql}) found)"));
        let printed = self.database.run(&format!(
            "SET jit = off; SET ROLE member; SET request.jwt.claims = '{{\"sub\": {id}}}'; SELECT json_build_array({})",
            lists.join(", ")
        ));
        serde_json::from_str(&printed).unwrap()
    }
}

#[tokio::test]
async fn each_user_holds_what_postgresql_shows_them() {
    let mut world = World::start().await;
    let mut users = Vec::new();
    for id in 1..=3 {
        let mut client = world.user("member", id).await;
        let mut replica = Replica::default();
        for (query, _) in QUERIES {
            replica.subscribe(&mut client, Held::new(query)).await;
        }
        users.push((id, client, replica));
    }
    for sql in [
        "",
        "INSERT INTO posts VALUES (5, 1, 3, 'five'), (6, 3, 1, 'six'); INSERT INTO likes VALUES (4, 5)",
        "INSERT INTO members VALUES (1, 3)",
        "DELETE FROM members WHERE person = 3",
        "UPDATE people SET is_listed = NOT is_listed",
        "UPDATE posts SET body = 'hush' WHERE id = 1",
        "UPDATE posts SET room = 2 WHERE id = 5",
        "CREATE POLICY written ON posts USING (author = me())",
        "CREATE POLICY fresh ON posts AS RESTRICTIVE USING (until IS NULL OR until > now())",
        "UPDATE posts SET until = '2001-01-01' WHERE id = 2",
        "CREATE OR REPLACE FUNCTION me() RETURNS int LANGUAGE sql AS 'SELECT 2'",
        "DROP POLICY listed ON people; ALTER TABLE likes DISABLE ROW LEVEL SECURITY",
    ] {
        world.change(sql).await;
        for (id, client, replica) in &mut users {
            // This compares each live result with the SELECT.
            replica.verify(client).await;
            for ((query, _), expected) in QUERIES.iter().zip(world.expected(*id)) {
                let found = client.run(&format!("SELECT {query}")).await;
                assert_eq!(found, expected, "{query} for {id} after {sql}");
            }
        }
    }
}

#[tokio::test]
async fn a_plain_query_is_told_only_of_permitted_rows() {
    let mut world = World::start().await;
    let mut ann = world.user("member", 1).await;
    let mut bob = world.user("member", 2).await;
    for client in [&mut ann, &mut bob] {
        client.run("LIVE SELECT VALUE body FROM posts").await;
    }
    for sql in [
        "INSERT INTO posts VALUES (5, 1, 1, 'both'), (6, 2, 1, 'bob'), (7, 3, 1, 'nobody')",
        "INSERT INTO members VALUES (1, 3)",
        "UPDATE posts SET body = 'ann' WHERE id = 7",
        // The row is deleted under the narrow policy.
        "DELETE FROM posts WHERE id = 6; ALTER POLICY joined ON posts USING (until IS NULL OR until > now())",
        "INSERT INTO posts VALUES (8, 9, 1, 'past', '2001-01-01'), (9, 9, 1, 'future', '2999-01-01')",
    ] {
        world.change(sql).await;
    }
    assert_eq!(
        summary(&ann.settle().await),
        json!([["CREATE", "both"], ["UPDATE", "ann"], ["CREATE", "future"]])
    );
    assert_eq!(
        summary(&bob.settle().await),
        json!([
            ["CREATE", "both"],
            ["CREATE", "bob"],
            ["DELETE", "bob"],
            ["CREATE", "future"]
        ])
    );
}

#[tokio::test]
async fn a_missing_grant_is_an_error() {
    let mut world = World::start().await;
    world
        .root
        .run(
            "DEFINE FIELD copy ON people COMPUTED secret ?? 'hidden';
            DEFINE TABLE notes PERMISSIONS FOR select WHERE people.secret = 'b';
            DEFINE INDEX by_people ON notes FIELDS people;
            CREATE notes:1 SET people = people:1; CREATE notes:2 SET people = people:2",
        )
        .await;
    let mut ann = world.user("member", 1).await;
    for query in [
        "SELECT * FROM people",
        "SELECT secret FROM people:1",
        "SELECT name FROM people WHERE secret = 'none'",
        "SELECT name, secret FROM people ORDER BY secret",
        "SELECT type::field('secret') FROM people",
        "SELECT author.secret FROM posts",
        "SELECT author.* FROM posts",
        "SELECT body FROM posts WHERE author.secret = 'none'",
        "SELECT author FROM posts FETCH author",
        "SELECT id FROM notes WHERE people.secret = 'none'",
        "RETURN people:1.secret",
        "LIVE SELECT * FROM people",
        "LIVE SELECT $after.secret FROM people",
        "LIVE SELECT author.secret FROM posts",
        "LIVE SELECT secret FROM people SYNC",
    ] {
        let error = ann.error(query).await;
        assert!(error.contains("permission denied"), "{query}: {error}");
    }
    assert_eq!(
        ann.run("SELECT name, copy FROM people:1, people:2").await,
        json!([{ "name": "Ann", "copy": "hidden" }])
    );
    // A rule reads the row and the column that Ann cannot.
    assert_eq!(ann.run("SELECT VALUE id FROM notes").await, json!(["notes:2"]));
    assert_eq!(world.root.run("people:2.secret").await, "b");

    let mut visitor = world.user("visitor", 1).await;
    assert!(
        visitor
            .error("SELECT id FROM posts")
            .await
            .contains("permission denied")
    );
    assert!(visitor.error("SELECT name FROM people").await.contains("record ids"));
    let mut guest = world.daemon.connect().await;
    guest.must("use", json!(["app", "app"])).await;
    for mut client in [guest, world.user("absent", 1).await] {
        assert!(client.error("SELECT id FROM posts").await.contains("permission denied"));
    }
}

#[tokio::test]
async fn a_revoked_grant_or_a_policy_that_does_not_compile_ends_subscriptions() {
    let mut world = World::start().await;
    for (sql, query, reason) in [
        (
            "REVOKE SELECT (name) ON people FROM member",
            "name FROM people",
            "REVOKED",
        ),
        (
            "ALTER POLICY of_post ON likes USING (random() < 2)",
            "id FROM likes",
            "FAILED",
        ),
        ("REVOKE SELECT ON posts FROM member", "body FROM posts", "REVOKED"),
        (
            "REVOKE USAGE ON SCHEMA public FROM PUBLIC",
            "room FROM members",
            "REVOKED",
        ),
    ] {
        let mut ann = world.user("member", 1).await;
        ann.run(&format!("LIVE SELECT {query}")).await;
        let mut replica = Replica::default();
        replica.subscribe(&mut ann, Held::new(query)).await;
        replica.verify(&mut ann).await;
        let keep_following = format!("GRANT USAGE ON SCHEMA public TO {}", world.database.name);
        world.change(&format!("{keep_following}; {sql}")).await;
        let frames = ann.settle().await;
        let ends: Vec<Value> = frames
            .iter()
            .map(|frame| json!([frame["action"], frame["reason"]]))
            .collect();
        assert_eq!(ends, [json!(["KILLED", reason]), json!(["KILLED", reason])], "{sql}");
        ann.error(&format!("SELECT {query}")).await;
    }
}
