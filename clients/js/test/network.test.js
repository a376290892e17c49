// The client behind a proxy that cuts and stalls its connection.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "@lqrouter/dev/wait";
import { ownDaemon, seeded, setUp, sharedDaemon, watch } from "./support.js";

const daemon = await sharedDaemon();
const fill = (count) =>
  `FOR $n IN 0..${count} { CREATE type::record('item', $n) SET n = $n, text = string::repeat('x', 1000) }`;

test("after a cut only the difference is sent, and the rows stay meanwhile", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon, fill(200));
  const list = watch(connect(), "SELECT * FROM item ORDER BY n");
  const { rows } = await list.reaches("live");
  proxy.refuses = true;
  proxy.cut();
  const waiting = await list.reaches("reconnecting");
  assert.equal(waiting.rows, rows);
  assert.equal(waiting.error.kind, "offline");
  await admin.query("DELETE item:0");
  proxy.received = 0;
  proxy.refuses = false;
  const resumed = await list.reaches("live");
  assert.equal(resumed.rows.length, 199);
  assert.ok(resumed.rows.every((row, at) => row === rows[at + 1]));
  assert.ok(proxy.received < 5000, `${proxy.received} bytes`);
});

test("a RESET replaces the rows in one step, with no empty list between", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon, fill(400));
  const list = watch(connect(), "SELECT * FROM item ORDER BY n");
  const { rows } = await list.reaches("live");
  proxy.refuses = true;
  proxy.cut();
  await admin.query("DEFINE FIELD n ON item TYPE int PERMISSIONS FOR select WHERE n >= 0; DELETE item:0");
  proxy.received = 0;
  proxy.refuses = false;
  await eventually(() => assert.equal(list.now.rows.length, 399));
  assert.ok(proxy.received > 399_000, "all rows were sent again");
  assert.deepEqual(new Set(list.seen.slice(1).map((result) => result.rows.length)), new Set([400, 399]));
  assert.ok(list.now.rows.every((row, at) => row === rows[at + 1]));
});

test("a handle from a repeated READY is the one that it resumes with", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon, fill(100));
  const db = connect();
  const list = watch(db, "SELECT * FROM item ORDER BY n");
  await list.reaches("live");
  await admin.query("DEFINE FIELD twice ON item COMPUTED n * 2");
  await db.waitFor();
  assert.equal(list.now.rows[3].twice, 6);
  proxy.received = 0;
  proxy.cut();
  await db.waitFor();
  assert.equal(list.now.rows.length, 100);
  assert.ok(proxy.received < 5000, `${proxy.received} bytes`);
});

test("Exact: results change together and equal their SELECTs, wherever the connection breaks", async (t) => {
  const schema = "FOR $n IN 0..12 { CREATE type::record('item', $n) SET n = 100, team = $n % 3 }";
  const { admin, connect, proxy } = await setUp(t, daemon, schema);
  const db = connect();
  const queries = [
    "SELECT id, n FROM item ORDER BY id",
    "SELECT id, n FROM item ORDER BY n DESC LIMIT 4 START 1",
    "SELECT team, math::sum(n) AS n FROM item GROUP BY team ORDER BY team",
    "SELECT id, n FROM item WHERE n > 100",
  ];
  const stores = queries.map((query) => db.store(query));
  const byId = (rows) => rows.toSorted((a, b) => a.id.key - b.id.key);
  const sum = (rows) => rows.reduce((total, { n }) => total + n, 0);
  const torn = [];
  let checks = 0;
  const check = () => {
    const [all, top, teams, rich] = stores.map((store) => store.get());
    if (![all, top, teams, rich].every(({ status }) => status === "live")) return;
    checks++;
    try {
      assert.deepEqual([sum(all.rows), sum(teams.rows)], [1200, 1200]);
      assert.deepEqual(top.rows, all.rows.toSorted((a, b) => b.n - a.n).slice(1, 5));
      assert.deepEqual(
        byId(rich.rows),
        all.rows.filter(({ n }) => n > 100),
      );
    } catch (error) {
      torn.push(error.message);
    }
  };
  stores.forEach((store) => store.subscribe(check));
  const random = seeded(1);
  for (let round = 0; round < 15; round++) {
    proxy.cutAfter(1 + random(2500));
    for (let step = 0; step < 8; step++) {
      const [from, to, n] = [random(12), random(12), random(60)];
      await admin.query(
        `BEGIN; UPDATE item:${from} SET n -= ${n}; UPDATE item:${to} SET n += ${n}, team = ${n % 4}; COMMIT`,
      );
    }
    await db.waitFor();
    const [all, top, teams, rich] = stores.map((store) => store.get().rows);
    const expected = await admin.query(queries.join(";"));
    assert.deepEqual([all, top, teams, byId(rich)], expected, `round ${round}`);
  }
  assert.deepEqual(torn, []);
  assert.ok(proxy.connections > 8 && checks > 15, `${proxy.connections} connections, ${checks} checks`);
});

test("a write whose reply is lost is reported as unknown, and is never sent again", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon, "CREATE item:1 SET n = 0");
  const db = connect();
  await db.connect();
  proxy.deafen();
  const write = db.query("UPDATE item:1 SET n += 1");
  await eventually(async () => assert.deepEqual(await admin.query("RETURN item:1.n"), [1]));
  proxy.cut();
  await assert.rejects(write, { kind: "outcome-unknown", retryable: false });
  assert.deepEqual(await db.query("RETURN item:1.n"), [1]);
});

test("a request waits for a connection, and past the timeout is never sent", async (t) => {
  const { connect, proxy } = await setUp(t, daemon);
  proxy.refuses = true;
  const [patient, hasty] = [connect(), connect({ timeout: 1000 })];
  const kept = patient.query("CREATE item:kept RETURN NONE");
  await assert.rejects(hasty.query("CREATE item:dropped"), { kind: "offline", retryable: true });
  proxy.refuses = false;
  await kept;
  assert.deepEqual(await eventually(() => hasty.query("SELECT VALUE record::id(id) FROM item")), [["kept"]]);
});

test("pauses between attempts are random, double, and stop at the longest", async (t) => {
  const { connect, proxy } = await setUp(t, daemon);
  const { setTimeout } = globalThis;
  const pauses = [];
  t.mock.method(globalThis, "setTimeout", (action, delay) => {
    // The pauses are the only delays that are not whole.
    if (delay % 1) pauses.push(delay);
    return setTimeout(action, delay % 1 ? 0 : delay);
  });
  proxy.refuses = true;
  watch(connect({ maxRetryDelay: 3000 }), "SELECT * FROM item");
  await eventually(() => assert.ok(pauses.length >= 7));
  [200, 400, 800, 1600, 3000, 3000, 3000].forEach((most, at) => {
    assert.ok(pauses[at] >= most / 2 && pauses[at] <= most, String(pauses));
  });
  assert.notEqual(pauses[5], pauses[6]);
});

test("a silent socket is noticed by its missing heartbeats", async (t) => {
  const { admin, connect, proxy } = await setUp(t, await ownDaemon(t, 'server.heartbeat = "400ms"'));
  const list = watch(connect(), "SELECT n FROM item");
  await list.shows([]);
  proxy.stall();
  await admin.query("CREATE item SET n = 1");
  await list.shows([{ n: 1 }]);
  assert.ok(list.seen.some(({ error }) => /gone silent/.test(error?.message)));
});

test("a handshake that never ends is given up", async (t) => {
  const { connect, proxy } = await setUp(t, daemon);
  proxy.stallsNew = true;
  const list = watch(connect({ timeout: 1000 }), "SELECT n FROM item");
  await eventually(() => assert.match(list.now.error.message, /timed out/));
  assert.equal(list.now.status, "loading");
  proxy.stallsNew = false;
  await list.shows([]);
});

test("results carry on after the daemon is killed or stopped, and started again", async (t) => {
  const own = await ownDaemon(t);
  const db = (await setUp(t, own)).connect();
  const total = watch(db, "SELECT count() FROM item GROUP ALL");
  await total.reaches("live");
  for (const [at, signal] of ["SIGKILL", "SIGTERM"].entries()) {
    await own.kill(signal);
    await total.reaches("reconnecting");
    await own.start();
    await db.query("CREATE item");
    await db.waitFor();
    assert.deepEqual(total.now.rows, [{ count: at + 1 }]);
  }
});

test("a plain live query says where it may have missed writes", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon);
  const heard = [];
  const hears = (action) => eventually(() => assert.equal(heard.at(-1), action));
  connect().live("SELECT n FROM item", {}, ({ action, result }) => heard.push(result?.n ?? action));
  await hears("READY");
  await admin.query("CREATE item SET n = 1");
  await hears(1);
  proxy.refuses = true;
  proxy.cut();
  await hears("INTERRUPTED");
  await admin.query("CREATE item SET n = 2");
  proxy.refuses = false;
  await hears("READY");
  await admin.query("CREATE item SET n = 3; REMOVE TABLE item");
  await hears("KILLED");
  assert.deepEqual(heard, ["READY", 1, "INTERRUPTED", "READY", 3, "KILLED"]);
});
