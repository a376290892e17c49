// Signing in, and what becomes of subscriptions when a token is refreshed, expires or is revoked.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ROOT } from "@lqrouter/dev/daemon";
import { eventually } from "@lqrouter/dev/wait";
import WebSocket from "ws";
import { createClient } from "lqrouter";
import { KEY, ownDaemon, setUp, sign, sharedDaemon, skipAhead, watch } from "./support.js";

const daemon = await sharedDaemon();
const SCHEMA = `
  DEFINE TABLE item PERMISSIONS FOR select WHERE owner = $auth AND n <= ($token.most ?? 9);
  CREATE item:1 SET owner = user:a, n = 1;
  CREATE item:2 SET owner = user:b, n = 2;
  CREATE item:3 SET owner = user:a, n = 3`;
const QUERY = "SELECT n FROM item ORDER BY n";
const statuses = (list) => list.seen.map(({ status }) => status).filter((status, at, all) => status !== all[at - 1]);

test("a token is refreshed before it expires, with no interruption, even if one attempt fails", async (t) => {
  const { connect, proxy, userToken } = await setUp(t, daemon, SCHEMA);
  let calls = 0;
  const token = async () => {
    if (++calls === 2) throw new Error("The identity provider is down");
    return calls === 1 ? userToken("user:a", 5, { most: 1 }) : userToken("user:a");
  };
  const list = watch(connect({ token }), QUERY);
  await list.shows([{ n: 1 }, { n: 3 }]);
  assert.deepEqual(list.seen[1].rows, [{ n: 1 }]);
  assert.deepEqual([statuses(list), proxy.connections, calls], [["loading", "live"], 1, 3]);
});

test("a refresh that is refused, or whose token never comes, leaves the socket alone", async (t) => {
  const { admin, connect, proxy, userToken } = await setUp(t, daemon, SCHEMA);
  const answers = [userToken("user:a"), "nonsense", userToken("user:a", -60), new Promise(() => {})];
  const renewed = userToken("user:a", 7200, { most: 1 });
  const db = connect({ token: () => answers.shift() ?? renewed, timeout: 3000 });
  const list = watch(db, QUERY);
  await list.shows([{ n: 1 }, { n: 3 }]);
  skipAhead(t, 3590);
  await db.waitFor();
  await eventually(() => assert.equal(answers.length, 0));
  await admin.query("UPDATE item:1 SET n = 0");
  await list.shows([{ n: 0 }]);
  assert.deepEqual([statuses(list), proxy.connections], [["loading", "live"], 1]);
});

test("a token that is still refused when the session expires empties the results", async (t) => {
  const { connect, userToken } = await setUp(t, daemon, SCHEMA);
  let calls = 0;
  const list = watch(connect({ token: () => (calls++ ? "nonsense" : userToken("user:a", 3)) }), QUERY);
  const { rows, error } = await list.reaches("error");
  assert.deepEqual([rows, error.kind], [[], "auth"]);
  assert.ok(list.seen.some(({ error }) => error?.reason === "EXPIRED"));
});

test("a heartbeat refreshes the token when timers do not fire", async (t) => {
  const { connect, userToken } = await setUp(t, await ownDaemon(t, 'server.heartbeat = "1s"'), SCHEMA);
  let most = 1;
  const list = watch(connect({ token: () => userToken("user:a", 3600, { most }) }), QUERY);
  await list.shows([{ n: 1 }]);
  most = 3;
  skipAhead(t, 3590);
  await list.shows([{ n: 1 }, { n: 3 }]);
});

test("after EXPIRED it signs in again and resumes", async (t) => {
  const { admin, connect, userToken } = await setUp(t, daemon, SCHEMA);
  let token;
  const db = connect({ token: () => (token ??= userToken("user:a", 3)) });
  const list = watch(db, QUERY);
  await list.reaches("reconnecting");
  await admin.query("DELETE item:1");
  token = userToken("user:a");
  await list.shows([{ n: 3 }]);
  assert.deepEqual(statuses(list), ["loading", "live", "reconnecting", "live"]);
});

test("a password session that runs out is renewed on the same socket", async (t) => {
  const schema = `${SCHEMA}; DEFINE USER brief ON DATABASE PASSWORD 'secret' ROLES EDITOR DURATION FOR SESSION 2s`;
  const { connect, place, proxy } = await setUp(t, daemon, schema);
  const signin = { ns: place.namespace, db: place.database, user: "brief", pass: "secret" };
  const [reader, writer] = [connect({ token: undefined, signin }), connect({ token: undefined, signin })];
  await writer.connect();
  const list = watch(reader, "SELECT n FROM item WHERE n > 3");
  await eventually(() => assert.ok(list.seen.some(({ error }) => error?.reason === "EXPIRED")));
  // The writer has no subscription, so it learns of the expiry only from this request.
  await writer.query("CREATE item SET n = 4");
  await eventually(() => assert.deepEqual(list.now.rows, [{ n: 4 }]));
  assert.equal(proxy.connections, 2);
});

test("a fresh token of another user brings that user's rows", async (t) => {
  const { connect, userToken } = await setUp(t, daemon, SCHEMA);
  let user = "user:a";
  const db = connect({ token: () => userToken(user) });
  const list = watch(db, QUERY);
  await list.shows([{ n: 1 }, { n: 3 }]);
  user = "user:b";
  skipAhead(t, 3590);
  await db.waitFor();
  await list.shows([{ n: 2 }]);
  assert.deepEqual(statuses(list), ["loading", "live", "loading", "live"]);
  assert.deepEqual(list.seen.findLast(({ status }) => status === "loading").rows, []);
});

for (const [whose, id] of [
  ["the same user's", "user:a"],
  ["another user's", "user:b"],
]) {
  test(`Complete: a write is not missed while a fresh token turns out to be ${whose}`, async (t) => {
    const { admin, connect, proxy, userToken } = await setUp(t, daemon, SCHEMA);
    const tokens = [userToken("user:a"), userToken(id, 7200)];
    const db = connect({ token: () => tokens.shift() ?? userToken("user:a", 7200) });
    const list = watch(db, QUERY);
    await list.shows([{ n: 1 }, { n: 3 }]);

    // The client's question of who it is now is kept back, until a write and a checkpoint past it have gone by.
    const { send } = WebSocket.prototype;
    let ask;
    t.mock.method(WebSocket.prototype, "send", function (bytes) {
      if (!ask && Buffer.from(bytes).includes("whoami")) ask = () => send.call(this, bytes);
      else send.call(this, bytes);
    });
    skipAhead(t, 3590);
    const refreshing = db.waitFor();
    await eventually(() => assert.ok(ask));
    await admin.query("DELETE item:1");
    const { received } = proxy;
    const shown = db.waitFor().then(() => list.now.rows);
    await eventually(() => assert.ok(proxy.received > received));
    ask();
    await refreshing;
    assert.deepEqual([await shown, proxy.connections], [[{ n: 3 }], id === "user:a" ? 1 : 2]);
  });
}

test("revoked credentials empty the results, which come back with credentials that work", async (t) => {
  const { admin, connect, userToken } = await setUp(t, daemon, SCHEMA);
  let token = userToken("user:a");
  const [fixed, renewed] = [connect({ token }), connect({ token: () => token })];
  const lists = [watch(fixed, QUERY), watch(renewed, QUERY)];
  for (const list of lists) await list.reaches("live");
  await admin.query("REMOVE ACCESS member ON DATABASE");
  for (const list of lists) assert.deepEqual((await list.reaches("error")).rows, []);
  await eventually(() => assert.rejects(fixed.query("RETURN 1"), { kind: "auth" }));
  token = userToken(undefined, 3600, { ac: "service" });
  await lists[1].shows([{ n: 1 }, { n: 2 }, { n: 3 }]);
  assert.equal(fixed.state.status, "refused");
});

test("a wrong password is tried once, and a right one gives a token that can stand in for it", async (t) => {
  const { connect, proxy } = await setUp(t, daemon);
  const wrong = connect({ token: undefined, signin: { ...ROOT, pass: "wrong" } });
  await assert.rejects(wrong.connect(), { kind: "auth" });
  assert.equal(watch(wrong, QUERY).now.error.kind, "auth");
  const right = connect({ token: undefined, signin: ROOT });
  await right.connect();
  assert.deepEqual(await connect({ token: () => right.token }).query("RETURN $token.ID"), [ROOT.user]);
  assert.equal(proxy.connections, 3);
});

test("a user with no row yet is told so, and gets in once there is one", async (t) => {
  const provider = `{ algorithm = "HS256", key = "${KEY}", issuer = "tests", audience = "app", record = "users" }`;
  const own = await ownDaemon(t, `auth.providers = [${provider}]`);
  await own.sql("DEFINE TABLE users; DEFINE TABLE item PERMISSIONS FULL; CREATE item SET n = 1");
  const token = sign({ iss: "tests", aud: "app", sub: "new", exp: Math.ceil(Date.now() / 1000) + 3600 });
  const db = createClient({ url: own.url, token, timeout: 1000, maxRetryDelay: 50 });
  t.after(() => db.close());
  const list = watch(db, QUERY);
  await eventually(() => assert.rejects(db.query(QUERY), { reason: "NO_USER_ROW", message: /^No row of 'users'/ }));
  assert.deepEqual([list.now.status, list.now.error.reason], ["loading", "NO_USER_ROW"]);
  await own.sql("CREATE users:new");
  await list.shows([{ n: 1 }]);
});
