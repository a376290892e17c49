// The examples of docs/client.md, as files, and the daemon that its guide takes.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { REPOSITORY } from "@lqrouter/dev/daemon";
import { startSidecar } from "@lqrouter/dev/sidecar";

const page = await readFile(join(REPOSITORY, "docs/client.md"), "utf8");

/** Writes each block of code under the name in its first line, with `url` as the daemon's. Gives the names. */
export async function writeExamples(folder, url) {
  const names = [];
  await mkdir(folder, { recursive: true });
  for (const [, code] of page.matchAll(/^```(?:js|tsx?|svelte)\n([^]*?)^```/gm)) {
    const [, name] = /^(?:\/\/|<!--) (\w+\.\w+)/.exec(code);
    await writeFile(join(folder, name), code.replaceAll("ws://127.0.0.1:8000", url));
    names.push(name);
  }
  return names;
}

/** Its users can run only the guide's queries. Each sees the messages that start with their name, or with "all". */
export function startGuide() {
  const blocks = [...page.matchAll(/^```pgsql\n-- (.*)\n([^]*?)^```/gm)];
  return startSidecar(
    `CREATE TABLE messages (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), channel_id int NOT NULL, body text NOT NULL,
       sent_at timestamptz NOT NULL DEFAULT clock_timestamp());
     GRANT SELECT ON messages TO member;
     ALTER TABLE messages ENABLE ROW LEVEL SECURITY;
     CREATE POLICY own ON messages USING (split_part(body, ' ', 1) IN ('all', current_setting('request.jwt.claim.sub')))`,
    'queries = { folder = "queries", only_named = true }',
    Object.fromEntries(blocks.map(([, path, text]) => [path, text])),
  );
}
