// What the examples' tests share: running one, and recording what its page renders and stores.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { BINARY } from "./daemon.js";
import { eventually } from "./wait.js";

/** Runs an example's built server, as its `run` does. */
export function spawnExample(script, args = [], port = 0) {
  const env = { ...process.env, PORT: port, LQROUTER_BINARY: BINARY };
  return spawn(process.execPath, [script, ...args], { env, stdio: ["ignore", "pipe", "inherit"] });
}

/** Resolves once it serves. Call `stop()` when done. */
export async function startExample(script, port) {
  const child = spawnExample(script, [], port);
  const exited = once(child, "exit");
  // A test file that fails while it is loading runs no `after` hooks.
  process.on("exit", () => child.kill());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const nextLine = async () => (await lines.next()).value ?? assert.fail("The example has exited");
  const url = (await nextLine()).replace("Open ", "");
  return {
    url,
    port: Number(new URL(url).port),
    nextLine,
    /** `kill` or `start`. */
    daemon: async (action) => assert.ok((await fetch(`${url}/daemon/${action}`, { method: "POST" })).ok),
    async stop() {
      child.kill();
      await exited;
    },
  };
}

export const shows = (locator, texts) =>
  eventually(async () => assert.deepEqual(await locator.allTextContents(), texts));

/**
 * From the page's next load on, notes the texts that each of the named `selectors` matches, after every change to the
 * DOM. Gives a function that takes what was noted since its last call: for each name, the successive lists of texts.
 * That fails if any had a duplicate.
 */
export async function record(page, selectors) {
  await page.addInitScript((selectors) => {
    window.recorded = {};
    const note = () => {
      // Half-parsed HTML is not a state of the app.
      if (document.readyState === "loading") return;
      for (const [name, selector] of Object.entries(selectors)) {
        const texts = Array.from(document.querySelectorAll(selector), (element) => element.textContent);
        const states = (window.recorded[name] ??= []);
        if (JSON.stringify(states.at(-1)) !== JSON.stringify(texts)) states.push(texts);
      }
    };
    new MutationObserver(note).observe(document, {
      subtree: true,
      childList: true,
      characterData: true,
      attributes: true,
    });
    document.addEventListener("readystatechange", note);
  }, selectors);

  return async () => {
    const recorded = await page.evaluate(() => {
      const taken = window.recorded;
      // The next record starts with the present state.
      window.recorded = Object.fromEntries(Object.entries(taken).map(([name, states]) => [name, states.slice(-1)]));
      return taken;
    });
    for (const texts of Object.values(recorded).flat()) assert.deepEqual(texts, [...new Set(texts)], "A duplicate");
    return recorded;
  };
}

/** Everything in the page's IndexedDB and web storage, as text. With a name, that one database. */
export const stored = (page, only) =>
  page.evaluate(async (only) => {
    const resultOf = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const parts = [JSON.stringify([{ ...localStorage }, { ...sessionStorage }])];
    for (const { name } of await indexedDB.databases()) {
      if (only && name !== only) continue;
      const database = await resultOf(indexedDB.open(name));
      for (const store of database.objectStoreNames) {
        const values = await resultOf(database.transaction(store).objectStore(store).getAll());
        parts.push(...values.map((it) => (ArrayBuffer.isView(it) ? new TextDecoder().decode(it) : JSON.stringify(it))));
      }
      database.close();
    }
    return parts.join("\n");
  }, only);
