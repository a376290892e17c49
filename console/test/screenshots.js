// Photographs every view, in both themes and in a narrow window:  npm run screenshots -- FOLDER
// docs/console.png is query-dark.png. The pages come from src/, so only the daemon has to be built.
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launchBrowser, openPage } from "@lqrouter/dev/browser";
import { DEMO, ROOT, startDaemon } from "@lqrouter/dev/daemon";
import { createClient, RecordId } from "lqrouter";
import { bundle } from "../build.js";
import { card, goTo, run, signIn } from "./support.js";

const FOLDER = resolve(process.env.INIT_CWD ?? "", process.argv[2] ?? "../target/screenshots");
const LOOKS = {
  dark: { colorScheme: "dark", viewport: { width: 1200, height: 664 }, deviceScaleFactor: 1.5 },
  light: { colorScheme: "light", viewport: { width: 1200, height: 680 } },
  narrow: { colorScheme: "light", viewport: { width: 375, height: 700 } },
};
const ISSUES = `DELETE issues; INSERT INTO issues [
  { id: 101, title: 'Checkout times out on slow networks', priority: 8, assignee: users:owner },
  { id: 102, title: 'Search ignores accents', priority: 7, assignee: users:member },
  { id: 103, title: 'Invoices round the wrong way', priority: 6, assignee: users:owner },
  { id: 104, title: 'Add keyboard shortcuts to the board', priority: 4, assignee: users:member },
  { id: 105, title: 'Export a project as CSV', priority: 3, assignee: users:owner },
  { id: 106, title: 'Dark mode for the emails', priority: 1, assignee: users:member },
]`;
const CHANGES = `BEGIN;
  CREATE issues:107 SET title = 'Password reset link has expired', priority = 9, assignee = users:member;
  UPDATE issues:103 SET done = true; UPDATE issues:104 SET priority = 5; COMMIT`;
const QUERY =
  "SELECT id, title, priority, assignee.name AS who\nFROM issues WHERE done = false\nORDER BY priority DESC LIMIT 10";

const [files, browser, daemon] = await Promise.all([bundle(), launchBrowser(), startDaemon(DEMO)]);
const root = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
const users = ["owner", "member"].map((name) =>
  createClient({ url: daemon.url, token: () => root.call("token", new RecordId("users", name)) }),
);
users[0].sync("SELECT * FROM projects", {}, () => {});
users[1].sync("SELECT name FROM projects WHERE owner = users:owner", {}, () => {});
users[1].sync("SELECT count() FROM issues GROUP ALL", {}, () => {});
root.sync("SELECT * FROM users WHERE name.lowercase() = 'owner'", {}, () => {});
const writer = setInterval(() => {
  const count = Math.round(4 + 2 * Math.sin(Date.now() / 3000) + 2 * Math.random());
  root.query("UPDATE projects:demo SET name = rand::string();".repeat(count)).catch(() => {});
}, 300);

try {
  for (const [look, options] of Object.entries(LOOKS)) {
    const page = await openPage(browser, "about:blank", options);
    const shoot = (name) => page.screenshot({ path: join(FOLDER, `${name}-${look}.png`), fullPage: true });
    await page.route(/console\.(js|css)$/, async (route) => {
      const body = files[route.request().url().split("/").at(-1)];
      await route.fulfill({
        response: await route.fetch(),
        body,
        headers: { "content-type": `text/${route.request().url().endsWith("js") ? "javascript" : "css"}` },
      });
    });
    await page.goto(daemon.httpUrl);
    await daemon.sql(ISSUES);
    await signIn(page, { ...ROOT, pass: "wrong" });
    await page.getByRole("alert").waitFor();
    await shoot("sign-in");
    await signIn(page);
    await page.getByText("Watch a table").waitFor();
    await shoot("empty");
    await run(page, "SELECT title\nFROM issues WERE done = false");
    await page.getByRole("alert").waitFor();
    await shoot("error");
    await run(page, "LIVE SELECT id, name FROM projects");
    await card(page, "Live writes").getByRole("row").nth(2).waitFor();
    await shoot("writes");
    // The charts fill at one point a second.
    await sleep(30_000);
    await run(page, QUERY, "users:member");
    await page.getByText("6 rows").waitFor();
    await daemon.sql(CHANGES);
    await page.locator("tr.left").waitFor();
    await shoot("query");
    await run(page, "SELECT * FROM issues LIMIT 2;\nCREATE issues SET title = '';\nINFO FOR NS");
    await card(page, "Result").waitFor();
    await shoot("statements");
    await goTo(page, "Tables");
    await card(page, "Indexes").waitFor();
    await shoot("tables");
    await goTo(page, "Subscriptions");
    await card(page, "Connections").waitFor();
    await shoot("subscriptions");
    await page.getByRole("button", { name: "End" }).first().click();
    await shoot("end");
    await page.keyboard.press("Escape");
    await goTo(page, "Activity");
    await shoot("activity");
    await page.close();
  }
  console.log(`The screenshots are in ${FOLDER}`);
} finally {
  clearInterval(writer);
  [root, ...users].forEach((client) => client.close());
  await Promise.all([browser.close(), daemon.stop()]);
}
