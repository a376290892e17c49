// Writes: every state that a result is given while they are pending, and what a lost connection does to them.
// The application's API is a function that writes as the administrator, and replies when the test lets it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "@lqrouter/dev/wait";
import WebSocket from "ws";
import { change, RecordId } from "lqrouter";
import { gate, ownDaemon, seeded, setUp, sharedDaemon, skipAhead, watch } from "./support.js";

const daemon = await sharedDaemon();
const SCHEMA = `
  DEFINE TABLE item PERMISSIONS FOR select WHERE owner IN [$auth, 'all'] FOR create, update WHERE n < 100;
  DEFINE FIELD owner ON item DEFAULT $auth ?? 'all';
  CREATE item:1 SET n = 1`;
const LIST = "SELECT id, n FROM item ORDER BY n DESC LIMIT $limit";
const COUNT = "SELECT count() FROM item GROUP ALL";
const CREATE = "CREATE type::record('item', $n) SET n = $n";
const idOf = (n) => new RecordId("item", n);

const adding = (n) => [
  change(LIST, (rows, { limit }) => [{ id: idOf(n), n }, ...rows].sort((a, b) => b.n - a.n).slice(0, limit)),
  change(COUNT, ([{ count }]) => [{ count: count + 1 }]),
];

/** A user who has a window of three and a count open. */
async function open(t, server = daemon, options = {}) {
  const setup = await setUp(t, server, SCHEMA);
  const db = setup.connect({ token: setup.userToken("user:a"), ...options });
  const list = watch(db, LIST, { limit: 3 });
  const total = watch(db, COUNT);
  await db.waitFor();
  const drawn = () => [list.drawn(({ n }) => n), total.drawn(({ count }) => count)];
  const settled = () =>
    eventually(() => assert.deepEqual([list.now.pending, total.now.pending], [undefined, undefined]));
  /** Starts a write that commits at once, and replies at `reply.open()`. It resolves when the client has the commit. */
  const commit = async (n, options) => {
    const [committed, reply] = [gate(), gate()];
    const send = () =>
      setup.admin
        .query(CREATE, { n })
        .then(committed.open)
        .then(() => reply);
    const done = db.write(send, { optimistic: adding(n), ...options });
    await committed;
    await db.waitFor();
    return { reply, done };
  };
  return { ...setup, db, list, total, drawn, settled, commit };
}

test("a write shows at once, and gives way to the real rows in one step", async (t) => {
  const { db, list, drawn } = await open(t);
  const [one] = list.now.rows;
  const done = db.write(CREATE, { n: 2 }, { optimistic: adding(2) });
  assert.deepEqual([list.now.keys, list.now.pending], [["item:2", "item:1"], new Set(["item:2"])]);
  const { rows, written } = await done;
  assert.deepEqual([rows[0].n, written], [2, 1]);
  assert.deepEqual([list.now.keys, list.now.pending], [["item:2", "item:1"], undefined]);
  assert.equal(list.now.rows[1], one);
  assert.deepEqual(drawn(), [
    ["1", "2,1"],
    ["1", "2"],
  ]);
});

test("a row that arrives before the API's reply is not shown or counted twice", async (t) => {
  const { admin, db, drawn, commit } = await open(t);
  const other = watch(db, "SELECT n FROM item WHERE n = 3");
  const { reply, done } = await commit(2);
  await admin.query(CREATE, { n: 3 });
  await other.shows([{ n: 3 }]);
  reply.open("the reply");
  assert.equal(await done, "the reply");
  assert.deepEqual(drawn(), [
    ["1", "2,1", "3,2,1"],
    ["1", "2", "3"],
  ]);
});

test("with `creates`, every result gives way as the row arrives, and others' rows never wait", async (t) => {
  const { admin, db, list, total, drawn, settled } = await open(t);
  const reply = gate();
  const done = db.write(() => reply, { optimistic: adding(2), creates: idOf(2) });
  await admin.query(CREATE, { n: 3 });
  await eventually(() => assert.equal(list.now.rows.length, 3));
  await admin.query(CREATE, { n: 2 });
  await settled();
  assert.deepEqual(total.now.rows, [{ count: 3 }]);
  reply.open();
  await done;
  // A repeat of a write that was saved.
  await db.write(() => {}, { optimistic: adding(2), creates: idOf(2) });
  assert.deepEqual(drawn(), [
    ["1", "2,1", "3,2,1"],
    ["1", "2", "3"],
  ]);
});

test("a write that fails is taken back, and those after it stay", async (t) => {
  const { db, drawn } = await open(t);
  const refused = db.write(CREATE, { n: 100 }, { optimistic: adding(100) });
  const saved = db.write(CREATE, { n: 2 }, { optimistic: adding(2) });
  await assert.rejects(refused, { kind: "refused", retryable: false });
  await saved;
  assert.deepEqual(drawn(), [
    ["1", "100,1", "100,2,1", "2,1"],
    ["1", "2", "3", "2"],
  ]);

  for (const [send, error] of [
    [() => new Response("Not your channel", { status: 403 }), { kind: "refused", message: "Not your channel" }],
    [() => new Response("", { status: 502 }), { kind: "outcome-unknown" }],
    [() => Promise.reject(new RangeError("mine")), RangeError],
    [() => new Promise(() => {}), { kind: "outcome-unknown" }],
  ]) {
    await assert.rejects(db.write(send, { optimistic: adding(3), timeout: 100 }), error);
    assert.deepEqual(drawn()[0].slice(-2), ["3,2,1", "2,1"]);
  }
  await assert.rejects(db.write(`${CREATE}; THROW 'no'`, { n: 4 }), { kind: "thrown" });
  assert.deepEqual(await db.query(COUNT), [[{ count: 2 }]]);
});

test("a write whose reply was lost after it was saved does not blink", async (t) => {
  const { admin, db, drawn } = await open(t);
  const send = () => admin.query(CREATE, { n: 2 }).then(() => Promise.reject(new TypeError("fetch failed")));
  await assert.rejects(db.write(send, { optimistic: adding(2) }), TypeError);
  await db.waitFor();
  assert.deepEqual(drawn(), [
    ["1", "2,1"],
    ["1", "2"],
  ]);
});

test("a result that is opened while a write is pending shows it once", async (t) => {
  const { db, commit } = await open(t);
  const first = await commit(2);
  const second = db.write(CREATE, { n: 3 }, { optimistic: adding(3) });
  const late = watch(db, LIST, { limit: 9 });
  await db.waitFor();
  assert.equal(late.now.status, "loading");
  first.reply.open();
  await second;
  assert.deepEqual(
    late.drawn(({ n }) => n),
    ["3,2,1"],
  );

  const third = await commit(4, { creates: idOf(4) });
  const later = watch(db, LIST, { limit: 8 });
  await later.reaches("live");
  third.reply.open();
  await third.done;
  assert.deepEqual(
    later.drawn(({ n }) => n),
    ["4,3,2,1"],
  );
});

test("writes to the API go on with no connection, and stay through a RESET", async (t) => {
  const { admin, db, proxy, list, drawn, settled } = await open(t);
  proxy.refuses = true;
  proxy.cut();
  await list.reaches("reconnecting");
  for (const n of [2, 3, 4]) await db.write(() => admin.query(CREATE, { n }), { optimistic: adding(n) });
  await admin.query("DEFINE FIELD n ON item TYPE int PERMISSIONS FOR select WHERE n >= 0");
  proxy.refuses = false;
  await settled();
  assert.deepEqual(drawn(), [
    ["1", "2,1", "3,2,1", "4,3,2"],
    ["1", "2", "3", "4"],
  ]);
});

test("a write whose reply is lost to a killed daemon is sent again, and runs once", async (t) => {
  const own = await ownDaemon(t);
  const { admin, db, proxy, list, drawn, settled } = await open(t, own);
  const raise = change(LIST, (rows) => rows.map((row) => ({ ...row, n: row.n + 1 })));
  proxy.deafen();
  const done = db.write("UPDATE item:1 SET n += 1", {}, { optimistic: [raise] });
  await eventually(async () => assert.deepEqual(await admin.query("RETURN item:1.n"), [2]));
  await own.kill();
  proxy.cut();
  await own.start();
  assert.equal((await done).rows[0].n, 2);
  await settled();
  assert.deepEqual([await db.query("RETURN item:1.n"), drawn()[0]], [[2], ["1", "2"]]);

  for (let round = 0; round < 2; round++) await db.write("UPDATE item:1 SET n += 1", {}, { key: "mine" });
  assert.equal(list.now.rows[0].n, 3);
});

test("a write that gets no answer says whether it was sent", async (t) => {
  const { db, proxy, list } = await open(t);
  proxy.deafen();
  await assert.rejects(db.write(CREATE, { n: 2 }, { timeout: 100 }), { kind: "outcome-unknown" });
  proxy.refuses = true;
  proxy.cut();
  await list.reaches("reconnecting");
  await assert.rejects(db.write(CREATE, { n: 3 }, { timeout: 100 }), { kind: "offline", retryable: true });
  proxy.refuses = false;
  assert.deepEqual(await db.query("SELECT * FROM item:3"), [[]]);
});

test("one user's pending writes are neither shown to the next nor sent as them", async (t) => {
  const { admin, connect, userToken } = await setUp(t, daemon, SCHEMA);
  let user = "user:a";
  const db = connect({ token: () => userToken(user) });
  const list = watch(db, LIST, { limit: 3 });
  await list.reaches("live");
  const sent = assert.rejects(
    db.write(() => gate(), { optimistic: adding(2) }),
    { kind: "outcome-unknown" },
  );
  const waiting = assert.rejects(db.write(CREATE, { n: 3 }, { optimistic: adding(3) }), { kind: "auth" });
  user = "user:b";
  skipAhead(t, 3590);
  await Promise.all([db.waitFor(), sent, waiting]);
  await list.shows([{ id: idOf(1), n: 1 }]);
  assert.deepEqual(
    list.drawn(({ n }) => n),
    ["1", "2,1", "3,2,1", "1"],
  );
  assert.deepEqual(await admin.query(COUNT), [[{ count: 1 }]]);
});

for (const next of ["user:a", "user:b"]) {
  test(`requests made during a refresh run as their own user or not at all, if the token is of ${next}`, async (t) => {
    const { admin, connect, userToken } = await setUp(t, daemon, SCHEMA);
    let user = "user:a";
    const db = connect({ token: () => userToken(user) });
    await watch(db, COUNT).reaches("live");
    const { send } = WebSocket.prototype;
    const made = gate();
    // By the time the client asks who it is, the server has taken the fresh token.
    const mock = t.mock.method(WebSocket.prototype, "send", function (bytes) {
      send.call(this, bytes);
      if (!Buffer.from(bytes).includes("whoami")) return;
      mock.mock.restore();
      made.open(Promise.allSettled([db.write(CREATE, { n: 2 }), db.query(CREATE, { n: 3 })]));
    });
    user = next;
    skipAhead(t, 3590);
    await db.waitFor();
    const kinds = (await made).map(({ reason }) => reason?.kind);
    const [owners] = await admin.query("SELECT VALUE <string> owner FROM item WHERE n > 1");
    if (next === "user:a") assert.deepEqual([kinds, owners], [Array(2).fill(undefined), [next, next]]);
    else assert.deepEqual([kinds, owners], [["auth", "auth"], []]);
  });
}

test("a request that waits for a connection is not sent as the next user", async (t) => {
  const { admin, connect, proxy, userToken } = await setUp(t, daemon, SCHEMA);
  let user = "user:a";
  const db = connect({ token: () => userToken(user) });
  await db.connect();
  proxy.refuses = true;
  proxy.cut();
  await eventually(() => assert.equal(db.state.status, "reconnecting"));
  const waiting = db.query(CREATE, { n: 2 });
  user = "user:b";
  proxy.refuses = false;
  await assert.rejects(waiting, { kind: "auth" });
  assert.deepEqual(await admin.query(COUNT), [[{ count: 1 }]]);
});

test("a write is not sent behind a call that changes the user", async (t) => {
  const { admin, connect, userToken } = await setUp(t, daemon, SCHEMA);
  const db = connect({ token: userToken("user:a") });
  await db.connect();
  const write = assert.rejects(db.write(CREATE, { n: 2 }), { kind: "auth" });
  await Promise.all([db.call("authenticate", userToken("user:b")), write]);
  assert.deepEqual(await admin.query(COUNT), [[{ count: 1 }]]);
});

test("a saved change to a hidden row is not said to be unsaved", async (t) => {
  const { admin, db } = await open(t);
  await admin.query("UPDATE item:1 SET owner = user:b");
  await assert.rejects(db.write("UPDATE item:1 SET n = 5"), { kind: "refused", message: /^No row that you can see/ });
  assert.deepEqual(await admin.query("RETURN item:1.n"), [5]);
});

test("whatever the timing and the cuts, no state loses a write or has one twice", async (t) => {
  const { admin, db, proxy, list, total, settled } = await open(t);
  const random = seeded(3);
  const maybeLater = () => (random(2) ? admin.query("RETURN 1") : undefined);
  const writes = [];
  for (let n = 2; n <= 40; n++) {
    const options = { optimistic: adding(n), creates: random(2) ? idOf(n) : undefined };
    const send = async () => {
      await maybeLater();
      const [{ versionstamp }] = await admin.queryRaw(CREATE, { n });
      await maybeLater();
      return random(2) ? { versionstamp } : undefined;
    };
    writes.push(random(2) ? db.write(send, options) : db.write(CREATE, { n }, options));
    if (!random(4)) proxy.cutAfter(1 + random(1500));
    if (!random(3)) await writes.at(-1);
  }
  await Promise.all(writes);
  await settled();
  const counts = Array.from({ length: 40 }, (_, at) => at + 1);
  assert.deepEqual(
    total.drawn(({ count }) => count),
    counts.map(String),
  );
  assert.deepEqual(
    list.drawn(({ n }) => n),
    counts.map((n) => [n, n - 1, n - 2].filter((n) => n > 0).join()),
  );
  assert.ok(proxy.connections > 2, `${proxy.connections} connections`);
});
