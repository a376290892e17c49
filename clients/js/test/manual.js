// The examples of docs/client.md, as files.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { REPOSITORY } from "@lqrouter/dev/daemon";

/** Writes each block of code under the name in its first line, with `url` as the daemon's. Gives the names. */
export async function writeExamples(folder, url) {
  const page = await readFile(join(REPOSITORY, "docs/client.md"), "utf8");
  const names = [];
  await mkdir(folder, { recursive: true });
  for (const [, code] of page.matchAll(/^```(?:js|tsx?|svelte)\n([^]*?)^```/gm)) {
    const [, name] = /^(?:\/\/|<!--) (\w+\.\w+)/.exec(code);
    await writeFile(join(folder, name), code.replaceAll("ws://127.0.0.1:8000", url));
    names.push(name);
  }
  return names;
}
