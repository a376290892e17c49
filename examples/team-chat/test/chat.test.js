// The example as its README has it, with two users. The tests are steps of one visit, and check every rendered state.
import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { after, test } from "node:test";
import { launchBrowser, launchFirefox, openPage } from "@lqrouter/dev/browser";
import { record, shows, spawnExample, startExample, stored } from "@lqrouter/dev/example";
import { eventually } from "@lqrouter/dev/wait";
import { createClient, sql } from "lqrouter";
import pg from "pg";

const SCRIPT = join(import.meta.dirname, "../dist/demo.js");
const [chat, chromium] = await Promise.all([startExample(SCRIPT), launchBrowser()]);
const postgres = new pg.Client((await chat.nextLine()).split("psql ")[1]);
await postgres.connect();
after(() => postgres.end().then(() => Promise.all([chromium.close(), chat.stop()])));

class Visitor {
  static async open(browser, name, options) {
    const visitor = new Visitor();
    const page = (visitor.page = await openPage(browser, "about:blank", options));
    visitor.messages = page.locator("li p");
    visitor.input = page.getByRole("textbox", { name: "Message" });
    visitor.states = await record(page, { messages: "li p", channels: "nav a", status: "[role=status]" });
    await page.goto(chat.url);
    await visitor.signIn(name);
    return visitor;
  }

  async signIn(name) {
    await this.page.getByRole("button", { name }).press("Enter");
    await this.isLive();
  }

  isLive = () => shows(this.page.getByRole("status"), ["Live"]);
  /** The messages that are shown, but not yet known to be saved. */
  hasPending = (texts) => shows(this.page.locator("li[aria-busy=true] p"), texts);
  endsWith = (text) => shows(this.messages.last(), [text]);

  async go(channel, last) {
    await this.page.getByRole("link", { name: channel }).press("Enter");
    await this.endsWith(last);
  }

  async send(text) {
    await this.input.fill(text);
    await this.input.press("Enter");
  }

  /** Starts the record afresh, and gives the present messages. */
  mark = async () => (await this.states()).messages.at(-1);
  /** Since the last call, the list of messages has been exactly these. */
  saw = async (...lists) => assert.deepEqual((await this.states()).messages, lists);

  /** The next message reaches the API, whose reply then waits for `act` to pass it on or drop it. */
  onNextReply(act) {
    return new Promise((resolve, reject) => {
      const handle = (route) => route.fetch().then((response) => act(route, response));
      this.page.route("**/api/send", (route) => handle(route).then(resolve, reject), { times: 1 });
    });
  }
}

const ada = await Visitor.open(chromium, "Ada");
const ben = await Visitor.open(chromium, "Ben", { viewport: { width: 400, height: 700 }, colorScheme: "dark" });
const timesSaved = async (body) => (await postgres.query("SELECT FROM messages WHERE body = $1", [body])).rowCount;

test("the server renders each user's own rows, and the browser keeps them on screen", async () => {
  const { messages, channels, status } = await ben.states();
  assert.deepEqual(status, [["Catching up"], ["Live"]]);
  assert.deepEqual(channels, [["general", "news1", "releases2"]]);
  assert.deepEqual(
    messages.map((list) => list.length),
    [6],
  );
  await shows(ada.page.getByRole("link"), ["general", "hiring1", "news", "releases2"]);

  const html = async ({ page }) => (await page.request.get(`${chat.url}/?channel=hiring`)).text();
  assert.match(await html(ada), /I will send the offer/);
  assert.match(await html(ben), /Ben Lindqvist/);
  assert.doesNotMatch(await html(ben), /offer/);
});

test("a message shows before it is sent, and becomes the real row in place", async () => {
  const [before] = await Promise.all([ada.mark(), ben.mark()]);
  const request = new Promise((resolve) => ada.page.route("**/api/send", resolve, { times: 1 }));
  await ada.send("First");
  await ada.send("Second");
  await ada.hasPending(["First", "Second"]);
  const element = await ada.messages.last().elementHandle();
  assert.equal(await timesSaved("First"), 0);

  await (await request).continue();
  await Promise.all([ada.hasPending([]), ben.endsWith("Second")]);
  await ada.saw(before, [...before, "First"], [...before, "First", "Second"]);
  assert.deepEqual(await ben.mark(), [...before, "First", "Second"]);
  assert.ok(await element.evaluate((it) => it.isConnected));
});

test("a real row that comes before the API's reply is no duplicate", async () => {
  const before = await ada.mark();
  const replied = ada.onNextReply(async (route, response) => {
    await ben.endsWith("Early");
    await ben.send("Answer");
    await ada.endsWith("Answer");
    await route.fulfill({ response });
  });
  await ada.send("Early");
  await replied;
  await ada.saw(before, [...before, "Early"], [...before, "Early", "Answer"]);
});

test("markup stays text, live and in the server's page, and a long word fits 400 px", async () => {
  const markup = `"></div><img src=x onerror="alert(1)"><script>alert(2)</script>$&${"w".repeat(200)}`;
  await ada.send(markup);
  await ben.endsWith(markup);
  await ben.page.reload();
  await ben.isLive();
  await ben.endsWith(markup);
  assert.equal(await ben.page.locator("body img, body script").count(), 0);
  const overflows = (all) => all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.tagName);
  assert.deepEqual(await ben.page.locator("html, [role=log]").evaluateAll(overflows), []);
});

test("a message that a policy refuses is taken back, with the reason and the draft", async () => {
  await ben.go("news", "The office is closed on Friday.");
  const before = await ben.mark();
  await ben.send("And on Monday");
  await shows(ben.page.getByRole("alert"), ["Sending to #news failed. You may not post there."]);
  await ben.saw(before, [...before, "And on Monday"], before);
  assert.equal(await ben.input.inputValue(), "And on Monday");
  assert.equal(await timesSaved("And on Monday"), 0);
  assert.match(ben.page.problems.splice(0).join(), /^[^,]*403/);
});

test("the unread count rises in other channels, and reading clears it for good", async () => {
  await shows(ben.page.getByRole("link"), ["general", "news", "releases2"]);
  await ada.send("Are you there?");
  await shows(ben.page.getByRole("link", { name: "general" }), ["general1"]);
  assert.equal(await ben.page.title(), "(3) Team chat");
  await ben.states();
  await ben.go("general", "Are you there?");
  await ben.go("releases", "Version 1.70 is out.");
  const { channels } = await ben.states();
  assert.deepEqual(channels.map(String), [
    "general1,news,releases2",
    "general,news,releases2",
    "general,news,releases",
  ]);
  const unread =
    "SELECT FROM members JOIN messages USING (channel_id) WHERE user_id = 'ben' AND author_id <> 'ben' AND sent_at > read_at";
  await eventually(async () => assert.equal((await postgres.query(unread)).rowCount, 0));
});

test("older messages are added above, and only they are sent", async () => {
  const { page } = ben;
  let received = "";
  page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => (received += payload)));
  await page.reload();
  await ben.isLive();
  for (const first of ["Version 1.11 is out.", "Version 1.1 is out."]) {
    await page.getByRole("button", { name: "Older messages" }).press("Enter");
    await shows(ben.messages.first(), [first]);
  }
  await page.getByText("This is the start of #releases.").waitFor();
  assert.deepEqual(
    (await ben.states()).messages.map((list) => list.length),
    [30, 60, 70],
  );
  // The first 30 came in the page.
  await eventually(() => assert.equal(received.match(/Version 1\.\d+ is out/g).length, 40));
  assert.equal(await page.locator(":focus").getAttribute("role"), "log");
  await page.goBack();
  await ben.endsWith("Are you there?");
});

test("a message whose reply is lost is sent again, and saved once", async () => {
  const before = await ada.mark();
  const dropped = ada.onNextReply((route) => route.abort("connectionreset"));
  const again = ada.page.waitForResponse("**/api/send");
  await ada.send("Only once");
  await Promise.all([dropped, again, ben.endsWith("Only once"), ada.hasPending([])]);
  await ada.saw(before, [...before, "Only once"]);
  assert.equal(await timesSaved("Only once"), 1);
});

test("a message that is cut off by a killed daemon stays on screen until the real row is there", async () => {
  const [before] = await Promise.all([ada.mark(), ben.mark()]);
  const request = new Promise((resolve) => ada.page.route("**/api/send", resolve, { times: 1 }));
  await ada.send("Cut off");
  const route = await request;
  await chat.daemon("kill");
  await route.continue();
  await eventually(async () => assert.equal(await timesSaved("Cut off"), 1));
  await shows(ada.page.getByRole("status"), ["Reconnecting"]);
  await ada.hasPending(["Cut off"]);

  await chat.daemon("start");
  await Promise.all([ada.hasPending([]), ben.endsWith("Cut off"), ada.isLive()]);
  for (const visitor of [ada, ben]) await visitor.saw(before, [...before, "Cut off"]);
});

test("with the daemon down, a reload shows the cache, and then catches up", async () => {
  const before = await ada.mark();
  await eventually(async () => assert.match(await stored(ada.page), /Cut off/));
  await chat.daemon("kill");
  await postgres.query("INSERT INTO messages VALUES (gen_random_uuid(), 'general', 'chi', 'Meanwhile')");
  await ada.page.reload();
  await ada.endsWith("Cut off");
  await shows(ada.page.getByRole("status"), ["Catching up"]);
  await chat.daemon("start");
  await ada.endsWith("Meanwhile");
  await ada.saw([], before, [...before, "Meanwhile"]);
});

test("after a change of user, none of the first one's rows is shown or stored", async () => {
  const { page } = ada;
  await ada.go("hiring", "Agreed. I will send the offer today.");
  await eventually(async () => assert.match(await stored(page), /send the offer/));
  const opening = page.waitForEvent("popup");
  await page.evaluate(() => void window.open(location.href));
  const otherTab = await opening;
  await shows(otherTab.getByRole("status"), ["Live"]);

  await page.getByRole("button", { name: "Sign out" }).press("Enter");
  await otherTab.getByText("Who are you?").waitFor();
  await otherTab.close();
  await eventually(async () => assert.doesNotMatch(await stored(page), /offer|hiring|Ada|Meanwhile/));

  await ada.signIn("Ben");
  await page.evaluate(() => [history.pushState(null, "", "?channel=hiring"), dispatchEvent(new Event("popstate"))]);
  await page.getByText("You are not in this channel.").waitFor();
  await eventually(async () => assert.match(await stored(page), /Meanwhile/));
  assert.doesNotMatch(JSON.stringify(await ada.states()) + (await stored(page)), /offer|hiring/);
});

test("a user can run only the named queries, and the API refuses what is wrong", async (t) => {
  const { request } = ben.page;
  const db = createClient({ url: chat.url, token: await (await request.get(`${chat.url}/token`)).text() });
  t.after(() => db.close());
  await assert.rejects(db.query(sql`SELECT * FROM users`), { kind: "forbidden" });

  const status = async (data, headers) => (await request.post(`${chat.url}/api/send`, { data, headers })).status();
  const message = { id: crypto.randomUUID(), channel: "general", body: "Hello" };
  assert.equal(await status({ ...message, channel: "hiring" }), 403);
  assert.equal(await status(message, { Origin: "http://other.example" }), 403);
  assert.equal(await status({ ...message, body: "x".repeat(2001) }), 400);
  assert.equal(await status({ ...message, body: "x".repeat(30_000) }), 413);
  assert.equal(await status({ ...message, id: "7" }), 400);
  assert.equal(await status("null"), 400);
  assert.equal((await request.get(`${chat.url}/?channel=constructor`)).status(), 200);
  assert.equal((await fetch(`${chat.url}/token`)).status, 401);
  assert.deepEqual([ada.page.problems, ben.page.problems], [[], []]);
});

test("the main path works in Firefox", async (t) => {
  const firefox = await launchFirefox();
  t.after(() => firefox.close());
  const chi = await Visitor.open(firefox, "Chi");
  const { messages } = await chi.states();
  const [before] = messages;
  assert.deepEqual([messages.length, before.at(-1)], [1, "Meanwhile"]);

  // In Firefox, `fill` sets the text in a way that React does not see.
  await chi.input.pressSequentially("From Firefox");
  await chi.input.press("Enter");
  await Promise.all([ben.endsWith("From Firefox"), chi.hasPending([])]);
  await ben.send("To Firefox");
  await chi.endsWith("To Firefox");
  const now = [...before, "From Firefox", "To Firefox"];
  await chi.saw(before, now.slice(0, -1), now);

  await eventually(async () => assert.match(await stored(chi.page), /To Firefox/));
  await chat.daemon("kill");
  await chi.page.reload();
  await chi.endsWith("To Firefox");
  await chat.daemon("start");
  await chi.isLive();
  await chi.saw([], now);

  await chi.page.getByRole("button", { name: "Sign out" }).click();
  await eventually(async () => assert.doesNotMatch(await stored(chi.page), /Firefox/));
  // Firefox words a failed connection in its own way.
  assert.deepEqual(
    chi.page.problems.filter((problem) => !problem.includes("ws://")),
    [],
  );
});

test("the generated types are up to date", async () => {
  assert.deepEqual(await once(spawnExample(SCRIPT, ["generate", "--check"]), "exit"), [0, null]);
});
