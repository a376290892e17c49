import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "@lqrouter/dev/wait";
import { RecordId } from "lqrouter";
import { openSubscriptions, setUp, sharedDaemon, watch } from "./support.js";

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
  const second = watch(db, `LIVE ${query}\nSYNC;`, { b: 2, a: 1 });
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

test("a plain live query and a feed hear a write", async (t) => {
  const { admin, connect } = await setUp(t, daemon);
  const db = connect();
  const heard = [];
  db.live("LIVE SELECT n FROM item", {}, ({ action, result }) => heard.push([action, result]));
  const feed = db.changes("LIVE CHANGES FOR TABLE item");
  await feed.ready();
  await eventually(() => assert.equal(heard.length, 1));
  await admin.query("CREATE item:1 SET n = 1");
  for await (const { changes } of feed) {
    if (!changes.length) continue;
    assert.deepEqual(changes[0].after, { id: new RecordId("item", 1), n: 1 });
    break;
  }
  await eventually(() =>
    assert.deepEqual(heard, [
      ["READY", undefined],
      ["CREATE", { n: 1 }],
    ]),
  );
});
