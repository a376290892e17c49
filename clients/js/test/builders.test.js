// Kysely's and Drizzle's builders. The referee is the same builder, run on PostgreSQL through node-postgres.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { launchBrowser, openPage } from "@lqrouter/dev/browser";
import { memberToken, startSidecar } from "@lqrouter/dev/sidecar";
import { eventually } from "@lqrouter/dev/wait";
import { count, sql as drizzleSql, eq, gt, relations, sum } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import * as core from "drizzle-orm/pg-core";
import { build } from "esbuild";
import { CamelCasePlugin, Kysely, PostgresDialect } from "kysely";
import { jsonArrayFrom } from "kysely/helpers/postgres";
import { createClient, sql } from "lqrouter";
import pg from "pg";
import { watch } from "./support.js";

const { daemon, postgres, postgresUrl, stop } = await startSidecar(`
  CREATE TYPE mood AS ENUM ('glad', 'very sad');
  CREATE TABLE author (id int PRIMARY KEY, full_name text);
  CREATE TABLE post (id int PRIMARY KEY, author_id int REFERENCES author, title text, at timestamptz, at_text timestamptz,
    wall timestamp, day date, span interval, price numeric, views int8, large int8, doc jsonb, bytes bytea, tags text[],
    moods mood[], prices numeric[], walls timestamp[]);
  INSERT INTO author VALUES (1, 'Ann'), (2, 'Bob');
  INSERT INTO post VALUES (1, 1, 'First', '2024-02-29 12:00:00.5+02', '2024-02-29 12:00:00.123456+02', '2024-02-29 12:00',
    '2024-02-29', '1 day 02:00', 19.90, 7, 9007199254740993, '{"a": [1.50]}', '\\x00ff', '{a, "b, c"}',
    '{glad, "very sad"}', '{1.0, 2}', '{"2024-02-29 12:00"}');
  INSERT INTO post (id, author_id, title) VALUES (2, 1, 'Second');
  GRANT SELECT ON author, post TO member`);
const pool = new pg.Pool({ connectionString: postgresUrl, options: "-c TimeZone=UTC" });
const db = createClient({ url: daemon.url, token: memberToken("ann") });
after(async () => {
  db.close();
  await pool.end();
  await stop();
});

const author = core.pgTable("author", { id: core.integer().primaryKey(), fullName: core.text("full_name") });
const post = core.pgTable("post", {
  id: core.integer().primaryKey(),
  authorId: core.integer("author_id"),
  title: core.text(),
  at: core.timestamp({ withTimezone: true }),
  atText: core.timestamp("at_text", { withTimezone: true, mode: "string" }),
  wall: core.timestamp(),
  day: core.date(),
  span: core.interval(),
  price: core.numeric(),
  views: core.bigint({ mode: "number" }),
  large: core.bigint({ mode: "bigint" }),
  doc: core.jsonb(),
  bytes: core.customType({ dataType: () => "bytea", fromDriver: (bytes) => bytes.toString("hex") })(),
  tags: core.text().array(),
  moods: core.pgEnum("mood", ["glad", "very sad"])().array(),
  prices: core.numeric().array(),
  walls: core.timestamp().array(),
});
const schema = {
  author,
  post,
  authorLinks: relations(author, ({ many }) => ({ posts: many(post) })),
  postLinks: relations(post, ({ one }) => ({
    author: one(author, { fields: [post.authorId], references: [author.id] }),
  })),
};
const orm = drizzle(pool, { schema });
const kysely = new Kysely({ dialect: new PostgresDialect({ pool }), plugins: [new CamelCasePlugin()] });

const byAuthor = eq(post.authorId, author.id);
const QUERIES = {
  "Drizzle's columns of each kind": orm.select().from(post).orderBy(post.id),
  "Drizzle's left join": orm.select().from(author).leftJoin(post, byAuthor).orderBy(author.id, post.id),
  "Drizzle's nested fields and aggregates": orm
    .select({
      by: { id: author.id, name: author.fullName },
      posts: count(post.id),
      total: sum(post.price),
      undecoded: drizzleSql`count(*)`,
      loud: drizzleSql`upper(${author.fullName})`.mapWith((name) => `${name}!`).as("loud"),
    })
    .from(author)
    .leftJoin(post, byAuthor)
    .where(gt(author.id, 0))
    .groupBy(author.id)
    .orderBy(author.id)
    .limit(10),
  "Drizzle's findMany": orm.query.author.findMany({
    with: { posts: { with: { author: true }, orderBy: post.id } },
    orderBy: author.id,
  }),
  "Drizzle's findFirst": orm.query.post.findFirst({ with: { author: true }, where: eq(post.id, 1) }),
  "Kysely with CamelCasePlugin": kysely
    .selectFrom("author")
    .select((eb) => [
      "fullName",
      jsonArrayFrom(
        eb.selectFrom("post").select(["authorId", "title"]).whereRef("authorId", "=", "author.id").orderBy("post.id"),
      ).as("ownPosts"),
    ])
    .where("id", "in", [1, 2])
    .orderBy("id")
    .limit(10),
};

for (const [name, builder] of Object.entries(QUERIES)) {
  test(`${name}: the rows are those of node-postgres, once and live`, async (t) => {
    const expected = async () => [await builder.execute()].flat();
    await db.waitFor();
    assert.deepEqual((await db.query(builder)).rows, await expected());
    const list = watch(db, builder);
    t.after(list.stop);
    await list.shows(await expected());
    await postgres.sql("UPDATE post SET title = title || '.', price = price + 1 WHERE id = 1");
    await db.waitFor();
    assert.deepEqual(list.now.rows, await expected());
  });
}

test("builders of one text keep their own fields, and need no driver", async (t) => {
  const lists = [{ a: author.id }, { b: author.id }].map((fields) =>
    watch(db, new core.QueryBuilder().select(fields).from(author).where(eq(author.id, 1))),
  );
  t.after(() => lists.forEach((list) => list.stop()));
  await lists[0].shows([{ a: 1 }]);
  await lists[1].shows([{ b: 1 }]);
  const open = orm
    .select()
    .from(author)
    .where(eq(author.id, drizzleSql.placeholder("id")));
  await assert.rejects(db.query(open), /placeholder/);
});

test("results move together though a plugin takes time, and it sees only the rows that changed", async (t) => {
  const batches = [];
  const slow = {
    transformQuery: ({ node }) => node,
    async transformResult({ result }) {
      await nextTurn();
      batches.push(result.rows.length);
      if (result.rows.some(({ fullName }) => fullName === "Nobody")) throw new Error("no such name");
      return result;
    },
  };
  const { freeze } = Object;
  const built = watch(db, kysely.selectFrom("author").select(["id", "fullName"]).orderBy("id").withPlugin(slow));
  assert.equal(Object.freeze, freeze);
  await built.reaches("live");
  const store = db.store(sql`SELECT full_name FROM author WHERE id = 2`);
  const pairs = [];
  t.after(store.subscribe(({ rows }) => rows[0] && pairs.push([rows[0].full_name, built.now.rows[1]?.fullName])));
  await db.waitFor();
  const [first] = built.now.rows;
  await postgres.sql("UPDATE author SET full_name = 'Rob' WHERE id = 2");
  await db.waitFor();
  assert.deepEqual(pairs, [
    ["Bob", "Bob"],
    ["Rob", "Rob"],
  ]);
  assert.deepEqual(batches, [2, 1]);
  assert.equal(built.now.rows[0], first);

  await postgres.sql("UPDATE author SET full_name = 'Nobody' WHERE id = 2");
  await db.waitFor();
  assert.match(built.now.error.message, /could not be decoded.*no such name/);
  assert.deepEqual(store.get().rows, [{ full_name: "Nobody" }]);
});

test("a snapshot has the rows of each kind of builder, and the live result takes them over", async (t) => {
  for (const query of [
    sql`SELECT * FROM post ORDER BY id`,
    kysely.selectFrom("post").select(["authorId", "title", "large"]).orderBy("id"),
    orm.select().from(post).orderBy(post.id),
  ]) {
    const { rows } = await db.query(query);
    const store = db.store(query, { snapshot: await db.snapshot(query) });
    const rendered = store.getRendered();
    assert.deepEqual(rendered.rows, rows);
    const list = watch(store);
    t.after(list.stop);
    await list.shows(rows);
    assert.deepEqual([list.now.rows[0] === rendered.rows[0], list.now.keys], [true, rendered.keys]);
  }
});

test("useLive keeps its subscription while an equal query is built at each render", async (t) => {
  const entryPoints = [join(import.meta.dirname, "pages/sql.js")];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false });
  const browser = await launchBrowser();
  t.after(() => browser.close());
  // Any page of the daemon's own may connect to it.
  const page = await openPage(browser, `${daemon.httpUrl}/version`, { bypassCSP: true });
  await page.addScriptTag({ content: outputFiles[0].text });
  await page.evaluate((options) => window.app.start(options), { url: daemon.url, token: memberToken("ann") });
  const render = async (least, rows) => {
    await page.evaluate((least) => window.app.render(least), least);
    const texts = Array(3).fill(`live ${rows}`);
    await eventually(async () => assert.deepEqual(await page.locator("output").allTextContents(), texts));
    return page.evaluate(() => [...new Set(window.app.commits.splice(0))]);
  };
  await render(1, "1,2");
  assert.deepEqual(await render(1, "1,2"), ["live 1,2"]);
  assert.deepEqual(await render(2, "2"), ["loading 1,2", "live 2"]);
});
