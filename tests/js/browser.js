// Headless Chromium and Firefox, driven by Playwright.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { PATIENCE } from "./wait.js";

const onPath = (name) =>
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);

/** The `chromium` on the PATH, or the browser that `CHROMIUM` names. Call `close()` when done. */
export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? onPath("chromium");
  if (!executablePath) throw new Error("There is no chromium on the PATH. Install it, or set CHROMIUM to a browser");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** The same for Firefox, or the one that `FIREFOX` names. A stock build is driven over WebDriver BiDi. */
export async function launchFirefox() {
  const executablePath = process.env.FIREFOX ?? onPath("firefox-esr") ?? onPath("firefox");
  if (!executablePath) throw new Error("There is no firefox-esr on the PATH. Install it, or set FIREFOX to a browser");
  // From 1.65 on, Playwright opens no page without a command that Firefox ESR 153 lacks, so this is an older one.
  const { firefox } = await import("playwright-for-firefox");
  return firefox.launch({ channel: "moz-firefox", executablePath });
}

/**
 * A page in a context of its own; `options` are Playwright's, such as `colorScheme` and `viewport`.
 * `page.problems` collects uncaught errors, dialogs and what the page logs as an error, but for failed connections.
 */
export async function openPage(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  page.setDefaultTimeout(PATIENCE);
  page.problems = [];
  page.on("pageerror", (error) => page.problems.push(String(error)));
  page.on("console", (message) => {
    const isOffline = /^WebSocket connection to|net::ERR_CONNECTION/.test(message.text());
    if (message.type() === "error" && !isOffline) page.problems.push(message.text());
  });
  page.on("dialog", (dialog) => {
    page.problems.push(`A dialog opened: ${dialog.message()}`);
    return dialog.dismiss();
  });
  await page.goto(url);
  return page;
}
