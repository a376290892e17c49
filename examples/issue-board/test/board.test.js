// The example as its README has it. The tests are steps of one visit, and check every rendered state.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { launchBrowser, launchFirefox, openPage } from "@lqrouter/dev/browser";
import { record, shows, startExample, stored } from "@lqrouter/dev/example";
import { startProxy } from "@lqrouter/dev/proxy";
import { eventually } from "@lqrouter/dev/wait";
import { createClient } from "lqrouter";

const SCRIPT = join(import.meta.dirname, "../dist/server.js");
const browser = await launchBrowser();
let example = await startExample(SCRIPT);
/** Between the page and the example. */
const network = await startProxy(example);
/** The owner on another computer, whose network never fails. */
const token = async () => (await fetch(`${example.url}/token/owner`)).text();
const elsewhere = createClient({ url: example.url, token, maxRetryDelay: 200 });
after(() => Promise.all([elsewhere.close(), network.stop(), browser.close(), example.stop()]));

async function visit(browser, url) {
  const page = await openPage(browser, "about:blank");
  const states = await record(page, {
    owner: "section:first-child .title",
    member: "section:last-child .title",
    topPriority: "section:last-child li:first-child b",
    open: "section:last-child .totals button:first-child b",
    alerts: "[role=alert]",
  });
  await page.goto(url);
  const [owner, member] = ["First board", "Second board"].map((name) => page.getByRole("region", { name }));
  return { page, states, owner, member };
}

const { page, states, owner, member } = await visit(browser, `http://127.0.0.1:${network.port}`);
const titles = (board) => board.locator(".title");
const counts = (board) => board.locator(".totals :is(b, i)");
const button = (board, name) => board.getByRole("button", { name });
const priority = (board, title) => board.getByRole("listitem").filter({ hasText: title }).locator("b");
const hasFocus = (locator) => locator.and(page.locator(":focus")).waitFor();
const bothAre = (status) => shows(page.getByRole("status"), [status, status]);
const timesSaved = async (title) =>
  (await elsewhere.query("SELECT id FROM issues WHERE title = $title", { title }))[0].length;

async function settled() {
  await bothAre("Live");
  await shows(page.locator("[aria-busy=true]"), []);
}

async function add(board, title) {
  await board.getByLabel("Title").fill(title);
  await board.getByRole("button", { name: "Add", exact: true }).press("Enter");
}

async function whileOffline(steps) {
  network.refuses = true;
  network.cut();
  await bothAre("Reconnecting");
  await steps().finally(() => (network.refuses = false));
  await settled();
}

/** Since the last call of `states`, the member's list has gained this first issue, in one step and for good. */
async function assertGainedOnce(states, title) {
  const { member: lists, open, alerts } = await states();
  assert.deepEqual(lists, [lists[0], [title, ...lists[0]].slice(0, 5)]);
  assert.deepEqual(open, [open[0], [String(Number(open[0]) + 1)]]);
  assert.deepEqual(alerts.at(-1), []);
  assert.ok(alerts.slice(1).every((shown) => !shown.length));
}

test("the two users see different rows, fields and counts", async () => {
  await shows(counts(owner), ["8", "2", "$16,250"]);
  await shows(counts(member), ["6", "1", "Owner only"]);
  await shows(titles(owner).nth(1), ["Close the quarter"]);
  await shows(titles(member).nth(1), ["Search ignores accents"]);
  assert.deepEqual([await titles(owner).count(), await titles(member).count()], [5, 5]);
  assert.doesNotMatch(await member.innerText(), /\$|Finance/);
});

test("an added issue appears once on both boards, and a title that is markup stays text", async () => {
  const markup = `<img src=x onerror="alert(1)"></li><script>alert('2')</script>`;
  await states();
  await add(member, markup);
  await shows(titles(owner).first(), [markup]);
  await settled();
  await assertGainedOnce(states, markup);
  await shows(counts(owner), ["9", "2", "$16,250"]);
  await hasFocus(member.getByRole("button", { name: "Add", exact: true, disabled: true }));
  assert.equal(await page.locator("#app img, #app script").count(), 0);
});

test("a title has its own direction, and a limit that the server holds too", async () => {
  await member.getByLabel("Title").focus();
  await page.keyboard.insertText("ש".repeat(130));
  assert.equal(await member.locator("input:dir(rtl)").inputValue(), "ש".repeat(120));
  await page.keyboard.press("Enter");
  await shows(owner.locator(".title:dir(rtl)"), ["ש".repeat(120)]);
  await assert.rejects(elsewhere.query("CREATE issues SET title = $title", { title: "x".repeat(121) }), /ASSERT/);
  await elsewhere.query("DELETE issues WHERE priority > 9");
  await shows(counts(member), ["6", "1", "Owner only"]);
});

test("rows keep their places under the pointer, so every click hits the same issue", async () => {
  const before = await titles(member).allTextContents();
  await button(member, "Raise Compress").hover();
  for (const next of ["5", "6", "7", "8"]) {
    await page.mouse.down();
    await page.mouse.up();
    await shows(priority(member, "Compress"), [next]);
  }
  await shows(priority(owner, "Compress"), ["8"]);
  await shows(titles(member), before);
  await page.mouse.move(0, 0);
  await shows(titles(member).nth(1), ["Compress the hero images"]);
});

test("a double click closes one issue, and not the next as well", async () => {
  await member.getByText("Add a dark theme").dblclick();
  await shows(counts(owner).nth(1), ["3"]);
  await settled();
  await shows(member.getByRole("listitem").nth(3), ["No longer in this list"]);
  await page.mouse.move(0, 0);
  await shows(member.locator(".gap"), []);
  await shows(counts(member), ["5", "2", "Owner only"]);
});

test("two users' clicks on Raise all count, and the number never goes back", async () => {
  await states();
  await whileOffline(async () => {
    for (const board of [owner, member, owner, member]) await button(board, "Raise Checkout").press("Enter");
    for (const board of [owner, member]) await shows(priority(board, "Checkout"), ["11"]);
  });
  for (const board of [owner, member]) await shows(priority(board, "Checkout"), ["13"]);
  const shown = (await states()).topPriority.map(Number);
  assert.deepEqual(
    shown,
    shown.toSorted((a, b) => a - b),
  );
});

test("every closed issue can be reached, and opened again", async () => {
  await owner.getByRole("checkbox", { name: "Checkout fails" }).press("Space");
  await hasFocus(owner.getByRole("list"));
  await elsewhere.query(
    "FOR $n IN 1..=3 { CREATE issues SET title = 'Old ' + <string> $n, priority = -$n, done = true }",
  );
  await button(owner, "Closed 7").press("Enter");
  await button(owner, "Show more").press("Enter");
  await hasFocus(owner.getByRole("list"));
  await owner.getByRole("checkbox", { name: "Old 3" }).press("Space");
  await shows(titles(member).last(), ["Old 3"]);
  await button(owner, /^Open/).press("Enter");
});

test("an Add that is refused is taken back, and says so, and the draft is kept", async () => {
  const before = (await states()).member.at(-1);
  await whileOffline(async () => {
    await add(member, "Too late");
    await shows(titles(member).first(), ["Too late"]);
    await elsewhere.query("DELETE members WHERE user = users:member");
  });
  await member.getByText("No projects").waitFor();
  await member.getByRole("alert").getByText("Could not add “Too late”. No row that you can see").waitFor();
  const lists = (await states()).member;
  assert.deepEqual(lists.slice(0, 2), [before, ["Too late", ...before].slice(0, 5)]);
  // The refusal may come before the news that there is no access.
  assert.deepEqual(lists.slice(2), lists.length === 3 ? [[]] : [before, []]);
  assert.equal(await timesSaved("Too late"), 0);

  await owner.getByRole("switch", { name: "Finance" }).press("Space");
  await shows(titles(member), ["Close the quarter", "Renew the hosting contract"]);
  assert.doesNotMatch(await member.innerText(), /\$|Website/);
  assert.equal(await member.getByLabel("Title").inputValue(), "Too late");
});

test("an Add that is saved just before the daemon is killed is not doubled, nor left in doubt", async () => {
  await settled();
  await states();
  network.deafen();
  await add(member, "Cut off");
  await eventually(async () => assert.equal(await timesSaved("Cut off"), 1));
  await example.daemon("kill");
  network.cut();
  await shows(member.getByRole("status"), ["Reconnecting, 1 to save"]);
  await example.daemon("start");
  await settled();
  await assertGainedOnce(states, "Cut off");
  assert.equal(await timesSaved("Cut off"), 1);
});

test("during an outage of any length, Add and the access switch work, and are saved after it", async () => {
  await button(page, "Kill the daemon").press("Enter");
  await bothAre("Reconnecting");
  await page.clock.install();
  await add(member, "Meanwhile");
  const website = owner.getByRole("switch", { name: "Website" });
  for (const isOn of [true, false, true]) {
    await website.press("Space");
    assert.equal(await website.isChecked(), isOn);
  }
  await page.clock.fastForward("02:00");
  await shows(page.getByRole("status"), ["Reconnecting, 3 to save", "Reconnecting, 1 to save"]);

  await button(page, "Start it again").press("Enter");
  await settled();
  await shows(member.getByLabel("Project").getByRole("option"), ["Website", "Finance"]);
  await website.press("Space");
  await shows(member.getByLabel("Project").getByRole("option"), ["Finance"]);
  assert.equal(await timesSaved("Meanwhile"), 1);
  const { member: lists, alerts } = await states();
  assert.ok(lists.slice(1).every((list) => list.includes("Meanwhile")));
  assert.deepEqual(alerts, [[]]);
});

test("with the daemon down, a reload shows the cache and keeps the draft", async () => {
  await member.getByLabel("Title").fill("Half a thought");
  await add(owner, "Last before the reload");
  await settled();
  await eventually(async () => assert.match(await stored(page, "First board"), /Last before the reload/));
  const before = await titles(owner).allTextContents();
  await example.daemon("kill");
  await page.reload();
  await bothAre("Cached");
  await shows(titles(owner), before);
  assert.equal(await member.getByLabel("Title").inputValue(), "Half a thought");
  await example.daemon("start");
  await settled();
  assert.deepEqual((await states()).owner, [[], before]);
});

test("after a change of user, none of the first one's rows is shown or stored", async () => {
  const OWNERS = /Last before|Website|Compress|Secret draft/;
  await owner.getByLabel("Title").fill("Secret draft");
  assert.match(await stored(page, "First board"), OWNERS);
  await states();
  await owner.getByLabel("User").selectOption("member");
  const members = await titles(member).allTextContents();
  await shows(titles(owner), members);
  assert.deepEqual((await states()).owner.slice(1), [[], members]);
  await eventually(async () => assert.match(await stored(page, "First board"), /Close the quarter/));
  assert.doesNotMatch((await stored(page, "First board")) + (await owner.innerText()), OWNERS);
  await owner.getByLabel("User").selectOption("owner");
});

test("the page carries on when the example is started afresh", async () => {
  await settled();
  await example.stop();
  await bothAre("Reconnecting");
  example = await startExample(SCRIPT, example.port);
  await shows(counts(owner), ["8", "2", "$16,250"]);
  await shows(counts(member), ["6", "1", "Owner only"]);
  await settled();
  await states();
  await add(member, "Start again");
  await shows(titles(owner).first(), ["Start again"]);
  await settled();
  await assertGainedOnce(states, "Start again");
  assert.deepEqual(page.problems, []);
});

test("the main path works in Firefox", async (t) => {
  const firefox = await launchFirefox();
  t.after(() => firefox.close());
  const { page, states, owner, member } = await visit(firefox, example.url);
  await shows(titles(member).first(), ["Start again"]);
  await shows(counts(member), ["7", "1", "Owner only"]);
  await states();
  // In Firefox, `fill` sets the text in a way that React does not see.
  await member.getByLabel("Title").pressSequentially("From Firefox");
  await page.keyboard.press("Enter");
  await shows(titles(owner).first(), ["From Firefox"]);
  await shows(page.locator("[aria-busy=true]"), []);
  await assertGainedOnce(states, "From Firefox");
  await owner.getByRole("switch", { name: "Website" }).click();
  await member.getByText("No projects").waitFor();
  assert.deepEqual(page.problems, []);
});
