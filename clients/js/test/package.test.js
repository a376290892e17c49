// The package as a user gets it: packed, and installed in an empty folder.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { DEMO, REPOSITORY, ROOT } from "@lqrouter/dev/daemon";
import { eventually } from "@lqrouter/dev/wait";
import { build } from "esbuild";
import { createClient, RecordId } from "lqrouter";
import { startGuide, writeExamples } from "./manual.js";
import { sharedDaemon } from "./support.js";

/** Compiles only if each row has exactly the type that its query gives it. */
const ROW_TYPES = `
  import { integer, pgTable, QueryBuilder, text } from "drizzle-orm/pg-core";
  import { drizzle } from "drizzle-orm/pg-proxy";
  import type { Kysely } from "kysely";
  import { type Row, sql } from "lqrouter";
  import { useLive } from "lqrouter/react";
  import { db } from "./db";

  type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
  declare function holds<Wanted>(): <T>(result: { rows: readonly T[] }) => Same<T, Wanted>;
  type Note = { id: number; body: string | null };
  const isNote = holds<Note>();
  declare const kysely: Kysely<{ note: Note }>;
  const note = pgTable("note", { id: integer().primaryKey(), body: text() });
  const orm = drizzle(async () => ({ rows: [] }), { schema: { note } });

  export const checks: true[] = [
    holds<Row>()(useLive(db, sql\`SELECT 1\`)),
    isNote(useLive(db, sql<Note>\`SELECT 1\`)),
    isNote(useLive<Note>(db, sql\`SELECT 1\`)),
    isNote(useLive(db, kysely.selectFrom("note").selectAll().limit(1), { keepPrevious: true })),
    isNote(useLive(db, Math.random() ? orm.select().from(note).limit(1) : null)),
    isNote(await db.query(new QueryBuilder().select().from(note))),
    isNote(await db.query(orm.query.note.findMany())),
    isNote(await db.query(orm.query.note.findFirst())),
  ];
  db.sync(kysely.selectFrom("note").selectAll(), (result) => checks.push(isNote(result)));
  db.sync(orm.select().from(note), (result) => checks.push(isNote(result)));`;

/** Compiles only if each marked line is an error. */
const NAMED_TYPES = `
  import { change, named } from "lqrouter";
  import { useLive } from "lqrouter/react";
  import { useLive as useSvelte } from "lqrouter/svelte";
  import { useLive as useVue } from "lqrouter/vue";
  import { db, q } from "./db";

  export const bodies: (string | undefined)[] = [
    useLive(db, q.messages([1, 50])).rows[0]?.body,
    useVue(db, () => q.messages([1, 50])).value.rows[0]?.body,
    useSvelte(db, () => q.messages([1, 50])).current.rows[0]?.body,
    (await db.query(q.messages([1, 50]))).rows[0]?.body,
  ];
  // @ts-expect-error
  q.mesages([1, 50]);
  // @ts-expect-error
  q.messages(["1", 50]);
  // @ts-expect-error
  q.messages();
  // @ts-expect-error
  useLive(db, q.messages([1, 50])).rows[0]?.bodi;
  // @ts-expect-error
  change(q.messages, (rows) => [{ id: "a" }, ...rows]);
  // @ts-expect-error
  change(q.total([1]), () => [{ count: "1" }]);
  // @ts-expect-error
  db.write(q.total([1]));
  // @ts-expect-error
  db.write(q.total);

  const own = named<{
    close: { language: "surrealql"; kind: "write"; values: { id: number }; row: { id: number } };
    stats: { language: "surrealql"; kind: "read"; values: Record<string, never>; row: { n: number } };
  }>();
  export const numbers: (number | undefined)[] = [
    (await db.write(own.close({ id: 1 }))).rows[0]?.id,
    (await db.query(own.stats())).rows[0]?.n,
  ];
  // @ts-expect-error
  own.close({ key: 1 });
  // @ts-expect-error
  useLive(db, own.stats());
  // @ts-expect-error
  db.query(own.close({ id: 1 }));`;

const daemon = await sharedDaemon(DEMO);
const folder = await mkdtemp(join(tmpdir(), "lqrouter-package-"));
after(() => rm(folder, { recursive: true }));

// npm's own variables would tie the commands to this workspace.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_config_(local_prefix|workspace)/.test(name)),
);
const run = async (program, args, cwd = folder) => {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
};
// It has just been built, and other tests are reading that build.
const pack = ["pack", "-w", "lqrouter", "--ignore-scripts", "--silent", "--pack-destination", folder];
const packed = await run("npm", pack, REPOSITORY);
await writeFile(join(folder, "package.json"), '{ "type": "module" }');
await run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", `./${packed.trim()}`]);
const examples = await writeExamples(folder, daemon.url);

const root = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
after(() => root.close());

test("the manual's first example runs, and lets Node exit", async () => {
  const token = await root.call("token", new RecordId("users", "member"));
  const lines = (await run(process.execPath, ["first.mjs", token])).trim().split("\n");
  assert.equal(lines[0], "loading []");
  assert.equal(lines.at(-1), 'live [{"priority":2,"title":"Try the client"}]');
});

test("the manual's indexer follows commits", async () => {
  await build({ entryPoints: [join(folder, "indexer.ts")], outfile: join(folder, "indexer.mjs") });
  const { follow } = await import(pathToFileURL(join(folder, "indexer.mjs")));
  const db = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
  after(() => db.close());
  const index = new Map();
  const following = follow(db, index);
  await eventually(async () => {
    await root.query("UPSERT issues:indexed SET title = rand::string()");
    assert.ok(index.has("issues:indexed"));
  });
  await root.query("DELETE issues:indexed");
  await eventually(() => assert.equal(index.size, 0));
  db.close();
  // Closing may catch its last ack on the way.
  await following.catch((error) => assert.match(error.kind, /closed|outcome-unknown/));
});

test("a browser bundle of the core, with the CBOR library, is under 20 kB gzipped", async (t) => {
  const stdin = { contents: 'export * from "lqrouter"', resolveDir: folder };
  const { outputFiles } = await build({ stdin, bundle: true, minify: true, format: "esm", write: false });
  const size = gzipSync(outputFiles[0].contents, { level: 9 }).length;
  t.diagnostic(`${size} bytes`);
  assert.ok(size > 1000 && size < 20_000, `${size} bytes`);
});

test("the manual's examples type-check against it, and a wrong call does not", async (t) => {
  const guide = await startGuide();
  t.after(guide.stop);
  await guide.daemon.run("generate", join(folder, "queries.ts"));
  await writeFile(join(folder, "named.ts"), NAMED_TYPES);
  await mkdir(join(folder, "node_modules/@types"));
  for (const name of ["@types/node", "@types/react", "drizzle-orm", "kysely", "svelte", "vue"]) {
    await symlink(join(REPOSITORY, "node_modules", name), join(folder, "node_modules", name));
  }
  const wrong = 'import { createClient } from "lqrouter";\n// @ts-expect-error\ncreateClient({ url: 8000 });';
  await writeFile(join(folder, "wrong.ts"), wrong);
  await writeFile(join(folder, "rows.ts"), ROW_TYPES);
  const options = "--noEmit --strict --allowJs --checkJs --jsx react-jsx".split(" ");
  const scripts = examples.filter((name) => !name.endsWith(".svelte"));
  const check = (...args) => run(join(REPOSITORY, "node_modules/.bin/tsc"), [...options, ...args]);
  await Promise.all([
    // This checks our declarations too, with no help from Node's or the DOM's.
    check("--module", "nodenext", "--lib", "es2022", "wrong.ts"),
    check("--module", "preserve", "--skipLibCheck", "--types", "node", "rows.ts", "named.ts", ...scripts),
  ]);
});
