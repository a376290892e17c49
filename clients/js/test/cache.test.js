// The cache in Chromium's IndexedDB: what a reload shows, and what is stored.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser } from "@lqrouter/dev/browser";
import { eventually } from "@lqrouter/dev/wait";
import { forBrowser, serve } from "./site.js";
import { setUp, sharedDaemon } from "./support.js";

const daemon = await sharedDaemon();
const browser = await launchBrowser();
after(() => browser.close());
const site = await serve({ "/": '<script src="/cache.js"></script>', "/cache.js": await forBrowser("cache.js") });
const SCHEMA = `
  DEFINE TABLE item PERMISSIONS FOR select WHERE owner = $auth;
  CREATE item:1 SET n = 1, owner = user:a, name = 'ann-1', text = string::repeat('x', 50000);
  CREATE item:2 SET n = 2, owner = user:b, name = 'bob-2'`;

/** A browser profile of its own. `tab` opens a tab in it. */
async function profile(t) {
  const setup = await setUp(t, daemon, SCHEMA);
  const context = await browser.newContext();
  t.after(() => context.close());
  const tab = async (user, limits, { isStatic, isIdle } = {}) => {
    const page = await context.newPage();
    await page.goto(site);
    const call = (name, argument) => page.evaluate(([name, argument]) => window.app[name](argument), [name, argument]);
    await call("start", { url: setup.proxy.url, token: setup.userToken(user), limits, isStatic });
    if (!isIdle) await call("watch", 0);
    const states = () => page.evaluate(() => window.app.states);
    const names = async () => (await call("stored")).map((text) => String(text.match(/(ann|bob)-\d|pretended/g)));
    return {
      page,
      call,
      shows: (...wanted) => eventually(async () => assert.deepEqual(await states(), wanted)),
      stores: (...wanted) => eventually(async () => assert.deepEqual(await names(), wanted)),
    };
  };
  return { ...setup, tab };
}

test("a reload shows the last real rows with no server, and is then sent only what changed", async (t) => {
  const { admin, proxy, tab } = await profile(t);
  const first = await tab("user:a");
  await first.stores("ann-1");
  await first.call("pretend");
  await admin.query("UPDATE item:1 SET name = 'ann-2'");
  await first.stores("ann-2");
  await first.page.close();
  await admin.query("CREATE item SET n = 3, owner = user:a, name = 'ann-3'");
  proxy.refuses = true;
  const second = await tab("user:a");
  await second.shows("loading", "cached ann-2");
  proxy.received = 0;
  proxy.refuses = false;
  await second.shows("loading", "cached ann-2", "live ann-2,ann-3");
  assert.ok(proxy.received < 5000, `${proxy.received} bytes`);
  await second.stores("ann-2,ann-3");
});

test("another user wipes it, and the first one's tab can store nothing more", async (t) => {
  const { admin, tab } = await profile(t);
  const ann = await tab("user:a");
  await ann.stores("ann-1");
  const bob = await tab("user:b");
  await bob.shows("loading", "live bob-2");
  await bob.stores("bob-2");
  await admin.query("UPDATE item:1 SET name = 'ann-9'");
  await ann.shows("loading", "live ann-1", "live ann-9");
  await ann.call("hide");
  await ann.stores("bob-2");
});

test("signing out wipes it, and another tab does not fill it again", async (t) => {
  const { admin, tab } = await profile(t);
  const first = await tab("user:a");
  await first.stores("ann-1");
  const second = await tab("user:a");
  await second.shows("loading", "cached ann-1", "live ann-1");
  await first.page.evaluate(() => window.app.db.signOut());
  await admin.query("UPDATE item:1 SET name = 'ann-9'");
  await second.shows("loading", "cached ann-1", "live ann-1", "live ann-9");
  await second.call("hide");
  await second.stores();
});

for (const isStatic of [true, false]) {
  test(`a client with a token ${isStatic ? "string" : "function"}, first used after a sign-out, stores nothing`, async (t) => {
    const { tab } = await profile(t);
    const idle = await tab("user:a", undefined, { isStatic, isIdle: true });
    const first = await tab("user:a");
    await first.stores("ann-1");
    await first.page.evaluate(() => window.app.db.signOut());
    await idle.call("watch", 0);
    await idle.shows("loading", "live ann-1");
    await idle.call("hide");
    await idle.stores();
    await (await tab("user:a")).stores("ann-1");
  });
}

for (const isOpen of [true, false]) {
  test(`a revocation wipes it, ${isOpen ? "at once" : "at the next visit"}`, async (t) => {
    const { admin, tab } = await profile(t);
    const first = await tab("user:a");
    await first.stores("ann-1");
    if (!isOpen) await first.page.close();
    await admin.query("REMOVE ACCESS member ON DATABASE");
    const last = isOpen ? first : await tab("user:a");
    await last.page.waitForFunction(() => window.app.states.at(-1) === "error");
    await last.stores();
  });
}

test("it keeps to its limits", async (t) => {
  const { admin, tab } = await profile(t);
  await admin.query("FOR $n IN 3..6 { CREATE item SET n = $n, owner = user:a, name = 'ann-' + <string> $n }");
  const first = await tab("user:a", { maxResults: 2, maxBytes: 10_000 });
  await first.call("watch", 3);
  await first.stores("ann-3,ann-4,ann-5");
  await first.call("watch", 4);
  await first.stores("ann-3,ann-4,ann-5", "ann-4,ann-5");
  await first.call("watch", 5);
  await first.stores("ann-4,ann-5", "ann-5");
  await first.page.close();
  const later = await tab("user:a", { maxAge: 1, maxBytes: 10_000 });
  await later.stores();
});
