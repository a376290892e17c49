// The guide of docs/client.md in Chromium: named queries on PostgreSQL, rendered on the server, with an API for writes.
import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, beforeEach, test } from "node:test";
import { launchBrowser, openPage } from "@lqrouter/dev/browser";
import { startProxy } from "@lqrouter/dev/proxy";
import { memberToken } from "@lqrouter/dev/sidecar";
import { eventually } from "@lqrouter/dev/wait";
import { createClient } from "lqrouter";
import { startGuide, writeExamples } from "./manual.js";
import { forBrowser, forServer, serve } from "./site.js";
import { gate } from "./support.js";

const { daemon, postgres, stop } = await startGuide();
const proxy = await startProxy(daemon);
const folder = await mkdtemp(join(tmpdir(), "lqrouter-guide-"));
const browser = await launchBrowser();
const observer = createClient({ url: daemon.url, token: memberToken("ann") });
after(() => Promise.all([observer.close(), proxy.stop(), browser.close(), stop(), rm(folder, { recursive: true })]));
await writeExamples(folder, proxy.url);
const { render } = await forServer("guide-server.js", folder);

const SCRIPT = "ann </script><script>alert(1)</script>\u2028";
/** What the site's routes wait for, and whose token the browser gets. */
let site;
const url = await serve({
  "/": () => render(memberToken("ann")),
  "/guide.js": await forBrowser("guide.js", folder),
  "/token": async () => (await site.token, memberToken(site.user)),
  async "/api/messages"(request, response) {
    const { id, channel, body } = await json(request);
    if (body.includes("spam")) response.statusCode = 403;
    else await postgres.sql(`INSERT INTO messages VALUES ('${id}', ${channel}, '${body}')`);
    await site.reply;
    return "No spam";
  },
});

beforeEach(async () => {
  site = { user: "ann" };
  await postgres.sql(`DELETE FROM messages;
    INSERT INTO messages (channel_id, body) SELECT 1, 'ann ' || repeat('x', 1000) FROM generate_series(1, 52);
    INSERT INTO messages (channel_id, body) VALUES (1, '${SCRIPT}'), (1, 'bob secret'), (1, 'all one')`);
  await observer.waitFor();
});

const FIRST = `54 messages: all one,${SCRIPT} (50)`;

async function open(t) {
  const page = await openPage(browser, url);
  t.after(() => page.close());
  const states = () => page.evaluate(() => window.states);
  const reaches = (state) => eventually(async () => assert.equal((await states()).at(-1), state));
  const send = async (body) => {
    await page.getByRole("textbox").fill(body);
    await page.keyboard.press("Enter");
  };
  return { page, states, reaches, send };
}

test("the browser resumes the server's rows, and a longer window is sent only its new rows", async (t) => {
  site.token = gate();
  const { page, states, reaches } = await open(t);
  await postgres.sql("INSERT INTO messages (channel_id, body) VALUES (1, 'all two')");
  await observer.waitFor();
  proxy.received = 0;
  site.token.open();
  await reaches("55 messages: all two,all one (50)");
  await page.getByRole("button", { name: "Older" }).click();
  await reaches("55 messages: all two,all one (55)");
  assert.ok(proxy.received < 15_000, `${proxy.received} bytes`);
  const all = await states();
  assert.equal(all[0], FIRST);
  assert.ok(
    all.every((state) => /^5[45] messages.*\(5[05]\)$/s.test(state)),
    all.join("\n"),
  );
  assert.deepEqual(page.problems, []);
});

test("a message shows once and stays, though its row comes before the reply. A refused one goes", async (t) => {
  const { page, states, reaches, send } = await open(t);
  site.reply = gate();
  await page.waitForFunction(() => window.db.state.status === "connected");
  await send("all mine");
  const item = await page.getByText("all mine").elementHandle();
  await page.locator("[aria-busy=true]").waitFor({ state: "detached" });
  assert.ok(await item.evaluate((element) => element.isConnected), "the row kept its element");
  site.reply.open();
  await send("all spam");
  await page.getByText("No spam").waitFor();
  const saved = "55 messages: all mine,all one (50)";
  await reaches(saved);
  assert.deepEqual(await states(), [FIRST, saved, "56 messages: all spam,all mine (50)", saved]);
  assert.deepEqual(
    page.problems.filter((problem) => !problem.includes("403")),
    [],
  );
});

test("a page that was rendered for another user is emptied before the server is asked", async (t) => {
  site = { user: "bob", token: gate() };
  const { page, reaches } = await open(t);
  proxy.refuses = true;
  proxy.cut();
  site.token.open();
  await reaches(" messages:  (0)");
  proxy.refuses = false;
  await reaches("2 messages: all one,bob secret (2)");
  assert.deepEqual(page.problems, []);
});
