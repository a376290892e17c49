// Snapshots, as a server takes them and a browser's client starts from them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ROOT } from "@lqrouter/dev/daemon";
import { distinct, setUp, sharedDaemon, watch } from "./support.js";

const daemon = await sharedDaemon();
const SCHEMA = `
  DEFINE TABLE item PERMISSIONS FOR select WHERE owner = $auth;
  FOR $n IN 0..50 { CREATE type::record('item', $n) SET n = $n, owner = user:a, text = string::repeat('x', 1000) };
  CREATE item:b SET n = 99, owner = user:b`;
const QUERY = "SELECT * FROM item WHERE n >= $least ORDER BY n";
const statuses = (list) => distinct(list.seen.map(({ status }) => status));

test("a result starts from a snapshot, and is sent only what has changed", async (t) => {
  const { admin, connect, proxy, userToken } = await setUp(t, daemon, SCHEMA);
  const server = connect({ token: userToken("user:a") });
  const snapshot = [await server.snapshot(QUERY, { least: 40 }), await server.snapshot(QUERY, { least: 0 })];
  assert.equal(server.state.status, "idle");
  await admin.query("UPDATE item:0 SET n = 60");
  proxy.received = 0;
  const db = connect({ token: userToken("user:a", 7200) });
  const store = db.store(QUERY, { least: 0 }, { snapshot });
  const first = store.get();
  assert.deepEqual([first.status, first.rows.length, store.getRendered()], ["cached", 50, first]);
  const list = watch(store);
  const { rows, keys } = await list.reaches("live");
  assert.deepEqual([statuses(list), keys.at(-1), rows.length], [["cached", "live"], "item:0", 50]);
  assert.equal(rows[0], first.rows[1]);
  assert.ok(proxy.received < 5000, `${proxy.received} bytes`);
  assert.equal(server.store(QUERY, { least: 1 }, { snapshot }).get().status, "loading");

  // Coming back to the query must not bring back the rows of the page's first load.
  list.stop();
  await db.waitFor();
  const again = watch(db.store(QUERY, { least: 0 }, { snapshot }));
  await again.reaches("live");
  assert.deepEqual(statuses(again), ["loading", "live"]);
});

test("every value survives, in text that means nothing to JSON, HTML or a script", async (t) => {
  const { admin, connect, place } = await setUp(t, daemon);
  await admin.query(
    `CREATE item:['a', 1] SET text = $text, list = [NONE, NULL, 9007199254740993, 1.5, math::inf, 1.10dec, 1h1ns, 1..3,
       d'2024-02-29T12:00:00.123456789Z', rand::uuid(), b"00ff", <set> [1], user:a, 'user:a'], object = $object`,
    { text: "\ufeff</script><!--\u2028\u2029\"'&🙂", object: JSON.parse('{ "__proto__": 1 }') },
  );
  const db = connect({ token: undefined, signin: ROOT, ...place });
  const snapshot = await db.snapshot("SELECT * FROM item");
  assert.match(snapshot, /^[\w.-]+$/);
  const [rows] = await admin.query("SELECT * FROM item");
  assert.deepEqual(db.store("SELECT * FROM item", {}, { snapshot }).get(), {
    rows,
    keys: ["item:['a', 1]"],
    status: "cached",
  });
  assert.throws(() => db.store("SELECT * FROM item", {}, { snapshot: snapshot.slice(0, -9) }).get(), /damaged/);
});

test("a snapshot is shown to its own user, and to no other", async (t) => {
  const { connect, userToken } = await setUp(t, daemon, SCHEMA);
  const snapshot = await connect({ token: userToken("user:a") }).snapshot(QUERY, { least: 0 });
  const seenBy = async (token) => {
    const store = connect({ token }).store(QUERY, { least: 0 }, { snapshot });
    const before = store.get();
    const list = watch(store);
    await list.reaches("live");
    return distinct([before, ...list.seen].map(({ status, rows }) => `${status} ${rows.length}`));
  };
  assert.deepEqual(await seenBy(userToken("user:b")), ["loading 0", "live 1"]);
  assert.deepEqual(await seenBy(async () => userToken("user:b")), ["loading 0", "live 1"]);
  assert.deepEqual(await seenBy(userToken("user:a", 60, { tenant: 2 })), ["loading 0", "live 50"]);
  assert.deepEqual(await seenBy(async () => userToken("user:a")), ["loading 0", "cached 50", "live 50"]);
});

test("a snapshot that cannot be taken says why", async (t) => {
  const { connect, proxy } = await setUp(t, daemon);
  await assert.rejects(connect().snapshot("SELECT * FORM item"), { kind: "syntax", position: { line: 1, column: 10 } });
  await assert.rejects(connect({ token: "nonsense" }).snapshot("SELECT * FROM item"), { kind: "auth" });
  proxy.refuses = true;
  proxy.cut();
  await assert.rejects(connect().snapshot("SELECT * FROM item"), { kind: "offline" });
});
