// console/dist: that it is up to date, and how the daemon serves it.
import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { startDaemon } from "@lqrouter/dev/daemon";
import { bundle, DIST } from "../build.js";

const read = (name) => readFile(join(DIST, name), "utf8");

test("the committed bundle is what the source builds", async () => {
  const files = await bundle();
  assert.deepEqual((await readdir(DIST)).sort(), Object.keys(files).sort());
  for (const [name, text] of Object.entries(files)) {
    assert.ok(text === (await read(name)), `console/dist/${name} is stale. Run: npm run build --workspace console`);
  }
});

test("the daemon serves each of its files, under the policy", async (t) => {
  const daemon = await startDaemon();
  t.after(() => daemon.stop());
  for (const name of await readdir(DIST)) {
    const response = await fetch(`${daemon.httpUrl}/${name === "index.html" ? "" : name}`);
    assert.ok((await response.text()) === (await read(name)), `The daemon has another ${name}. Run: cargo build`);
    const policy = response.headers.get("content-security-policy");
    assert.match(policy, /^default-src 'none';.* frame-ancestors 'none'/);
    assert.doesNotMatch(policy, /unsafe|\*|:/);
  }
});

test("with an admin listener, only that serves the console", async (t) => {
  const daemon = await startDaemon("server.admin_listen = '127.0.0.1:0'\nlog.format = 'json'");
  t.after(() => daemon.stop());
  const { fields } = JSON.parse(daemon.log.split("\n").find((line) => line.includes("admin_url")));
  for (const path of ["/", "/console.js", "/metrics"]) {
    const statuses = [fields.url, fields.admin_url].map(
      async (url) => (await fetch(new URL(path, url.replace("ws", "http")))).status,
    );
    assert.deepEqual(await Promise.all(statuses), [404, 200], path);
  }
});
