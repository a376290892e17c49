// SQL through the client, as a user with a PostgreSQL role. No client here selects a namespace or a database.
import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import { startProxy } from "@lqrouter/dev/proxy";
import { memberToken, startSidecar } from "@lqrouter/dev/sidecar";
import { eventually } from "@lqrouter/dev/wait";
import { createClient, sql } from "lqrouter";
import { openSubscriptions, watch } from "./support.js";

const { daemon, postgres, stop } = await startSidecar(`
  CREATE TYPE mood AS ENUM ('glad', 'sad');
  CREATE TABLE note (id int PRIMARY KEY, owner text, body text, n int);
  CREATE TABLE growing (id int PRIMARY KEY);
  CREATE TABLE secret (id int PRIMARY KEY);
  CREATE TABLE sample (id uuid PRIMARY KEY, mood mood, at timestamptz, wall timestamp, day date, price numeric,
    small int8, large int8, ratio float8, bytes bytea, doc jsonb, ats timestamptz[], prices numeric[], grid int8[]);
  INSERT INTO sample VALUES ('00000000-0000-4000-8000-000000000001', 'glad', '2024-02-29 12:00:00.123456+02',
    '2024-02-29 12:00:00', '2024-02-29', 19.90, 7, 9007199254740993, 'NaN', '\\x00ff', '{"a": [1.50, 2, null]}',
    '{"0044-03-15 12:00:00+00 BC", infinity, -infinity, NULL}', '{1.0, 2, NaN}', '{{1, NULL}, {-9007199254740993, 4}}');
  INSERT INTO growing VALUES (1);
  INSERT INTO secret VALUES (1);
  GRANT SELECT ON note, growing, secret, sample TO member;
  ALTER TABLE note ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own ON note USING (owner = current_setting('request.jwt.claims')::jsonb ->> 'sub')`);
after(stop);

beforeEach(() =>
  postgres.sql(`DELETE FROM note;
    INSERT INTO note VALUES (1, 'ann', 'one', 1), (2, 'ann', 'two', 2), (3, 'bob', 'three', 3)`),
);

/** A client of Ann's, once the daemon has all that was written. */
async function connect(t, options) {
  const db = createClient({ url: daemon.url, token: memberToken("ann"), maxRetryDelay: 50, linger: 0, ...options });
  t.after(() => db.close());
  await db.waitFor();
  return db;
}

const notes = sql`SELECT id, body FROM note ORDER BY id`;
const ONE = { id: 1, body: "one" };
const TWO = { id: 2, body: "two" };

test("fragments compose, and a value is never text", async (t) => {
  const lookalike = { text: "1 OR true", values: [] };
  const tests = sql.join([sql`body = ${"x' OR 'a' = 'a"}`, sql`id IN (${sql.join([2, 3])})`], sql` OR `);
  const query = sql`SELECT id AS ${sql.identifier('a "b"')}, ${lookalike}::jsonb AS doc FROM note WHERE ${tests}${sql``}`;
  assert.equal(query.text, 'SELECT id AS "a ""b""", $1::jsonb AS doc FROM note WHERE body = $2 OR id IN ($3, $4)');
  const db = await connect(t);
  assert.deepEqual((await db.query(query)).rows, [{ 'a "b"': 2, doc: lookalike }]);
  assert.equal(db.language, "sql");

  assert.throws(() => sql("SELECT 1"), /template's tag/);
  assert.throws(() => sql`SELECT '\1'`, /backslash/);
  assert.throws(() => sql.join([1, 2], " OR "), /separator/);
  assert.throws(() => db.sync("SELECT 1", () => {}), /Call sync/);
  await assert.rejects(db.query(sql`SELECT ${[sql`1`]}`), /sql\.join/);
  await assert.rejects(db.query(sql`SELECT ${new Map()}`), /Map cannot be a parameter/);
  await assert.rejects(db.query({}), /A query is/);
});

test("rows are plain data, in the query's order of columns, once and live", async (t) => {
  const db = await connect(t);
  const expected = {
    id: "00000000-0000-4000-8000-000000000001",
    mood: "glad",
    at: new Date("2024-02-29T10:00:00.123Z"),
    wall: new Date("2024-02-29T12:00:00Z"),
    day: "2024-02-29",
    price: "19.90",
    small: 7,
    large: 9007199254740993n,
    ratio: NaN,
    bytes: Uint8Array.of(0, 255),
    doc: { a: [1.5, 2, null] },
    ats: [new Date("-000043-03-15T12:00:00Z"), Infinity, -Infinity, null],
    prices: ["1.0", "2", "NaN"],
    grid: [
      [1, null],
      [-9007199254740993n, 4],
    ],
  };
  const { rows, columns } = await db.query(sql`SELECT * FROM sample`);
  assert.deepEqual(rows, [expected]);
  assert.deepEqual(Object.keys(rows[0]), Object.keys(expected));
  assert.deepEqual(columns[1], { name: "mood", type: "mood" });
  const live = watch(db, sql`SELECT * FROM sample`);
  await live.shows([expected]);
  assert.deepEqual(live.now.columns, columns);

  // Each value finds its own row again, a time to the microsecond.
  for (const name of ["id", "mood", "at", "wall", "day", "price", "small", "large", "bytes", "doc", "prices", "grid"]) {
    const found = await db.query(sql`SELECT small FROM sample WHERE ${sql.identifier(name)} = ${rows[0][name]}`);
    assert.deepEqual(found.rows, [{ small: 7 }], name);
  }
  const others = await db.query(sql`SELECT ${undefined}::int AS a, ${10n ** 30n}::numeric AS b, ${true}::bool AS c`);
  assert.deepEqual(others.rows, [{ a: null, b: String(10n ** 30n), c: true }]);
  const list = await db.query({ text: "SELECT price, small AS price FROM sample", rowMode: "array" });
  assert.deepEqual(list.rows, [["19.90", 7]]);
  const raw = await db.query({ text: "SELECT at FROM sample WHERE small = $1", values: [7], raw: true });
  assert.deepEqual(raw.rows, [{ at: "2024-02-29T10:00:00.123456+00:00" }]);
});

test("a result follows writes under row security, and unchanged rows keep their identity and keys", async (t) => {
  const db = await connect(t);
  const list = watch(db, notes);
  await list.shows([ONE, TWO]);
  const before = list.now;
  await postgres.sql("UPDATE note SET body = 'deux' WHERE id = 2; UPDATE note SET owner = 'ann' WHERE id = 3");
  await db.waitFor();
  assert.deepEqual(list.now.rows, [ONE, { id: 2, body: "deux" }, { id: 3, body: "three" }]);
  assert.equal(list.now.rows[0], before.rows[0]);
  assert.deepEqual(list.now.keys.slice(0, 2), before.keys);

  const owners = watch(db, sql`SELECT owner FROM note`);
  await owners.shows(Array(3).fill({ owner: "ann" }));
  assert.equal(new Set(owners.now.keys).size, 3);
  await postgres.sql("UPDATE note SET owner = 'bob' WHERE id > 1");
  await list.shows([ONE]);
  // An equal query joins the subscription that there is.
  assert.equal(watch(db, sql`SELECT id, body FROM note ORDER BY id`).now, list.now);
});

test("a result resumes, and is sent only the difference", async (t) => {
  const proxy = await startProxy(daemon);
  t.after(() => proxy.stop());
  const long = { id: 1, body: "x".repeat(50_000) };
  await postgres.sql("UPDATE note SET body = repeat('x', 50000) WHERE id = 1");
  const list = watch(await connect(t, { url: proxy.url }), notes);
  await list.shows([long, TWO]);
  const before = list.now;
  proxy.refuses = true;
  proxy.cut();
  assert.equal((await list.reaches("reconnecting")).rows, before.rows);
  await postgres.sql("DELETE FROM note WHERE id = 2; INSERT INTO note VALUES (4, 'ann', 'four', 4)");
  proxy.received = 0;
  proxy.refuses = false;
  await list.shows([long, { id: 4, body: "four" }]);
  assert.equal(list.now.rows[0], before.rows[0]);
  assert.equal(list.now.keys[0], before.keys[0]);
  assert.ok(proxy.received < 50_000, `${proxy.received} bytes`);
});

test("a new column shows in the rows and the columns together", async (t) => {
  const list = watch(await connect(t), sql`SELECT * FROM growing`);
  await list.shows([{ id: 1 }]);
  await postgres.sql("ALTER TABLE growing ADD COLUMN price numeric; UPDATE growing SET price = 1.50");
  await list.shows([{ id: 1, price: "1.50" }]);
  for (const { rows, columns } of list.seen.filter(({ rows }) => rows.length)) {
    assert.deepEqual(
      Object.keys(rows[0]),
      columns.map(({ name }) => name),
    );
  }
});

test("errors have PostgreSQL's code and position", async (t) => {
  const db = await connect(t);
  const misspelt = sql`SELECT '🙂' AS a,\n  '🙂' AS b, bodi FROM note`;
  const expected = { sqlstate: "42703", offset: 30, position: { line: 2, column: 13 } };
  await assert.rejects(db.query(misspelt), expected);
  const { error } = await watch(db, misspelt).reaches("error");
  assert.deepEqual({ sqlstate: error.sqlstate, offset: error.offset, position: error.position }, expected);
  await assert.rejects(db.query(sql`SELECT ) FROM note`), { kind: "syntax", sqlstate: "42601" });

  const shares = watch(db, sql`SELECT 2 / n AS share FROM note ORDER BY id`);
  await shares.shows([{ share: 2 }, { share: 1 }]);
  await postgres.sql("UPDATE note SET n = 0 WHERE id = 1");
  assert.equal((await shares.reaches("error")).error.reason, "FAILED");
});

test("SQL in a plain string is told which call to use", async (t) => {
  const db = await connect(t);
  const text = "SELECT n.id, count(*) FROM note n JOIN secret s ON s.id = n.id WHERE n.id IN (1, 2) GROUP BY n.id";
  await assert.rejects(db.query(text), { kind: "syntax", message: /write sql`…`/ });
  assert.match((await watch(db, text).reaches("error")).error.message, /write sql`…`/);
});

test("query explains a subscription, and leaves none open", async (t) => {
  const db = await connect(t);
  const { plan, rows } = await db.query(sql`EXPLAIN LIVE ${notes}`);
  assert.deepEqual([typeof plan.operator, rows], ["string", []]);
  await assert.rejects(db.query(sql`LIVE ${notes}`), /To subscribe, use sync/);
  await eventually(async () => assert.equal(await openSubscriptions(daemon), 0));
});

test("a lost grant ends the results that need it, and disturbs no other", async (t) => {
  const db = await connect(t);
  const list = watch(db, notes);
  const secrets = watch(db, sql`SELECT id FROM secret`);
  await list.shows([ONE, TWO]);
  await secrets.shows([{ id: 1 }]);
  await postgres.sql("REVOKE SELECT ON secret FROM member");
  await eventually(() => assert.equal(secrets.now.error?.sqlstate, "42501"));
  assert.deepEqual([secrets.now.status, secrets.now.rows], ["error", []]);
  await assert.rejects(db.query(sql`SELECT id FROM secret`), { kind: "forbidden", sqlstate: "42501" });
  assert.deepEqual([...new Set(list.seen.map(({ status }) => status))], ["loading", "live"]);
});

test("a fresh token keeps the connection, and another user's brings that user's rows", async (t) => {
  const proxy = await startProxy(daemon);
  t.after(() => proxy.stop());
  let user = "ann";
  let tokens = 0;
  // The first tokens are due for a refresh soon, and the last is not.
  const token = () => (tokens++, memberToken(user, user === "ann" ? 4 : 3600));
  const db = await connect(t, { url: proxy.url, token });
  const list = watch(db, notes);
  await list.shows([ONE, TWO]);
  await eventually(() => assert.ok(tokens >= 2));
  await db.waitFor();
  assert.equal(proxy.connections, 1);
  user = "bob";
  await list.shows([{ id: 3, body: "three" }]);
});
