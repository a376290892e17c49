// The embedded console, in Chromium, on the demo schema.
import assert from "node:assert/strict";
import { after, before, beforeEach, test } from "node:test";
import { launchBrowser, openPage } from "@lqrouter/dev/browser";
import { DEMO, ROOT, startDaemon } from "@lqrouter/dev/daemon";
import { eventually } from "@lqrouter/dev/wait";
import { createClient, RecordId } from "lqrouter";
import { card, cells, editor, goTo, openConsole, run, says, shows, signIn } from "./support.js";

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>&amp;`;
let browser, daemon;

before(async () => ([browser, daemon] = await Promise.all([launchBrowser(), startDaemon(DEMO)])));
after(() => Promise.all([browser.close(), daemon.stop()]));
beforeEach(() =>
  daemon.sql(`DELETE issues; INSERT INTO issues [
    { id: 1, title: 'one', priority: 1, budget: 5 }, { id: 2, title: 'two', priority: 2 }, { id: 3, title: 'three', priority: 3 }]`),
);

/** Runs `steps` on a signed-in page, which must log no error and break no policy. */
const inConsole = (steps, options, login) => async (t) => {
  const page = await openConsole(browser, daemon, options, await login?.());
  t.after(() => page.close());
  await steps(page, t);
  assert.deepEqual(page.problems, []);
};

const hasFocus = (locator) => locator.and(locator.page().locator(":focus")).waitFor();
const heading = (page, name) => page.getByRole("heading", { name, level: 1 });

test("signing in, reloading and signing out, with nothing loaded from elsewhere", async (t) => {
  const page = await openPage(browser, "about:blank");
  t.after(() => page.close());
  const origins = new Set();
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  await page.goto(daemon.httpUrl);
  await signIn(page, { user: "root", pass: "wrong" });
  await says(page, "Wrong user name or password");
  await signIn(page);
  await editor(page).waitFor();
  assert.ok(!(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).includes(ROOT.pass));
  await page.reload();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.reload();
  await page.getByLabel("Password").waitFor();
  assert.deepEqual([[...origins], page.problems], [[daemon.httpUrl], []]);
});

test(
  "when the control that has the focus goes, the focus moves to the start of the view",
  inConsole(async (page) => {
    const press = (role, name) => page.getByRole(role, { name }).press("Enter");
    await hasFocus(heading(page, "Query"));
    await page.keyboard.press("Tab");
    await hasFocus(editor(page));
    for (const name of ["SELECT * FROM issues", "Stop watching"]) {
      await press("button", name);
      await hasFocus(heading(page, "Query"));
    }
    await editor(page).focus();
    await page.evaluate(() => (location.hash = "/tables"));
    await hasFocus(heading(page, "Tables"));
    await press("button", "Sign out");
    await hasFocus(page.getByLabel("Password"));
  }),
);

test(
  "a live result updates in place, and marks what changed",
  inConsole(async (page) => {
    await run(page, "SELECT priority, title AS name FROM issues ORDER BY priority DESC; -- the top");
    await shows(page, "Live result", [
      ["3", "three"],
      ["2", "two"],
      ["1", "one"],
    ]);
    const kept = await page.locator("tbody tr").first().elementHandle();
    // Marks go by themselves, so they are caught as they are drawn.
    await page.evaluate(() => {
      const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
      const note = () =>
        (window.marks ??= texts("tr.left").length ? [texts("tbody tr"), texts("td.changed")] : undefined);
      new MutationObserver(note).observe(document.body, { subtree: true, childList: true });
    });
    await daemon.sql(`BEGIN; DELETE issues:2; UPDATE issues:1 SET title = 'uno';
    CREATE issues SET title = 'four', priority = 4; COMMIT`);
    await shows(page, "Live result", [
      ["4", "four"],
      ["3", "three"],
      ["1", "uno"],
    ]);
    assert.deepEqual(await page.evaluate(() => window.marks), [["+4four", "3three", "−2two", "~1uno"], ["uno"]]);
    assert.equal(await kept.evaluate((row) => row.isConnected && row.textContent), "3three");

    await run(page, "DELETE issues WHERE priority > 1 RETURN title; THROW 'no good'");
    await says(page, "no good");
    await shows(page, "Live result", [["1", "uno"]]);
    await eventually(async () => assert.equal(await page.locator(".left, .changed, .entered").count(), 0));
  }),
);

test(
  "an error is shown at its position",
  inConsole(async (page) => {
    const caret = () => editor(page).evaluate((area) => area.value.slice(area.selectionStart));
    for (const [text, position] of [
      ["-- 🙂\n  SELECT '🙂' AS a FROM issues WHERE done = ) ORDER BY a", "Line 2, column 44"],
      ["RETURN 1;\nRETURN '🙂' + ) ORDER BY a", "Line 2, column 14"],
    ]) {
      await run(page, text);
      await page.getByRole("button", { name: position }).click();
      assert.deepEqual([await page.locator("mark").textContent(), await caret()], [")", ") ORDER BY a"]);
    }
    await editor(page).evaluate((area) => area.setSelectionRange(0, 8));
    await page.keyboard.press("Control+Enter");
    await eventually(async () => assert.equal(await page.locator(".returned").textContent(), "1"));

    await run(page, "SELECT VALUE title FROM issues:1");
    await page.getByRole("button", { name: "Run it once" }).click();
    await shows(page, "Result", [["one"]]);
  }),
);

test(
  "running as a user shows only what they may see, for as long as they may",
  inConsole(async (page, t) => {
    const query = "SELECT budget, title FROM issues WHERE priority = 1";
    await run(page, query, "users:owner");
    await shows(page, "Live result", [["5", "one"]]);
    await run(page, query, "users:member");
    await shows(page, "Live result", [["NONE", "one"]]);
    t.after(() => daemon.sql("CREATE members SET project = projects:demo, user = users:member"));
    await run(page, "DELETE members WHERE user = users:member");
    await page.getByText("rules hide them from users:member").waitFor();

    await page.getByLabel("Run as").fill("users:member");
    await page.getByLabel("Claims").fill('{"team": "red"}');
    await run(page, "RETURN [[$auth, $token.team]]", "users:member");
    await shows(page, "Result", [["[users:member, 'red']"]]);
    await run(page, query, "nobody");
    await says(page, "is not a record id");
    await page.getByRole("button", { name: "Stop watching" }).click();
    await eventually(async () => assert.equal((await daemon.sql("INFO FOR LIVE"))[0].total_connections, 1));
  }),
);

test(
  "markup stays text in every view",
  inConsole(async (page, t) => {
    const name = `\`${MARKUP}\``;
    t.after(() => daemon.sql(`REMOVE TABLE ${name}`));
    await daemon.sql(`DEFINE TABLE ${name} COMMENT '${MARKUP}' PERMISSIONS FULL; DEFINE FIELD ${name} ON ${name} TYPE string;
    CREATE ${name}:1 SET ${name} = '${MARKUP}'`);
    const isText = async (scope) => {
      await scope.getByText(MARKUP).first().waitFor();
      assert.equal(await page.locator("main :is(img, script, b)").count(), 0);
    };
    await goTo(page, "Tables");
    await goTo(page, MARKUP);
    await isText(card(page, "Fields"));
    await page.getByRole("button", { name: "Watch its rows" }).click();
    await isText(card(page, "Live result"));
    await run(page, `SELECT ${name} FROM ${name}`, `users:${name}`);
    await shows(page, "Live result", [[MARKUP]]);
    await run(page, `THROW '${MARKUP}'`);
    await isText(page.getByRole("alert"));
    await goTo(page, "Subscriptions");
    await isText(card(page, "Connections"));
  }),
);

test(
  "plain queries and commit feeds list their writes",
  inConsole(async (page) => {
    for (const [at, query] of ["LIVE SELECT * FROM issues", "LIVE CHANGES FOR TABLE issues"].entries()) {
      await run(page, query);
      await page.getByText("Waiting for a write").waitFor();
      await daemon.sql(`DELETE issues:${at + 1}`);
      await eventually(async () =>
        assert.deepEqual((await cells(card(page, "Live writes")))[0]?.slice(2, 4), ["DELETE", `issues:${at + 1}`]),
      );
    }
  }),
);

test(
  "a long result is cut, and says so",
  inConsole(async (page) => {
    await daemon.sql(`INSERT INTO issues ${JSON.stringify(Array(250).fill({ title: "x".repeat(500) }))}`);
    await run(page, "SELECT title FROM issues");
    await page.getByText("the first 200 of 253 rows").waitFor();
    assert.equal(await page.locator("tbody tr").count(), 200);
  }),
);

test(
  "a table shows its rules, fields and indexes",
  inConsole(async (page, t) => {
    t.after(() => daemon.sql("REMOVE TABLE TYPE"));
    await daemon.sql(`DEFINE TABLE TYPE PERMISSIONS FOR select, update WHERE a = ', FOR delete FULL' FOR create FULL;
    DEFINE FIELD VALUE ON TYPE TYPE array<int> DEFAULT (SELECT VALUE n FROM t) READONLY PERMISSIONS FOR select NONE;
    DEFINE INDEX pair ON TYPE FIELDS a, b UNIQUE`);
    await goTo(page, "Tables");
    await goTo(page, "TYPE");
    await shows(page, "Indexes", [["pair unique", "a, b"]]);
    assert.deepEqual(await card(page, "Rules").locator("dt, dd").allTextContents(), [
      "selectupdate",
      "WHERE a = ', FOR delete FULL'",
      "create",
      "Every user",
      "delete",
      "System users only",
    ]);
    const [[name, type, rest]] = await cells(card(page, "Fields"));
    assert.deepEqual([name.replaceAll("`", ""), type], ["VALUE", "array<int>"]);
    assert.equal(rest, "DEFAULT (SELECT VALUE n FROM t) READONLYselectSystem users only");
  }),
);

test(
  "a subscription is listed with its identity, index or scan and cost, and can be ended",
  inConsole(async (page, t) => {
    const root = createClient({ url: daemon.url, signin: ROOT, namespace: "app", database: "app" });
    const user = createClient({ url: daemon.url, token: () => root.call("token", new RecordId("users", "member")) });
    t.after(() => [root, user].forEach((client) => client.close()));
    await goTo(page, "Subscriptions");
    await page.getByText("Nobody is subscribed").waitFor();
    const [keyed, scanned] = ["issues WHERE priority = 1", "users WHERE name.len() > 1"].map((from) =>
      user.store(`SELECT * FROM ${from}`),
    );
    [keyed, scanned].forEach((store) => store.subscribe(() => {}));
    const row = (text) => card(page, "Live queries").getByRole("row").filter({ hasText: text });
    await row(/priority = 1.*users:member127\.0\.0\.1:\d+index.*\d [µm]?s.*\d+ commits?End/).waitFor();
    await row(/name\.len.*scan/).waitFor();
    await page.getByLabel("Filter").fill("NAME.LEN");
    await row("priority").waitFor({ state: "detached" });
    await page.getByRole("button", { name: "End" }).click();
    await page.getByRole("button", { name: "End it" }).click();
    await row("name.len").waitFor({ state: "detached" });
    await hasFocus(heading(page, "Subscriptions"));
    await eventually(() => assert.deepEqual([keyed.get().status, scanned.get().error?.reason], ["live", "KILLED"]));
  }),
);

test(
  "the charts follow the daemon, and all carries on after it restarts",
  inConsole(async (page) => {
    await run(page, "SELECT title FROM issues WHERE priority = 1");
    await shows(page, "Live result", [["one"]]);
    await goTo(page, "Activity");
    await eventually(async () => {
      await daemon.sql("UPDATE issues SET title = rand::string()");
      for (const name of ["Commits", "Notifications"])
        assert.match(await card(page, name).textContent(), /peak (?!0$)/);
    });
    await eventually(async () => assert.equal(await card(page, "Connections").locator("strong").textContent(), "1"));
    assert.match(await card(page, "Router lag").locator("strong").textContent(), /^[\d.]+ [µm]?s$/);
    // Of the three rows that each write changes, only one can be in the result.
    const tested = page.locator("dt:text-is('Queries tested per change') + dd");
    await eventually(async () => assert.match(await tested.textContent(), /^0\.[1-9]/));
    const hasLine = (canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.some((red, at) => at % 4 === 0 && data[at + 2] > red + 100);
    };
    await eventually(async () => assert.ok(await card(page, "Commits").locator("canvas").evaluate(hasLine)));

    await daemon.kill();
    await says(page, "Cannot read /metrics");
    await page.locator(".account").getByText("Reconnecting").waitFor();
    await daemon.start();
    await daemon.sql("UPDATE issues:1 SET title = 'back'");
    await goTo(page, "Query");
    await shows(page, "Live result", [["back"]]);
  }),
);

test(
  "another database can be chosen, and starts empty",
  inConsole(async (page) => {
    await run(page, "DEFINE DATABASE `my other`");
    await page.getByLabel("Database").selectOption("app / my other");
    await page.getByRole("button", { name: "CREATE notes" }).click();
    await page.getByRole("button", { name: "Close the result" }).click();
    await page.getByRole("button", { name: "SELECT * FROM notes" }).click();
    await card(page, "Live result").getByText("Hello").waitFor();
  }),
);

test(
  "a database's viewer is told what the role lacks, and is signed out once removed",
  inConsole(
    async (page) => {
      await run(page, "SELECT * FROM issues", "users:member");
      await says(page, "needs the role EDITOR");
      await run(page, "SELECT title FROM issues WHERE priority = 1");
      await shows(page, "Live result", [["one"]]);
      await daemon.sql("REMOVE USER reader ON DATABASE");
      await says(page, "The session has ended");
    },
    {},
    async () => {
      await daemon.sql("DEFINE USER reader ON DATABASE PASSWORD 'p' ROLES VIEWER");
      return { user: "reader", pass: "p", ns: "app", db: "app" };
    },
  ),
);

test(
  "every view works by keyboard and fits a narrow window, and the theme can be switched",
  inConsole(
    async (page) => {
      const press = async (name) => {
        const target = page.getByRole("link", { name, exact: true }).or(page.getByRole("button", { name }));
        await target.waitFor();
        await eventually(async () => {
          await page.keyboard.press("Tab");
          assert.ok(await target.evaluate((element) => element === document.activeElement));
        });
        await page.keyboard.press("Enter");
      };
      for (const [control, content] of [
        ["SELECT * FROM issues", "3 rows"],
        ["Tables", "by_priority"],
        ["Subscriptions", "Outbox"],
        ["Activity", "Router lag"],
      ]) {
        await press(control);
        await page.getByText(content).first().waitFor({ state: "attached" });
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340, control);
      }
      const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
      const dark = await background();
      await press("Switch between light and dark");
      const light = await background();
      await page.reload();
      assert.deepEqual([light !== dark, await background()], [true, light]);
    },
    { viewport: { width: 340, height: 600 }, colorScheme: "dark" },
  ),
);

test("looking around makes no database, and a removed one stays so after a restart", async (t) => {
  const own = await startDaemon(DEMO);
  t.after(() => own.stop());
  await own.sql("DEFINE NAMESPACE empty; DEFINE DATABASE doomed");
  const page = await openConsole(browser, own);
  t.after(() => page.close());
  await page.getByRole("combobox", { name: "Database" }).selectOption({ label: "app / doomed" });
  await page.getByText("This database has no tables yet").waitFor();
  await run(page, "REMOVE DATABASE doomed");
  await says(page, "The database 'doomed' does not exist");
  await own.kill();
  await own.start();
  await run(page, "RETURN 'back again'");
  await card(page, "Result").getByText("back again").last().waitFor();
  const databases = "object::keys((INFO FOR NS).databases)";
  const db = createClient({ url: `${own.url}?no-define`, signin: ROOT });
  t.after(() => db.close());
  const [, inApp, , inEmpty] = await db.query(`USE NS app; ${databases}; USE NS empty; ${databases}`);
  assert.deepEqual([inApp, inEmpty], [["app"], []]);
});
