// The example as its README has it, in Chromium. The tests are steps of one visit.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { launchBrowser, openPage } from "@lqrouter/dev/browser";
import { BINARY } from "@lqrouter/dev/daemon";
import { eventually } from "@lqrouter/dev/wait";

const server = spawn(process.execPath, [join(import.meta.dirname, "../dist/server.js"), BINARY], {
  env: { ...process.env, PORT: "0" },
  stdio: ["ignore", "pipe", "inherit"],
});
process.on("uncaughtExceptionMonitor", () => server.kill());
after(() => server.kill());
const [greeting] = await once(createInterface(server.stdout), "line");
const browser = await launchBrowser();
after(() => browser.close());
const page = await openPage(browser, greeting.replace("Open ", ""));

const [owner, member] = ["Owner", "Member"].map((name) => page.getByRole("region", { name, exact: true }));
const top = (board) => board.getByRole("list", { name: "Top five" }).locator(".title");
const counts = (board) => board.getByRole("definition");
const shows = (locator, texts) => eventually(async () => assert.deepEqual(await locator.allTextContents(), texts));
const hasFocus = (locator) => locator.and(page.locator(":focus")).waitFor();

async function add(board, title) {
  await board.getByLabel("Title").fill(title);
  await board.getByRole("button", { name: "Add", exact: true }).press("Enter");
}

test("the two users see different rows, fields and counts", async () => {
  await shows(counts(owner), ["8", "2", "$16,250"]);
  await shows(counts(member), ["6", "1", "Owner only"]);
  await shows(top(owner).nth(1), ["Close the quarter"]);
  await shows(top(member).nth(1), ["Search ignores accents"]);
  assert.deepEqual([await top(owner).count(), await top(member).count()], [5, 5]);
  assert.doesNotMatch(await member.innerText(), /\$|Finance/);
});

test("a title that is markup stays text, on both boards", async () => {
  const markup = `<img src=x onerror="alert(1)"></li><script>alert('2')</script>`;
  await add(member, markup);
  for (const board of [owner, member]) await shows(top(board).first(), [markup]);
  await shows(counts(owner), ["9", "2", "$16,250"]);
  await hasFocus(member.getByRole("button", { name: "Add", exact: true, disabled: true }));
  assert.equal(await page.locator("#app img, #app script").count(), 0);
});

test("closing and raising issues moves both windows", async () => {
  await owner.getByRole("checkbox", { name: "Checkout fails" }).press("Space");
  await shows(counts(member), ["6", "2", "Owner only"]);
  await hasFocus(owner.getByRole("list", { name: "Top five" }));
  await shows(top(member).last(), ["Reword the sign-up email"]);
  for (const priority of ["4", "5", "6"]) {
    await member.getByRole("button", { name: "Raise Reword" }).click();
    await shows(member.getByRole("listitem").filter({ hasText: "Reword" }).locator("b"), [priority]);
  }
  await shows(top(member).nth(2), ["Reword the sign-up email"]);
  await shows(top(owner).filter({ hasText: "Reword" }), ["Reword the sign-up email"]);
});

test("removing the member clears their board, and letting them in fills it", async () => {
  await owner.getByRole("switch", { name: "Website" }).click();
  await member.getByText("No projects").waitFor();
  await owner.getByRole("switch", { name: "Finance" }).click();
  await shows(top(member), ["Close the quarter", "Renew the hosting contract"]);
  assert.doesNotMatch(await member.innerText(), /\$|Website/);
});

test("both boards keep their rows while the daemon is down, and carry on after", async () => {
  // The outage is short, so the page itself notes what it shows during it.
  await page.evaluate(() => {
    window.states = new Set();
    const note = (board) =>
      `${board.querySelector("[role=status]").textContent} ${board.querySelectorAll("li").length}`;
    const observer = new MutationObserver(() =>
      document.querySelectorAll("section").forEach((board) => window.states.add(note(board))),
    );
    observer.observe(document.body, { subtree: true, childList: true, characterData: true });
  });
  const states = () => page.evaluate(() => [...window.states].sort());
  await page.getByRole("button", { name: "Kill the daemon" }).press("Enter");
  await eventually(async () => assert.equal((await states()).length, 4));
  await shows(page.getByRole("status"), ["Live", "Live"]);
  assert.deepEqual(await states(), ["Live 3", "Live 8", "Reconnecting 3", "Reconnecting 8"]);
  await shows(page.locator(":focus"), ["Kill the daemon"]);
  await add(member, "After the restart");
  await shows(top(member).first(), ["After the restart"]);
  await shows(top(owner).filter({ hasText: "After" }), ["After the restart"]);
});

test("the first issue of an empty board can be added, and nothing went wrong on the way", async () => {
  for (const left of ["2", "1", "0"]) {
    await member.getByRole("list", { name: "Top five" }).getByRole("checkbox").first().click();
    await shows(counts(member).first(), [left]);
  }
  await add(member, "Start again");
  await shows(top(member), ["Start again"]);
  assert.deepEqual([page.problems, await page.getByRole("alert").count()], [[], 0]);
});
