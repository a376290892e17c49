// The example's back end. A real one would sign its users in, and leave the daemon to a process manager.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient, RecordId } from "lqrouter";
import { Daemon } from "./daemon.js";

/** Long enough to see that the rows stay on screen. */
const DOWNTIME = 2000;

const binary = process.argv[2];
if (!binary) throw new Error("Give the path of the lqrouter binary, or use examples/issue-board/run");
const path = (name: string) => join(import.meta.dirname, "..", name);
const read = (name: string) => readFile(path(name), "utf8");

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit());
const daemon = new Daemon(binary, path("../../migrations/schema"));
await daemon.start();
const signin = { user: "root", pass: daemon.password };
const root = createClient({ url: daemon.url, signin, namespace: "app", database: "app", maxRetryDelay: 500 });
await root.query(await read("server/seed.surql"));

let restarting: Promise<void> | undefined;
async function restart() {
  await daemon.kill();
  await sleep(DOWNTIME);
  await daemon.start();
}

const token = (user: string) => root.call<string>("token", new RecordId("users", user));
const routes = new Map<string, [type: string, answer: () => Promise<string | void>]>([
  ["GET /", ["text/html", async () => (await read("dist/index.html")).replace("DAEMON_URL", daemon.url)]],
  ["GET /main.js", ["text/javascript", () => read("dist/main.js")]],
  ["GET /style.css", ["text/css", () => read("dist/style.css")]],
  ["GET /token/owner", ["text/plain", () => token("owner")]],
  ["GET /token/member", ["text/plain", () => token("member")]],
  ["POST /restart", ["text/plain", () => (restarting ??= restart().finally(() => (restarting = undefined)))]],
]);

const server = createServer((request, response) => {
  const route = routes.get(`${request.method} ${request.url?.split("?")[0]}`);
  if (!route) return void response.writeHead(404).end("Not found");
  route[1]().then(
    (body) => response.writeHead(200, { "Content-Type": `${route[0]}; charset=utf-8` }).end(body ?? ""),
    (error) => response.writeHead(503, { "Content-Type": "text/plain" }).end(String(error)),
  );
});
try {
  await once(server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1"), "listening");
} catch (error) {
  console.error(`${String(error)}. Set PORT to a free port.`);
  process.exit(1);
}
console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}`);
