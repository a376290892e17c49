// Starts the chat with a throw-away PostgreSQL and daemon. Your own app has real ones, and needs none of this.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startPostgres } from "@lqrouter/dev/postgres";
import pg from "pg";
import { Daemon } from "../../launcher/daemon.js";
import { beforeExit, exit } from "../../launcher/exit.js";
import { serve } from "../../launcher/serve.js";
import { createApp } from "./app.js";

const [command, ...flags] = process.argv.slice(2);
if (command && command !== "generate") throw new Error("Give no argument, or: generate [--check]");

const path = (name: string) => join(import.meta.dirname, "..", name);
const password = randomUUID();
const key = Buffer.from(randomUUID());

const postgres = await startPostgres(password);
beforeExit(() => postgres.stop());
const urlOf = (role: string) => `postgres://${role}:${password}@127.0.0.1:${postgres.port}/postgres`;
await postgres.sql(readFileSync(path("database/schema.sql"), "utf8"));
await postgres.sql(readFileSync(path("database/seed.sql"), "utf8"));
await postgres.sql(`ALTER ROLE chat PASSWORD '${password}'; ALTER ROLE lqrouter PASSWORD '${password}'`);

const daemon = new Daemon({ LQROUTER_FOLLOW__URL: urlOf("lqrouter"), LQROUTER_QUERIES__FOLDER: path("queries") });
copyFileSync(path("config.toml"), join(daemon.folder, "config.toml"));
writeFileSync(join(daemon.folder, "token.key"), key);

if (command === "generate") {
  const [code] = (await once(daemon.run(command, path("src/queries.ts"), ...flags), "exit")) as [number | null];
  await exit(code ?? 1);
}

await daemon.start();
const pool = new pg.Pool({ connectionString: urlOf("chat") });
// An idle connection that breaks is replaced when one is next needed.
pool.on("error", () => {});
await serve(createApp({ pool, lqrouter: daemon.url.href, key }), daemon);
console.log(`To change its data yourself: psql ${urlOf("postgres")}`);
