// SQL in the console, in Chromium, on a daemon that follows PostgreSQL under its permissions.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser } from "@lqrouter/dev/browser";
import { startSidecar } from "@lqrouter/dev/sidecar";
import { card, editor, goTo, openConsole, run, says, shows } from "./support.js";

const { daemon, postgres, stop } = await startSidecar(`
  CREATE TABLE note (id int PRIMARY KEY, owner text, body text, price numeric, doc jsonb);
  CREATE TABLE secret (id int PRIMARY KEY);
  INSERT INTO note VALUES (1, 'ann', '<b>one</b>', 1.50, '{"n": 9007199254740993.10}'), (2, 'bob', 'two', NULL, NULL);
  GRANT SELECT ON note TO member;
  ALTER TABLE note ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own ON note USING (owner = current_setting('request.jwt.claims')::jsonb ->> 'sub')`);
after(stop);
const browser = await launchBrowser();
after(() => browser.close());

const inConsole = (steps) => async (t) => {
  const page = await openConsole(browser, daemon);
  t.after(() => page.close());
  await steps(page);
  assert.deepEqual(page.problems, []);
};

const headings = (page, name) => card(page, name).locator("th").allTextContents();

test(
  "SQL comes first, runs live and once, and shows its columns in order and its values exactly",
  inConsole(async (page) => {
    assert.equal(await page.getByLabel("Language").inputValue(), "sql");
    await run(page, "-- all\nWITH n AS (SELECT * FROM note) SELECT price, body, doc, id AS body FROM n ORDER BY id;");
    const first = ["1.50", "<b>one</b>", '{"n": 9007199254740993.10}', "1"];
    await shows(page, "Live result", [first, ["NULL", "two", "NULL", "2"]]);
    assert.deepEqual(await headings(page, "Live result"), ["price", "body", "doc", "body"]);
    await postgres.sql("UPDATE note SET price = 2.0 WHERE id = 2");
    await shows(page, "Live result", [first, ["2.0", "two", "NULL", "2"]]);

    await page.getByLabel("Keep live").uncheck();
    await run(page, "SELECT owner, id FROM note WHERE id = 2");
    await shows(page, "Result", [["bob", "2"]]);
    assert.deepEqual(await headings(page, "Result"), ["owner", "id"]);
    await run(page, "LIVE SELECT count(*) FROM note");
    await shows(page, "Live result", [["2"]]);

    await page.getByLabel("Language").selectOption("SurrealQL");
    await run(page, "SELECT VALUE id FROM note:1");
    await shows(page, "Result", [["note:1"]]);
  }),
);

test(
  "a SQL error is shown at its position, live or not",
  inConsole(async (page) => {
    for (const keepsLive of [true, false]) {
      await page.getByLabel("Keep live").setChecked(keepsLive);
      await editor(page).fill("");
      await run(page, "-- 🙂\n  SELECT '🙂\\' AS a, bodi FROM note");
      await page.getByRole("button", { name: "Line 2, column 21" }).click();
      assert.equal(await page.locator("mark").textContent(), "bodi");
      assert.equal(await editor(page).evaluate((area) => area.value.slice(area.selectionStart)), "bodi FROM note");
    }
  }),
);

test(
  "EXPLAIN LIVE shows the plan's operators",
  inConsole(async (page) => {
    await run(page, "EXPLAIN LIVE SELECT body FROM note WHERE owner = 'ann' ORDER BY id LIMIT 5");
    const plan = page.getByRole("group", { name: "Plan" });
    await plan.locator("strong").first().waitFor();
    assert.match(await plan.textContent(), /note/);
  }),
);

test(
  "running as a role with claims shows what PostgreSQL would",
  inConsole(async (page) => {
    await page.getByLabel("Run as").fill("member");
    await page.getByLabel("Claims").fill('{"sub": "bob"}');
    await run(page, "SELECT body FROM note", "member");
    await shows(page, "Live result", [["two"]]);
    await run(page, "SELECT id FROM secret", "member");
    await says(page, "permission denied");
    await run(page, "SELECT body FROM note", "stranger");
    await says(page, "stranger");
  }),
);

test(
  "the tables view says that PostgreSQL's permissions apply to a mirror",
  inConsole(async (page) => {
    await goTo(page, "Tables");
    await card(page, "Rules").getByText("grants and row security").waitFor();
    assert.equal(await page.getByText("System users only").count(), 0);
    await page.getByRole("button", { name: "Watch its rows" }).click();
    await card(page, "Live result").getByText("2 rows").waitFor();
  }),
);
