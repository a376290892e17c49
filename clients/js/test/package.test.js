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
import { writeExamples } from "./manual.js";
import { sharedDaemon } from "./support.js";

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

test("a browser bundle of all of it, with the CBOR library, is under 10.5 kB gzipped", async (t) => {
  const stdin = { contents: 'export * from "lqrouter"', resolveDir: folder };
  const { outputFiles } = await build({ stdin, bundle: true, minify: true, format: "esm", write: false });
  const size = gzipSync(outputFiles[0].contents, { level: 9 }).length;
  t.diagnostic(`${size} bytes`);
  assert.ok(size > 1000 && size < 10_500, `${size} bytes`);
});

test("the manual's examples type-check against it, and a wrong call does not", async () => {
  await mkdir(join(folder, "node_modules/@types"));
  for (const name of ["@types/node", "@types/react", "vue"]) {
    await symlink(join(REPOSITORY, "node_modules", name), join(folder, "node_modules", name));
  }
  const wrong = 'import { createClient } from "lqrouter";\n// @ts-expect-error\ncreateClient({ url: 8000 });';
  await writeFile(join(folder, "wrong.ts"), wrong);
  const options = "--noEmit --strict --allowJs --checkJs --module nodenext --jsx react-jsx".split(" ");
  const check = (...args) => run(join(REPOSITORY, "node_modules/.bin/tsc"), [...options, ...args]);
  await Promise.all([
    // This checks our declarations too, with no help from Node's or the DOM's.
    check("--lib", "es2022", "wrong.ts"),
    check("--skipLibCheck", "--types", "node", ...examples.filter((name) => !name.endsWith(".svelte"))),
  ]);
});
