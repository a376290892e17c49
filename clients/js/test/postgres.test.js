// The client of a daemon that follows PostgreSQL, which the proxy stands in front of.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ROOT } from "@lqrouter/dev/daemon";
import { startPostgres } from "@lqrouter/dev/postgres";
import { startProxy } from "@lqrouter/dev/proxy";
import { eventually } from "@lqrouter/dev/wait";
import { createClient, RecordId } from "lqrouter";
import { ownDaemon, watch } from "./support.js";

test("waitFor covers a write to PostgreSQL, and results are stale while it is out of reach", async (t) => {
  const postgres = await startPostgres();
  t.after(() => postgres.stop());
  await postgres.sql("CREATE TABLE item (id int PRIMARY KEY); CREATE PUBLICATION lqrouter FOR TABLE item");
  const proxy = await startProxy(postgres);
  t.after(() => proxy.stop());
  const url = `postgres://postgres@127.0.0.1:${proxy.port}/postgres?sslmode=disable`;
  const daemon = await ownDaemon(
    t,
    `follow = { url = "${url}", tables = ["item"], max_lag = "3s" }\nserver.heartbeat = "1s"`,
  );
  const root = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
  t.after(() => root.close());
  await root.query("DEFINE TABLE OVERWRITE item PERMISSIONS FOR select FULL");
  const db = createClient({
    url: daemon.url,
    token: await root.call("token", new RecordId("user", 1)),
    maxRetryDelay: 200,
  });
  t.after(() => db.close());

  const list = watch(db, "SELECT id FROM item ORDER BY id");
  await postgres.sql("INSERT INTO item VALUES (1)");
  await db.waitFor();
  assert.deepEqual(list.now.keys, ["item:1"]);
  await postgres.sql("INSERT INTO item VALUES (2)");
  await db.waitFor(await postgres.sql("SELECT pg_current_wal_lsn()"));
  assert.deepEqual(list.now.keys, ["item:1", "item:2"]);

  proxy.refuses = true;
  proxy.cut();
  assert.equal((await list.reaches("stale")).rows.length, 2);
  await assert.rejects(db.query("SELECT * FROM item"), { kind: "unavailable", retryable: true });
  const late = watch(db, "SELECT count() FROM item GROUP ALL");
  await eventually(() => assert.deepEqual([late.now.status, late.now.error?.kind], ["loading", "unavailable"]));
  await postgres.sql("INSERT INTO item VALUES (3)");
  proxy.refuses = false;
  await late.shows([{ count: 3 }]);
  assert.deepEqual([list.now.status, list.now.rows.length], ["live", 3]);
});
