// Steps through the console as a user takes them.
import assert from "node:assert/strict";
import { openPage } from "@lqrouter/dev/browser";
import { ROOT } from "@lqrouter/dev/daemon";
import { eventually } from "@lqrouter/dev/wait";

export async function signIn(page, { user, pass, ns, db } = ROOT) {
  await page.getByLabel("User", { exact: true }).fill(user);
  await page.getByLabel("Password").fill(pass);
  if (ns) {
    await page.getByText("Not a root user?").click();
    await page.getByLabel("Namespace").fill(ns);
    await page.getByLabel("Database").fill(db);
  }
  await page.keyboard.press("Enter");
}

export async function openConsole(browser, daemon, options, login) {
  const page = await openPage(browser, daemon.httpUrl, options);
  await signIn(page, login);
  await page.getByText("Connected", { exact: true }).waitFor({ state: "attached" });
  return page;
}

export const editor = (page) => page.getByRole("textbox", { name: "Query" });
export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const goTo = (page, name) => page.getByRole("navigation").getByRole("link", { name, exact: true }).click();

export async function run(page, text, as = "") {
  await page.locator("button[aria-disabled=false]").waitFor();
  await page.getByLabel("Run as").fill(as);
  await editor(page).fill(text);
  await page.keyboard.press("Control+Enter");
}

export const cells = (scope) =>
  scope
    .locator("tbody tr:not(.left)")
    .evaluateAll((rows) =>
      rows.map((row) => [...row.querySelectorAll(":scope > :not(.sign)")].map((cell) => cell.textContent)),
    );
export const shows = (page, name, rows) =>
  eventually(async () => assert.deepEqual(await cells(card(page, name)), rows));
export const says = (page, pattern) => page.getByRole("alert").filter({ hasText: pattern }).waitFor();
