// useLive, and the manual's recipes for React, Vue and Svelte, in Chromium.
import assert from "node:assert/strict";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { launchBrowser, openPage } from "@lqrouter/dev/browser";
import { DEMO, ROOT } from "@lqrouter/dev/daemon";
import { startProxy } from "@lqrouter/dev/proxy";
import { eventually } from "@lqrouter/dev/wait";
import { createClient, RecordId } from "lqrouter";
import { createElement } from "react";
import { renderToString } from "react-dom/server";
import { Count } from "./pages/count.js";
import { writeExamples } from "./manual.js";
import { forBrowser, forServer, serve } from "./site.js";
import { openSubscriptions, sharedDaemon } from "./support.js";

const daemon = await sharedDaemon(DEMO);
const proxy = await startProxy(daemon);
const folder = await mkdtemp(join(tmpdir(), "lqrouter-recipes-"));
const root = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
const browser = await launchBrowser();
after(() => Promise.all([proxy.stop(), root.close(), browser.close(), rm(folder, { recursive: true })]));

await writeExamples(folder, proxy.url);
// The tests count subscriptions, and would wait for each to linger.
const client = await readFile(join(folder, "db.ts"), "utf8");
await writeFile(join(folder, "db.ts"), client.replace("{ url,", "{ url, linger: 0,"));
const onServer = await forServer("server.js", folder);

const serverDb = createClient({ url: proxy.url });
const rendered = renderToString(createElement(Count, { db: serverDb, least: 0 }));
const token = await root.call("token", new RecordId("users", "member"));
const TITLES = "SELECT title, priority FROM issues WHERE priority >= $least ORDER BY priority";
const site = await serve({
  async "/"() {
    const snapshot = await createClient({ url: daemon.url, token }).snapshot(TITLES, { least: 0 });
    return `<!doctype html><div id="root"></div><div id="hydrated">${rendered}</div>
      <div id="vue">${await onServer.vue({ least: 0, snapshot })}</div>
      <div id="svelte">${onServer.svelte({ least: 0, snapshot })}</div>
      <script>window.snapshot = "${snapshot}"</script><script src="/main.js"></script>`;
  },
  "/main.js": await forBrowser("main.js", folder),
  "/token": token,
});

const page = await openPage(browser, "about:blank");
// Each test starts with no rows.
await page.addInitScript(() => indexedDB.deleteDatabase("lqrouter"));

/** Loads the page afresh over `count` issues, and calls one of its functions. */
async function load(count, start) {
  await root.query(`DELETE issues; FOR $n IN 0..${count} {
    CREATE type::record('issues', $n) SET title = 'Issue ' + <string> $n, priority = $n }`);
  await page.goto(site);
  await page.evaluate((name) => window.app[name](), start);
}

const shows = (locator, texts) => eventually(async () => assert.deepEqual(await locator.allTextContents(), texts));
const counts = (count) => eventually(async () => assert.equal(await openSubscriptions(daemon), count));

test("useLive renders on the server without connecting, and hydrates under StrictMode", async () => {
  assert.deepEqual([rendered, serverDb.state.status], ["<output>loading 0</output>", "idle"]);
  await load(3, "hydrate");
  await shows(page.locator("output"), ["live 3"]);
  await counts(1);
  await page.evaluate(() => window.app.unmount());
  await counts(0);
  assert.deepEqual(page.problems, []);
});

test("useLive follows its variables by value, and keeps the previous rows only if asked", async () => {
  await load(3, "hydrate");
  const change = async (props, last) => {
    await page.evaluate((props) => window.app.update(props), props);
    await shows(page.locator("output"), [last]);
    return [...new Set(await page.evaluate(() => window.app.commits.splice(0)))];
  };
  await shows(page.locator("output"), ["live 3"]);
  await change({ least: 0 }, "live 3");
  assert.deepEqual(await change({ least: 0, keepPrevious: true }, "live 3"), ["live 3"]);
  assert.deepEqual(await change({ least: 1, keepPrevious: true }, "live 2"), ["loading 3", "live 2"]);
  assert.deepEqual(await change({ least: 2 }, "live 1"), ["loading 0", "live 1"]);
  await counts(1);
  assert.deepEqual(await change({ least: null, keepPrevious: true }, "loading 0"), ["loading 0"]);
  await counts(0);
  assert.deepEqual(page.problems, []);
});

for (const framework of ["react", "vue", "svelte"]) {
  test(`in ${framework}, the previous rows follow writes until the new ones are here`, async (t) => {
    await load(3, `${framework} keeps`);
    const output = page.locator("#root output");
    await shows(output, ["live 3"]);
    t.after(() => (proxy.refuses = false));
    proxy.refuses = true;
    proxy.cut();
    await page.evaluate(() => window.app.pretend());
    await shows(output, ["reconnecting 4"]);
    await page.evaluate(() => window.app.update({ least: 1 }));
    await shows(output, ["loading 4"]);
    await page.evaluate(() => window.app.refuse());
    await shows(output, ["loading 3"]);
    await page.evaluate(() => window.app.pretend());
    await shows(output, ["loading 4"]);
    await page.evaluate(() => window.app.refuse());
    proxy.refuses = false;
    await shows(output, ["live 2"]);
    await counts(1);
    assert.deepEqual(page.problems, []);
  });
}

test("an optimistic update shows at once, never flickers, and is taken back if it fails", async (t) => {
  await load(1, "issues");
  const box = page.getByRole("checkbox");
  const isChecked = (wanted) => eventually(async () => assert.equal(await box.isChecked(), wanted));
  await box.waitFor();
  proxy.refuses = true;
  proxy.cut();
  await page.locator("[aria-busy=true]").waitFor();
  await box.click();
  await isChecked(true);
  assert.deepEqual(await root.query("RETURN issues:0.done"), [false]);
  await page.evaluate(() => window.app.recordChecks());
  proxy.refuses = false;
  await eventually(async () => assert.deepEqual(await root.query("RETURN issues:0.done"), [true]));
  await root.query("UPDATE issues:0 SET title = 'Settled'");
  await page.getByText("Settled").waitFor();
  assert.deepEqual(await page.evaluate(() => [...window.app.checks]), [true]);

  await root.query("DEFINE FIELD OVERWRITE done ON issues TYPE bool DEFAULT false ASSERT $value OR id != issues:0");
  t.after(() => root.query("DEFINE FIELD OVERWRITE done ON issues TYPE bool DEFAULT false"));
  await box.click();
  await page.getByRole("alert").waitFor();
  await isChecked(true);
  assert.deepEqual(page.problems, []);
});

test("infinite scroll has no gap or repeat while rows move, and never shrinks", async () => {
  await load(230, "scroll");
  const items = page.getByRole("listitem");
  const all = async (limit) =>
    (await root.query(`SELECT title, priority FROM issues ORDER BY priority DESC LIMIT ${limit}`))[0].map(
      (row) => row.title,
    );
  await shows(items, await all(50));
  for (const [step, limit] of [100, 150, 200].entries()) {
    await Promise.all([
      page.evaluate(() => window.scrollTo(0, document.body.scrollHeight)),
      root.query(
        `UPDATE issues:${step} SET priority = ${300 + step}; UPDATE issues:${220 - step} SET priority = -${step + 1}`,
      ),
    ]);
    await shows(items, await all(limit));
  }
  assert.deepEqual(await page.evaluate(() => window.app.lengths), [50, 100, 150, 200]);
  await counts(1);
  assert.deepEqual(page.problems, []);
});

test("Suspense shows its fallback and then the rows or the error, and a server does not wait", async () => {
  const texts = (wanted) =>
    eventually(async () => assert.deepEqual(await page.evaluate(() => window.app.texts), wanted));
  await load(2, "issues");
  await texts(["", "Loading…", " Issue 1 Issue 0"]);
  await load(2, "broken");
  await texts(["", "Loading…", "syntax"]);
  assert.match(onServer.issues(), /<ul aria-busy="true"><\/ul>/);
  assert.deepEqual(page.problems, []);
});

for (const framework of ["vue", "svelte"]) {
  test(`${framework} hydrates a server's rows, follows writes and its variables, and unsubscribes`, async () => {
    await load(2, framework);
    const titles = page.locator(`#${framework} p`);
    await counts(1);
    await root.query("CREATE issues SET title = 'New', priority = 5");
    await shows(titles, ["Issue 0", "Issue 1", "New"]);
    assert.deepEqual(await page.evaluate(() => window.app.texts), ["Issue 0Issue 1", "Issue 0Issue 1New"]);
    await page.evaluate(() => window.app.update({ least: 1 }));
    await shows(titles, ["Issue 1", "New"]);
    await counts(1);
    await page.evaluate(() => window.app.unmount());
    await counts(0);
    assert.deepEqual([page.problems, onServer.db.state.status], [[], "idle"]);
  });
}
