// The commit feed: cursors, acks, partitions, and a loop that falls behind.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "@lqrouter/dev/wait";
import { openSubscriptions, ownDaemon, seeded, setUp, sharedDaemon } from "./support.js";

const daemon = await sharedDaemon();
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

/** The next commits that have changes. The feed stays open. */
async function take(commits, count) {
  const taken = [];
  while (taken.length < count) {
    const { value } = await commits.next();
    if (value.changes.length) taken.push(value);
  }
  return taken;
}

async function open(db, options) {
  const feed = db.changes(options);
  await feed.ready();
  return feed[Symbol.asyncIterator]();
}

const numbers = (commits) => commits.flatMap(({ changes }) => changes.map(({ after }) => after.n));

test("Complete: each commit comes once and whole, wherever the connection breaks", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon);
  const commits = await open(connect(), { tables: ["item"] });
  const random = seeded(3);
  proxy.cut();
  for (const n of upTo(40)) {
    if (n % 5 === 0) proxy.cutAfter(1 + random(900));
    await admin.query("CREATE item SET n = $n", { n });
  }
  assert.deepEqual(numbers(await take(commits, 40)), upTo(40));

  const { connections } = proxy;
  proxy.cutAfter(400_000);
  await admin.query(
    "FOR $n IN 0..80 { CREATE item SET n = $n, text = string::repeat('x', 10000) }; CREATE item SET n = -1",
  );
  const [large, last] = await take(commits, 2);
  assert.deepEqual(
    numbers([large]).toSorted((a, b) => a - b),
    upTo(80),
  );
  assert.deepEqual([numbers([last]), proxy.connections], [[-1], connections + 1]);
});

test("a named cursor sends again what was not acknowledged, and `since` starts after a commit", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon);
  const db = connect();
  const options = { tables: ["item"], cursor: "search-indexer" };
  const commits = await open(db, options);
  await admin.query("CREATE item SET n = 0; CREATE item SET n = 1; CREATE item SET n = 2");
  const [first] = await take(commits, 2);
  proxy.cut();
  await first.ack();
  await commits.return();
  await eventually(async () => assert.equal(await openSubscriptions(daemon), 0));
  assert.deepEqual(numbers(await take(await open(db, options), 2)), [1, 2]);

  const [second] = await take(await open(db, { since: first.cursor }), 1);
  assert.deepEqual(numbers([second]), [1]);
  await assert.rejects(second.ack(), /named `cursor`/);
  await assert.rejects(open(db, { since: "nonsense" }), { kind: "truncated" });
  await assert.rejects(open(db, { ...options, since: first.cursor }), /not both/);
});

test("a loop that falls far behind loses and repeats nothing", async (t) => {
  const { admin, connect, proxy } = await setUp(t, daemon);
  const db = connect();
  const feeds = [await open(db, {}), await open(db, { cursor: "slow" })];
  for (const n of upTo(20))
    await admin.query("CREATE item SET n = $n, text = string::repeat('x', 1000000) RETURN NONE", { n });
  await eventually(() => assert.ok(proxy.received > 40e6));
  for (const commits of feeds) assert.deepEqual(numbers(await take(commits, 20)), upTo(20));
  assert.ok(proxy.received > 46e6, "what did not fit in the queues was fetched again");
});

test("options pick tables, rows and a partition, and names in them stay names", async (t) => {
  const { admin, connect } = await setUp(t, daemon, "DEFINE TABLE `a, b\\``; DEFINE TABLE other");
  const db = connect();
  const options = { tables: ["a, b`"], where: "n >= $least", variables: { least: 0 } };
  const seen = [[], []];
  for (const index of [0, 1]) {
    const feed = db.changes({ ...options, partition: { index, of: 2, by: ["at.team"] }, cursor: `it's ${index}` });
    await feed.ready();
    (async () => {
      for await (const commit of feed) seen[index].push(...numbers([commit]));
    })();
  }
  await admin.query("CREATE other SET n = 99; FOR $n IN -3..16 { CREATE `a, b\\`` SET n = $n, at.team = $n % 8 }");
  await eventually(() =>
    assert.deepEqual(
      seen.flat().toSorted((a, b) => a - b),
      upTo(16),
    ),
  );
  for (const share of seen) assert.ok(share.length && share.every((n) => share.includes((n + 8) % 16)));
});

test("a removed table is reported, also when events are kept only on demand", async (t) => {
  const own = await ownDaemon(t, 'events.capture = "on-demand"\nserver.heartbeat = "1s"');
  const { admin, connect } = await setUp(t, own);
  const feed = connect().changes("LIVE CHANGES FOR DATABASE");
  await feed.ready();
  await admin.query("CREATE item SET n = 1; REMOVE TABLE item");
  const commits = [];
  for await (const commit of feed) {
    commits.push(commit);
    if (commit.reset.length) break;
  }
  assert.deepEqual([numbers(commits), commits.at(-1).reset], [[1], ["item"]]);
});

test("a feed is for system users, and ends when another consumer takes its cursor", async (t) => {
  const { connect, userToken } = await setUp(t, daemon);
  await assert.rejects(open(connect({ token: userToken("user:a") }), {}), { kind: "forbidden" });
  const first = await open(connect(), { cursor: "one" });
  await open(connect(), { cursor: "one" });
  await assert.rejects(take(first, 1), { kind: "ended", reason: "KILLED" });
});
