//! What SQL costs under policies. Work is counted, never timed.

use super::app::App;
use super::viewer::Viewer;
use crate::support::until_metric;

/// The users 1 to 8 are in the rooms 1 and 2, and the user 9 in room 3. Each room has 300 messages.
const CHAT: &str = "CREATE TABLE people (id uuid PRIMARY KEY, name text UNIQUE);
    CREATE TABLE rooms (id int PRIMARY KEY, title text);
    CREATE TABLE members (who uuid REFERENCES people, room int REFERENCES rooms, PRIMARY KEY (who, room));
    CREATE TABLE messages (id int PRIMARY KEY, room int NOT NULL REFERENCES rooms, author uuid REFERENCES people,
        sent int NOT NULL, body text);
    CREATE TABLE likes (id int PRIMARY KEY, message int REFERENCES messages ON DELETE CASCADE);
    CREATE INDEX ON messages (room, sent);
    CREATE INDEX ON messages (body);
    INSERT INTO people SELECT person(n), 'name ' || n FROM generate_series(1, 200) n;
    INSERT INTO rooms SELECT n, 'room ' || n FROM generate_series(1, 3) n;
    INSERT INTO members SELECT person(n), room FROM generate_series(1, 8) n, generate_series(1, 2) room;
    INSERT INTO members VALUES (person(9), 3);
    INSERT INTO messages SELECT n, n % 3 + 1, person(n % 200 + 1), n, 'body ' || n FROM generate_series(1, 900) n;
    INSERT INTO likes SELECT n, n FROM generate_series(1, 900) n;

    CREATE FUNCTION is_member(wanted int) RETURNS bool LANGUAGE sql SECURITY DEFINER
        AS 'SELECT EXISTS (SELECT FROM members WHERE who = auth.uid() AND room = wanted)';
    ALTER TABLE rooms ENABLE ROW LEVEL SECURITY;
    ALTER TABLE members ENABLE ROW LEVEL SECURITY;
    ALTER TABLE messages ENABLE ROW LEVEL SECURITY;
    ALTER TABLE likes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON rooms USING (is_member(id));
    CREATE POLICY own ON members USING (who = auth.uid());
    CREATE POLICY own ON messages USING (true);
    CREATE POLICY own ON likes USING (EXISTS (SELECT FROM messages WHERE id = message));
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO member";

/// The ways in which apps write the one policy for `messages`.
const POLICIES: [&str; 4] = [
    "room IN (SELECT room FROM members WHERE who = auth.uid())",
    "EXISTS (SELECT FROM members WHERE who = (SELECT auth.uid()) AND members.room = messages.room)",
    "is_member(room)",
    "EXISTS (SELECT FROM rooms WHERE rooms.id = messages.room)",
];

const PAGE: &str = "SELECT m.id, m.body, p.name FROM messages m JOIN people p ON p.id = m.author
    WHERE m.room = 1 ORDER BY m.sent DESC LIMIT 10";

/// They leave the rows as they were. The last two take a message out of the first page, and put it back.
const WRITES: [&str; 5] = [
    "INSERT INTO messages VALUES (9000, 1, person(1), 9000, 'new')",
    "UPDATE messages SET body = 'edited' WHERE id = 9000",
    "DELETE FROM messages WHERE id = 9000",
    "UPDATE messages SET room = 3 WHERE id = 900",
    "UPDATE messages SET room = 1 WHERE id = 900",
];

async fn count(app: &App, name: &str) -> usize {
    app.daemon.metric(name).await as usize
}

async fn use_policy(app: &App, policy: &str) {
    app.database
        .run(&format!("ALTER POLICY own ON messages USING ({policy})"));
    app.member(1).await.catch_up().await;
}

/// The first viewer of a daemon that keeps nothing else.
async fn only_viewer(app: &App, query: &str) -> Viewer {
    until_metric(&app.daemon, "flows", 0.0).await;
    let mut viewer = app.member(1).await;
    viewer.hold(query).await;
    assert!(!viewer.results[0].answer().expect(query).is_empty(), "{query}");
    viewer
}

/// How much a counter rises for all of [`WRITES`]. Each viewer must be sent something.
async fn cost_of_writes(app: &App, viewers: &mut [Viewer], counter: &str) -> usize {
    loop {
        let parkings = count(app, "parkings_total").await;
        let before = count(app, counter).await;
        for viewer in &mut *viewers {
            viewer.results[0].changes.clear();
        }
        for write in WRITES {
            app.database.run(write);
            for viewer in &mut *viewers {
                viewer.catch_up().await;
            }
        }
        assert!(viewers.iter().all(|viewer| !viewer.results[0].changes.is_empty()));
        // On a busy machine a connection can be parked for time that was not its own, and then reads afresh.
        if count(app, "parkings_total").await == parkings {
            return count(app, counter).await - before;
        }
    }
}

#[tokio::test]
async fn users_with_the_same_answers_share_one_result() {
    let app = App::start(CHAT).await;
    for policy in POLICIES {
        use_policy(&app, policy).await;
        for query in [PAGE, "SELECT count(*) FROM messages WHERE room = 1"] {
            let mut viewers = vec![only_viewer(&app, query).await];
            let for_one = cost_of_writes(&app, &mut viewers, "node_evaluations_total").await;
            for number in 2..=8 {
                let mut viewer = app.member(number).await;
                viewer.hold(query).await;
                viewers.push(viewer);
            }
            let for_eight = cost_of_writes(&app, &mut viewers, "node_evaluations_total").await;
            assert_eq!(for_eight, for_one, "{query} under {policy}");

            let mut outsider = app.member(9).await;
            outsider.hold(query).await;
            assert_ne!(outsider.results[0].answer(), viewers[0].results[0].answer());
        }
    }
}

#[tokio::test]
async fn a_write_reads_few_rows_however_many_the_result_rests_on() {
    let queries = [
        PAGE,
        "SELECT m.id, p.name FROM messages m LEFT JOIN people p ON p.id = m.author WHERE m.room = 1",
        "SELECT r.title, count(*), max(m.sent) FROM rooms r JOIN messages m ON m.room = r.id GROUP BY r.id",
        "SELECT author, sum(sent) FROM messages GROUP BY author ORDER BY 2 DESC, 1 LIMIT 5",
        "SELECT id, (SELECT count(*) FROM messages WHERE room = rooms.id) FROM rooms",
        "SELECT r.id, m.body FROM rooms r, LATERAL (SELECT body FROM messages WHERE room = r.id ORDER BY sent DESC LIMIT 3) m",
        "SELECT id, rank() OVER (PARTITION BY room ORDER BY sent DESC) FROM messages ORDER BY 2, 1 LIMIT 5",
        "SELECT DISTINCT ON (room) room, body FROM messages ORDER BY room, sent DESC",
        "SELECT count(*) FROM likes",
    ];
    let app = App::start(CHAT).await;
    let mut costly = Vec::new();
    for policy in POLICIES {
        use_policy(&app, policy).await;
        for query in queries {
            let viewer = only_viewer(&app, query).await;
            let rows = cost_of_writes(&app, &mut [viewer], "rows_read_total").await;
            if rows > 10 * WRITES.len() {
                costly.push(format!("{rows} rows for {query} under {policy}"));
            }
        }
    }
    assert!(costly.is_empty(), "{costly:#?}");
}

#[tokio::test]
async fn a_query_that_postgresql_serves_by_an_index_reads_few_rows() {
    let queries = [
        PAGE,
        "SELECT * FROM messages WHERE id = 300",
        "SELECT * FROM messages WHERE id IN (3, 4, 5) OR id = ANY ('{6, 7}')",
        "SELECT * FROM messages WHERE body = 'body 300'",
        "SELECT * FROM messages WHERE room = 1 AND sent BETWEEN 100 AND 130",
        "SELECT * FROM messages WHERE room = 1 AND (sent, id) < (600, 600) ORDER BY sent DESC, id DESC LIMIT 10",
        "SELECT * FROM messages ORDER BY id DESC LIMIT 10",
        "SELECT max(sent) FROM messages WHERE room = 1",
        "SELECT * FROM people WHERE name = 'name 7'",
        "SELECT m.id FROM people p JOIN messages m ON m.author = p.id WHERE p.name = 'name 7'",
        "SELECT m.id, (SELECT count(*) FROM likes WHERE message = m.id) FROM messages m WHERE room = 1 ORDER BY sent LIMIT 5",
        "SELECT r.id, m.body FROM rooms r, LATERAL (SELECT body FROM messages WHERE room = r.id ORDER BY sent DESC LIMIT 3) m",
        "SELECT * FROM messages WHERE id IN (SELECT message FROM likes WHERE id < 5)",
    ];
    let app = App::start(CHAT).await;
    let mut costly = Vec::new();
    for policy in POLICIES {
        use_policy(&app, policy).await;
        for query in queries {
            let at_first = count(&app, "rows_read_total").await;
            let mut viewer = only_viewer(&app, query).await;
            let when_live = count(&app, "rows_read_total").await;
            assert!(!viewer.once(query, &[]).await.expect(query).is_empty());
            let rows = [when_live - at_first, count(&app, "rows_read_total").await - when_live];
            if rows.iter().any(|rows| *rows > 100) {
                costly.push(format!("{rows:?} rows, live and once, for {query} under {policy}"));
            }
        }
    }
    assert!(costly.is_empty(), "{costly:#?}");
}

#[tokio::test]
async fn a_join_with_a_view_on_a_computed_key_looks_its_rows_up() {
    let views = "CREATE VIEW sent AS SELECT * FROM messages WHERE body <> 'draft';
        CREATE VIEW named AS SELECT * FROM rooms WHERE id > 0;
        GRANT SELECT ON sent, named TO member";
    let app = App::start(&format!("{CHAT}; {views}")).await;
    let mut member = app.member(1).await;
    for outer in ["rooms", "named"] {
        let query = format!("SELECT sent.id FROM {outer} r JOIN sent ON sent.id = r.id + 2 WHERE r.id = 1");
        let before = count(&app, "rows_read_total").await;
        assert_eq!(member.once(&query, &[]).await.expect(&query).len(), 1);
        let read = count(&app, "rows_read_total").await - before;
        assert!(read < 10, "{query} read {read} rows");
    }
}

#[tokio::test]
async fn of_two_indexes_the_one_with_fewer_entries_is_read() {
    // Tenant 0 has 600 issues, and so has the assignee 0. Every other tenant and assignee has five.
    let schema = "CREATE TABLE issues (id int PRIMARY KEY, tenant int, assignee int, state text);
        CREATE INDEX ON issues (tenant, state);
        CREATE INDEX ON issues (assignee);
        INSERT INTO issues SELECT n, 0, n / 5 + 1, 'open' FROM generate_series(0, 599) n;
        INSERT INTO issues SELECT 1000 + n, n / 5 + 1, 0, 'open' FROM generate_series(0, 599) n;
        GRANT SELECT ON issues TO member";
    let app = App::start(schema).await;
    let mut member = app.member(1).await;
    for condition in ["tenant = 0 AND assignee = 7", "tenant = 7 AND assignee = 0"] {
        for order in ["", "ORDER BY id DESC LIMIT 50"] {
            let query = format!("SELECT id FROM issues WHERE {condition} AND state = 'open' {order}");
            let before = count(&app, "rows_read_total").await;
            assert_eq!(member.once(&query, &[]).await.expect(&query).len(), 5);
            let read = count(&app, "rows_read_total").await - before;
            assert!(read <= 10, "{query} read {read} rows");
        }
    }
}
