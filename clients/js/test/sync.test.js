// SYNC results: their rows, their listeners, and the text of their queries.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "@lqrouter/dev/wait";
import { RecordId } from "lqrouter";
import { openSubscriptions, ownDaemon, setUp, seeded, sharedDaemon, watch } from "./support.js";

const daemon = await sharedDaemon();

test("a window follows writes, and rows that did not change stay the same objects", async (t) => {
  const { admin, connect } = await setUp(t, daemon);
  await admin.query("INSERT INTO item [{ id: 1, n: 1 }, { id: 2, n: 2 }, { id: 3, n: 3 }]");
  const top = watch(connect(), "SELECT n FROM item WHERE n > $least ORDER BY n DESC LIMIT 2", { least: 0 });
  assert.deepEqual(top.now, { rows: [], keys: [], status: "loading" });
  await top.shows([{ n: 3 }, { n: 2 }]);
  const three = top.now.rows[0];
  await admin.query("UPDATE $id SET n = 9", { id: new RecordId("item", 1) });
  await top.shows([{ n: 9 }, { n: 3 }]);
  assert.deepEqual(top.now.keys, ["item:1", "item:3"]);
  assert.equal(top.now.rows[1], three);
  assert.equal(top.seen.length, 3);
});

test("equal queries share one subscription, which ends with its last listener", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  await eventually(async () => assert.equal(await openSubscriptions(daemon), 0));
  const query = "SELECT * FROM item WHERE n IN [$a, $b]";
  const first = watch(db, query, { a: 1, b: 2 });
  await first.reaches("live");
  const second = watch(db, query, { b: 2, a: 1 });
  assert.equal(second.now, first.now);
  const other = watch(db, query, { a: "1", b: 2 });
  await other.reaches("live");
  assert.equal(await openSubscriptions(daemon), 2);

  first.stop();
  await db.query("CREATE item:1 SET n = 1");
  await db.waitFor();
  assert.deepEqual(
    [first, second, other].map(({ now }) => now.rows.length),
    [0, 1, 0],
  );
  second.stop();
  other.stop();
  // One that is stopped before the server has answered must not be left behind either.
  watch(db, "SELECT id FROM item").stop();
  await db.query("RETURN 1");
  await eventually(async () => assert.equal(await openSubscriptions(daemon), 0));
});

test("LIVE and SYNC may each be left out, whatever comments, strings and names the text has", async (t) => {
  const db = (await setUp(t, daemon, "CREATE item SET n = 1, sync = true; CREATE sync SET n = 1")).connect();
  for (const query of [
    "SELECT n FROM item SYNC",
    "SELECT n FROM item; -- it's all",
    "LIVE SELECT n FROM item -- keep in sync",
    "LIVE SELECT n FROM item SYNC; /* all */ # of it",
    "LIVE SELECT n FROM item WHERE n != 'it\\'s; -- ' SYNC // all",
    "SELECT n FROM item WHERE n != '; -- '",
    "LIVE SELECT n FROM sync",
    "SELECT n FROM sync sync",
    "SELECT n FROM item WHERE sync",
  ]) {
    await watch(db, query).shows([{ n: 1 }]);
  }
});

test("a syntax error has its position in the text as it was written", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  for (const [query, line, column] of [
    ["SELECT * FORM item", 1, 10],
    ["-- all\nLIVE SELECT *\n  FORM item SYNC", 3, 3],
    ["SELECT * FROM item WHERE (n = 1", 1, 32],
  ]) {
    const { error } = await watch(db, query).reaches("error");
    assert.deepEqual([error.kind, error.position], ["syntax", { line, column }], query);
    assert.match(error.message, RegExp(`line ${line}, column ${column}:`));
  }
  await assert.rejects(db.query("RETURN 1;\nSELECT * FORM item"), {
    kind: "syntax",
    position: { line: 2, column: 10 },
  });
});

test("a subscription that the server ends has an error and no rows, and can be made again", async (t) => {
  const { admin, connect } = await setUp(t, daemon, "CREATE item:1");
  const db = connect();
  const first = watch(db, "SELECT 1 AS n FROM item");
  await first.shows([{ n: 1 }]);
  await admin.query("REMOVE TABLE item");
  const { rows, error } = await first.reaches("error");
  assert.deepEqual([rows, error.kind, error.reason], [[], "ended", "REMOVED"]);
  await admin.query("CREATE item:1");
  const second = watch(db, "SELECT 1 AS n FROM item");
  await second.shows([{ n: 1 }]);
  first.stop();
  await admin.query("CREATE item:2");
  await second.shows([{ n: 1 }, { n: 1 }]);
});

test("only one statement can be subscribed to, and query() subscribes to nothing", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  const { error } = await watch(db, "LIVE SELECT * FROM item; LIVE SELECT * FROM item").reaches("error");
  assert.match(error.message, /one/);
  await assert.rejects(db.query("LIVE SELECT * FROM item"), /use sync, live or changes/);
  await eventually(async () => assert.equal(await openSubscriptions(daemon), 0));
});

test("variables are kept as they were when it subscribed", async (t) => {
  const { connect, proxy } = await setUp(t, daemon, "CREATE item:1 SET n = 1; CREATE item:2 SET n = 2");
  const db = connect();
  const variables = { wanted: [1] };
  const list = watch(db, "SELECT n FROM item WHERE n IN $wanted", variables);
  variables.wanted.push(2);
  await list.shows([{ n: 1 }]);
  proxy.cut();
  await db.waitFor();
  assert.deepEqual(list.now.rows, [{ n: 1 }]);
});

test("a listener that throws keeps no other from being told, and its error is not swallowed", async (t) => {
  const db = (await setUp(t, daemon, "CREATE item:1")).connect();
  const uncaught = [];
  process.setUncaughtExceptionCaptureCallback((error) => uncaught.push(error.message));
  t.after(() => process.setUncaughtExceptionCaptureCallback(null));
  db.sync("SELECT 1 AS n FROM item", {}, ({ status }) => {
    if (status === "live") throw new Error("a bug in the application");
  });
  await watch(db, "SELECT 1 AS n FROM item").shows([{ n: 1 }]);
  await eventually(() => assert.deepEqual(uncaught, ["a bug in the application"]));
});

test("SELECT DIFF gives the same rows as SELECT *", async (t) => {
  const db = (await setUp(t, daemon)).connect();
  const random = seeded(7);
  const pick = (items) => items[random(items.length)];
  const words = ["a", "the quick brown fox ", "%41", "+", "-", "\n", "@@ -1,2 +3,4 @@", "é", "語", "\ufeff", " ", "\\"];
  const text = (length) => Array.from({ length }, () => pick(words)).join("");
  const edit = (old) => {
    const at = random(old.length + 1);
    return old.slice(0, at) + text(random(3)) + old.slice(at + random(9));
  };
  const value = (depth) =>
    pick([
      () => random(3),
      () => text(random(3)) + pick(["", "🙂"]),
      () => null,
      () => Array.from({ length: depth && random(4) }, () => value(depth - 1)),
      () =>
        Object.fromEntries(
          Array.from({ length: depth && random(4) }, () => [
            pick(["a", "a/b", "~1", "__proto__", "0"]),
            value(depth - 1),
          ]),
        ),
    ])();
  const patched = watch(db, "-- select patches\nselect diff from item");
  const whole = watch(db, "SELECT * FROM item");
  let body = text(80);
  for (let step = 0; step < 150; step++) {
    body = step % 50 === 48 ? "" : step % 50 === 49 ? text(80) : edit(edit(edit(body)));
    await db.query("UPSERT item:1 CONTENT $row", { row: { body, list: [value(2), value(2)], tree: value(3) } });
    await db.waitFor();
    assert.equal(whole.now.rows[0].body, body);
    assert.deepEqual(patched.now.rows, whole.now.rows, `step ${step}`);
  }
});

test("arrays from SELECT VALUE are rows, and not patches", async (t) => {
  const db = (await setUp(t, daemon, "CREATE item:1 SET n = 1")).connect();
  const list = watch(db, "/* SELECT DIFF FROM */ SELECT VALUE [n] FROM item");
  await list.shows([[1]]);
  await db.query("UPDATE item:1 SET n = 2");
  await list.shows([[2]]);
});

test("a result that was left stays open briefly, and only a few do", async (t) => {
  const { admin, connect } = await setUp(t, daemon, "CREATE item:1 SET n = 1");
  const db = connect({ linger: 60_000 });
  const query = "SELECT n FROM item WHERE n < $most";
  const visit = async (client, most) => {
    const list = watch(client, query, { most });
    await list.reaches("live");
    list.stop();
    return list.seen[0];
  };
  await visit(db, 100);
  await admin.query("UPDATE item:1 SET n = 2");
  await db.waitFor();
  assert.deepEqual(await visit(db, 100), { rows: [{ n: 2 }], keys: ["item:1"], status: "live" });
  for (let most = 10; most < 25; most++) await visit(db, most);
  await eventually(async () => assert.equal(await openSubscriptions(daemon), 10));
  // They are no reason to refuse a change of the session.
  await db.call("let", "a", 1);
  await visit(connect({ linger: 50 }), 100);
  await eventually(async () => assert.equal(await openSubscriptions(daemon), 0));
});

for (const [form, window] of [
  ["a variable", (limit) => ["SELECT * FROM item ORDER BY n LIMIT $limit", { limit }]],
  ["a number in the text", (limit) => [`SELECT * FROM item ORDER BY n LIMIT ${limit}`]],
]) {
  test(`a window that grows by ${form} is sent only the added rows`, async (t) => {
    const schema = "FOR $n IN 0..60 { CREATE type::record('item', $n) SET n = $n, text = string::repeat('x', 1000) }";
    const { admin, connect, proxy } = await setUp(t, daemon, schema);
    const db = connect();
    const small = watch(db, ...window(50));
    await small.reaches("live");
    proxy.received = 0;
    small.stop();
    const large = watch(db, ...window(55));
    await admin.query("DELETE item:7");
    await large.shows((await admin.query(...window(55)))[0]);
    assert.equal(large.now.rows[0], small.now.rows[0]);
    assert.ok(proxy.received < 15_000, `${proxy.received} bytes`);
    proxy.received = 0;
    proxy.cut();
    await db.waitFor();
    assert.ok(large.now.rows.length === 55 && proxy.received < 3000, `${proxy.received} bytes`);
  });
}

test("a result that other users' state leaves no room for loads once there is some", async (t) => {
  const cramped = await ownDaemon(t, "limits.state_total = '1MiB'");
  const { admin, connect, userToken } = await setUp(t, cramped, "DEFINE TABLE item PERMISSIONS FULL");
  await admin.query("CREATE item:1 SET a = string::repeat('a', 100000), b = string::repeat('b', 100000)");
  const grouped = (user, field) =>
    watch(connect({ token: userToken(user) }), `SELECT ${field}, count() FROM item GROUP BY ${field}`);
  const first = grouped("user:1", "a");
  await first.reaches("live");
  const second = grouped("user:2", "b");
  await eventually(() => assert.ok(second.seen.some(({ error }) => error?.reason === "BUSY")));
  first.stop();
  await second.reaches("live");
});
