// Requests: the values that they carry, the errors that they throw, and what is refused unsent.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ROOT } from "@lqrouter/dev/daemon";
import { eventually } from "@lqrouter/dev/wait";
import {
  createClient,
  Datetime,
  Decimal,
  Duration,
  format,
  LqrouterError,
  Range,
  RecordId,
  Table,
  Uuid,
} from "lqrouter";
import { setUp, sharedDaemon, watch } from "./support.js";

const daemon = await sharedDaemon('limits.message_size = "256KiB"');
const uuid = "0190d7a8-7c3e-7b1a-9f00-0123456789ab";

// Each value, and its text in a query.
const VALUES = [
  [undefined, "NONE"],
  [null, "NULL"],
  [-1.5, "-1.5"],
  [1e300, "1e+300"],
  [Number.MAX_SAFE_INTEGER, "9007199254740991"],
  [2n ** 53n + 1n, "9007199254740993"],
  [2n ** 63n - 1n, "9223372036854775807"],
  [1n - 2n ** 63n, "-9223372036854775807"],
  ["item:1", "'item:1'"],
  ['\ufeffit\'s "🙂"\\\n', '"\ufeffit\'s \\"🙂\\"\\\\\\n"'],
  [new Decimal("12345678901234567890.12345678"), "12345678901234567890.12345678dec"],
  [new Uuid(uuid), `u'${uuid}'`],
  [new Datetime("2024-02-29T12:00:00.123Z", 456789), "d'2024-02-29T12:00:00.123456789Z'"],
  [new Datetime("1969-12-31T23:59:59.250Z", 1), "d'1969-12-31T23:59:59.250000001Z'"],
  [new Datetime("2024-01-01T00:00:10Z"), "d'2024-01-01T00:00:10Z'"],
  [new Duration(90061, 5), "1d1h1m1s5ns"],
  [new Duration(0), "0ns"],
  [new Table("item"), "(<table> 'item')"],
  [new Uint8Array([0, 171]), 'b"00AB"'],
  [new Range({ value: 1, inclusive: false }, { value: 3, inclusive: true }), "1>..=3"],
  [new Range(undefined, { value: 3, inclusive: false }), "..3"],
  [new RecordId("item", 1), "item:1"],
  [new RecordId("item", "1"), "item:`1`"],
  [new RecordId("item", 2n ** 60n), "item:1152921504606846976"],
  [new RecordId("my table", "a`b"), "`my table`:`a\\`b`"],
  [new RecordId("item", new Uuid(uuid)), `item:u'${uuid}'`],
  [new RecordId("item", ["a", new RecordId("user", "b")]), "item:['a', user:b]"],
  [JSON.parse('{ "__proto__": { "a b": [1] } }'), '{ __proto__: { "a b": [1] } }'],
];

test("every kind of value survives being stored, and means what its text means", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  for (const [value, text] of VALUES) {
    const [[row], literal] = await db.query(`UPSERT item:1 SET values = [$value]; RETURN ${text}`, { value });
    for (const back of [row.values[0], literal]) {
      assert.deepEqual(back, value, text);
      assert.equal(format(back), text);
    }
  }
  const [date] = await db.query("RETURN $date", { date: new Date(-1) });
  assert.equal(
    JSON.stringify([date, new RecordId("a", 1), new Decimal("1.50")]),
    '["1969-12-31T23:59:59.999Z","a:1","1.50"]',
  );
  assert.ok(new RecordId("a", [1]).equals(new RecordId("a", [1])) && !new RecordId("a", 1).equals("a:1"));
});

test("a set stays a set", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  const value = new Set([1, 2]);
  assert.deepEqual(await db.query("RETURN $value", { value }), [value]);
});

test("a value that would not survive is refused before anything is sent", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  for (const value of [new Map([[1, 2]]), new Date("never"), 2n ** 63n, () => 1, Symbol("a")]) {
    await assert.rejects(db.query("CREATE item SET value = $value", { value }), TypeError);
  }
  assert.throws(() => new Uuid("nearly"), TypeError);
  assert.throws(() => createClient({ url: "localhost:8000" }), /must start with ws:/);
  assert.deepEqual(await db.query("SELECT * FROM item"), [[]]);
});

test("errors say their kind", async (t) => {
  const { connect, userToken } = await setUp(t, daemon, "CREATE item:1");
  const db = connect();
  for (const [text, kind] of [
    ["THROW 'Parse error: line 1, column 1'", "thrown"],
    ["CREATE item:1", "already-exists"],
    ["SELECT * FROM missing", "not-found"],
    ["RETURN <int> 'a'", "invalid"],
    ["BEGIN; CREATE item:2; THROW 'no'; COMMIT", "thrown"],
  ]) {
    const error = await db.query(text).catch((error) => error);
    assert.ok(error instanceof LqrouterError, text);
    assert.deepEqual([error.kind, error.retryable], [kind, false], text);
  }
  await assert.rejects(connect({ token: userToken("user:a") }).query("REMOVE TABLE item"), { kind: "forbidden" });
  const [wrote, failed] = await db.queryRaw("CREATE item:3 RETURN NONE; THROW 'no'");
  assert.deepEqual([wrote.result, typeof wrote.versionstamp, failed.error.kind], [[], "number", "thrown"]);
  await db.waitFor(wrote.versionstamp);
});

test("a request is sent with its variables as they were at the call", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  const row = {};
  const writes = [1, 2, 3].map((n) => ((row.n = n), db.query("CREATE item CONTENT $row", { row })));
  await Promise.all(writes);
  assert.deepEqual(await db.query("SELECT VALUE n FROM item ORDER BY n"), [[1, 2, 3]]);
});

test("a query is not retryable once a statement of it has written, or may have", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  // One node cannot be made to fail like this between two statements, so the failures are added to its reply.
  const failing = (text, ...kinds) => {
    const failures = kinds.map((kind) => ({ status: "ERR", kind: "Internal", details: { kind }, result: kind }));
    const call = db.call.bind(db);
    t.mock.method(db, "call", async (...request) => [...(await call(...request)), ...failures], { times: 1 });
    return db.query(text);
  };
  await assert.rejects(failing("SELECT * FROM item", "Unavailable"), { kind: "unavailable", retryable: true });
  await assert.rejects(failing("CREATE item", "Unavailable"), { kind: "unavailable", retryable: false });
  await assert.rejects(failing("RETURN 1", "Unavailable", "OutcomeUnknown"), { kind: "outcome-unknown" });
});

test("a call that would end subscriptions silently is refused", async (t) => {
  const { admin, connect, userToken } = await setUp(t, daemon, "DEFINE TABLE item PERMISSIONS FULL");
  const db = connect({ token: userToken("user:a") });
  await db.call("authenticate", userToken("user:b"));
  const list = watch(db, "SELECT n FROM item");
  await list.shows([]);
  for (const client of [db, connect({ token: () => userToken("user:a") })]) {
    await assert.rejects(client.call("authenticate", userToken("user:c")), /one user's/);
    await assert.rejects(client.call("invalidate"), /one user's/);
  }
  await admin.query("CREATE item SET n = 1");
  await list.shows([{ n: 1 }]);
});

/** Breaks the connection, and gives what a query finds on the next one. */
async function afterReconnecting(db, proxy, query) {
  const connections = proxy.connections;
  proxy.cut();
  await eventually(() => assert.ok(proxy.connections > connections && db.state.status === "connected"));
  return (await db.query(`RETURN ${query}`))[0];
}

test("the database and the variables that calls have set outlast a reconnection", async (t) => {
  const { connect, proxy, place } = await setUp(t, daemon);
  const db = connect({ token: undefined, signin: ROOT, ...place });
  await db.call("use", undefined, "other");
  await Promise.all([db.call("let", "a", 1), db.call("set", "a", 2), db.call("let", "b", 3), db.call("unset", "b")]);
  await assert.rejects(db.call("let", "auth", 4));
  await assert.rejects(db.call("use", 5));
  const session = "[$session.ns, $session.db, $a, $b]";
  assert.deepEqual(await afterReconnecting(db, proxy, session), ["test", "other", 2, undefined]);

  await db.call("reset");
  await assert.rejects(afterReconnecting(db, proxy, session), { kind: "forbidden" });
  await db.call("signin", ROOT);
  assert.deepEqual(await afterReconnecting(db, proxy, "[$session.db, $a]"), [undefined, undefined]);
});

test("the user that a call has signed in outlasts a reconnection", async (t) => {
  const { admin, connect, proxy, place, userToken } = await setUp(
    t,
    daemon,
    `DEFINE TABLE user; DEFINE ACCESS named ON DATABASE TYPE RECORD
       SIGNUP (CREATE type::record('user', $name)) SIGNIN (SELECT * FROM type::record('user', $name))`,
  );
  await admin.query("CREATE user:b");
  const named = (name) => ({ ns: place.namespace, db: place.database, ac: "named", name });
  const db = connect({ token: undefined, signin: ROOT, namespace: "test", database: "elsewhere" });
  for (const [method, credentials, user] of [
    ["authenticate", userToken("user:a"), "user:a"],
    ["signin", named("b"), "user:b"],
    ["signup", named("c"), "user:c"],
  ]) {
    const token = (await db.call(method, credentials)) ?? credentials;
    assert.equal(db.token, token);
    await assert.rejects(db.call("signin", named("nobody")));
    assert.deepEqual(await afterReconnecting(db, proxy, "[<string> $auth, $session.db]"), [user, place.database]);
  }
  await db.call("invalidate");
  await assert.rejects(afterReconnecting(db, proxy, "1"), { kind: "forbidden" });
});

test("a session that a call has signed in does not give way to the first one when it expires", async (t) => {
  const { connect, place, userToken } = await setUp(t, daemon);
  const db = connect({ token: undefined, signin: ROOT, ...place });
  await db.call("authenticate", userToken("user:a", 1));
  await eventually(() => assert.rejects(db.query("RETURN 1")));
  assert.equal(db.state.status, "refused");
});

test("a call is refused if a subscription or a fresh token would not agree with it", async (t) => {
  const { connect, proxy, userToken } = await setUp(t, daemon, "DEFINE TABLE item PERMISSIONS FULL");
  const db = connect({ token: () => userToken("user:a") });
  await assert.rejects(db.call("use", "test", "other"), { kind: "invalid" });
  await db.call("let", "a", 1);
  assert.equal(await afterReconnecting(db, proxy, "$a"), 1);
  await watch(db, "SELECT * FROM item WHERE n = $a").shows([]);
  await assert.rejects(db.call("let", "a", 2), { kind: "invalid" });
});

test("a request that is too large is refused, and the client carries on", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  const large = { text: "x".repeat(300_000) };
  await assert.rejects(db.query("RETURN $text", large), { kind: "limit", message: /limits.message_size/ });
  assert.deepEqual(await db.query("RETURN 1"), [1]);
});

test("nothing connects until it is used, and nothing after close", async (t) => {
  const { connect, proxy } = await setUp(t, daemon);
  const db = connect({ url: proxy.url.replace("ws:", "http:").replace("/rpc", "") });
  const states = [];
  db.onState(({ status }) => states.push(status));
  const store = db.store("SELECT * FROM item");
  await db.connect();
  db.close();
  await assert.rejects(db.query("RETURN 1"), { kind: "closed" });
  store.subscribe(() => {});
  assert.equal(store.get().error.kind, "closed");
  assert.deepEqual([states, proxy.connections], [["idle", "connecting", "connected", "closed"], 1]);
});
