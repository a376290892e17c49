// useLive, and the manual's recipes for React, Vue and Svelte, in Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { launchBrowser, openPage } from "@lqrouter/dev/browser";
import { DEMO, REPOSITORY, ROOT } from "@lqrouter/dev/daemon";
import { startProxy } from "@lqrouter/dev/proxy";
import { eventually } from "@lqrouter/dev/wait";
import { build } from "esbuild";
import { createClient, RecordId } from "lqrouter";
import { createElement } from "react";
import { renderToString } from "react-dom/server";
import { compile } from "svelte/compiler";
import { Count } from "./pages/count.js";
import { writeExamples } from "./manual.js";
import { openSubscriptions, sharedDaemon } from "./support.js";

const daemon = await sharedDaemon(DEMO);
const proxy = await startProxy(daemon);
const folder = await mkdtemp(join(tmpdir(), "lqrouter-recipes-"));
const root = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
const browser = await launchBrowser();
after(() => Promise.all([proxy.stop(), root.close(), browser.close(), rm(folder, { recursive: true })]));

await writeExamples(folder, proxy.url);
await writeFile(join(folder, "Titles.js"), compile(await readFile(join(folder, "Titles.svelte"), "utf8"), {}).js.code);
const { outputFiles } = await build({
  entryPoints: [join(import.meta.dirname, "pages/main.js")],
  alias: { manual: folder },
  nodePaths: [join(REPOSITORY, "node_modules")],
  bundle: true,
  jsx: "automatic",
  write: false,
});

const serverDb = createClient({ url: proxy.url });
const rendered = renderToString(createElement(Count, { db: serverDb, least: 0 }));
const token = await root.call("token", new RecordId("users", "member"));
const routes = {
  "/": `<!doctype html><div id="root"></div><div id="hydrated">${rendered}</div><script src="/main.js"></script>`,
  "/main.js": outputFiles[0].text,
  "/token": token,
};
const server = createServer(({ url }, response) => response.end(routes[url]));
await once(server.listen(0, "127.0.0.1"), "listening");
after(() => server.close());

const page = await openPage(browser, "about:blank");

/** Loads the page afresh over `count` issues, and calls one of its functions. */
async function load(count, start) {
  await root.query(`DELETE issues; FOR $n IN 0..${count} {
    CREATE type::record('issues', $n) SET title = 'Issue ' + <string> $n, priority = $n }`);
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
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
  for (const [step, limit] of [100, 200, 400].entries()) {
    await Promise.all([
      page.evaluate(() => window.scrollTo(0, document.body.scrollHeight)),
      root.query(
        `UPDATE issues:${step} SET priority = ${300 + step}; UPDATE issues:${220 - step} SET priority = -${step + 1}`,
      ),
    ]);
    await shows(items, await all(limit));
  }
  assert.deepEqual(await page.evaluate(() => window.app.lengths), [50, 100, 200, 230]);
  await counts(1);
  assert.deepEqual(page.problems, []);
});

for (const framework of ["vue", "svelte"]) {
  test(`the ${framework} recipe follows writes and its variables, and unsubscribes`, async () => {
    await load(2, framework);
    const titles = page.locator("#root p");
    await shows(titles, ["Issue 0", "Issue 1"]);
    await root.query("CREATE issues SET title = 'New', priority = 5");
    await shows(titles, ["Issue 0", "Issue 1", "New"]);
    await page.evaluate(() => window.app.update({ least: 1 }));
    await shows(titles, ["Issue 1", "New"]);
    await counts(1);
    await page.evaluate(() => window.app.unmount());
    await counts(0);
    assert.deepEqual(page.problems, []);
  });
}
