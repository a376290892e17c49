// Named queries in SurrealQL, for a user who may run nothing else. guide.test.js has those in SQL.
import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "@lqrouter/dev/daemon";
import { startProxy } from "@lqrouter/dev/proxy";
import { eventually } from "@lqrouter/dev/wait";
import { change, createClient, named, RecordId } from "lqrouter";
import { sharedDaemon, watch } from "./support.js";

const daemon = await sharedDaemon('queries = { folder = "queries", only_named = true }\nschema.migrations = "schema"', {
  "schema/0001_item.surql": `DEFINE TABLE item PERMISSIONS FOR select FULL FOR create WHERE n < 100;
    CREATE item:1 SET n = 1`,
  "queries/top.surql": "SELECT id, n FROM item ORDER BY n DESC LIMIT $limit",
  "queries/edited.surql": "SELECT n FROM item WHERE n = 1",
  "queries/once.surql": "CREATE item:50 SET n = 50",
  "queries/answer.surql": "RETURN 42",
  "queries/add.surql": "CREATE type::record('item', $n) SET n = $n",
});
const q = named();

async function connect(t, url = daemon.url) {
  const root = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
  const db = createClient({ url, token: () => root.call("token", new RecordId("user", "a")) });
  t.after(() => [root, db].forEach((client) => client.close()));
  return db;
}

test("they are read once, kept live, taken as snapshots and written with", async (t) => {
  const db = await connect(t);
  const item = (n) => ({ id: new RecordId("item", n), n });
  assert.deepEqual((await db.query(q.answer())).rows, [42]);
  assert.deepEqual((await db.query(q.top({ limit: 2 }))).rows, [item(1)]);
  const snapshot = await db.snapshot(q.top({ limit: 2 }));
  const top = watch(db.store(q.top({ limit: 2 }), { snapshot }));
  assert.equal(top.now.status, "cached");
  await top.shows([item(1)]);
  const add = (n) => db.write(q.add({ n }), { optimistic: [change(q.top, (rows) => [item(n), ...rows].slice(0, 2))] });
  assert.deepEqual((await add(2)).rows, [item(2)]);
  await assert.rejects(add(100), { kind: "refused" });
  assert.deepEqual(
    top.drawn(({ n }) => n),
    ["1", "2,1", "100,2", "2,1"],
  );

  await assert.rejects(db.query(q.missing()), { kind: "not-found" });
  await assert.rejects(db.query("SELECT * FROM item"), { kind: "forbidden" });
  await assert.rejects(db.query(q.top(2)), /as a list for SQL/);
  await assert.rejects(db.query(q.top), /A query is/);
  await assert.rejects(db.write(q.add), /with its values/);
  await watch(db, q.add({ n: 3 })).reaches("error");
});

test("a result follows its file when that is edited, and ends when it is removed", async (t) => {
  const list = watch(await connect(t), q.edited());
  await list.shows([{ n: 1 }]);
  await daemon.write({ "queries/edited.surql": "SELECT n * 2 AS twice FROM item WHERE n = 1" });
  daemon.reload();
  await list.shows([{ twice: 2 }]);
  assert.ok(list.seen.slice(1).every(({ rows }) => rows.length === 1));
  await rm(join(daemon.folder, "queries/edited.surql"));
  daemon.reload();
  assert.equal((await list.reaches("error")).error.reason, "REMOVED");
});

test("a saved write whose repeat is turned away has an unknown outcome", async (t) => {
  const proxy = await startProxy(daemon);
  t.after(() => proxy.stop());
  const [db, other] = [await connect(t, proxy.url), await connect(t)];
  await db.connect();
  proxy.deafen();
  const failure = db.write(q.once()).catch((error) => error);
  await eventually(async () => assert.equal((await other.query(q.top({ limit: 1 }))).rows[0].n, 50));
  await rm(join(daemon.folder, "queries/once.surql"));
  daemon.reload();
  await eventually(() => assert.rejects(other.query(q.once()), { kind: "not-found" }));
  proxy.cut();
  const { kind, cause } = await failure;
  assert.deepEqual([kind, cause?.kind], ["outcome-unknown", "not-found"]);
});
