// The example's back end. A real one would sign its users in, and leave the daemon to a process manager.
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { SignJWT } from "jose";
import { createClient } from "lqrouter";
import { Daemon } from "../../launcher/daemon.js";
import { serve } from "../../launcher/serve.js";

const path = (name: string) => join(import.meta.dirname, "..", name);
const read = (name: string) => readFile(path(name), "utf8");
const key = randomUUID();

const daemon = new Daemon({ LQROUTER_SCHEMA__MIGRATIONS: path("../../migrations/schema") });
await daemon.start();
const signin = { user: "root", pass: daemon.password };
const root = createClient({ url: daemon.url.href, signin, namespace: "app", database: "app" });
await root.query(`DEFINE ACCESS board ON DATABASE TYPE RECORD WITH JWT ALGORITHM HS256 KEY '${key}'`);
await root.query(await read("server/seed.surql"));
root.close();

const token = (user: string) =>
  new SignJWT({ ns: "app", db: "app", ac: "board", id: `users:${user}` })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("15m")
    .sign(Buffer.from(key));

const routes = new Map<string, [type: string, answer: () => Promise<string>]>([
  ["GET /", ["text/html", () => read("dist/index.html")]],
  ["GET /main.js", ["text/javascript", () => read("dist/main.js")]],
  ["GET /style.css", ["text/css", () => read("dist/style.css")]],
  ["GET /token/owner", ["text/plain", () => token("owner")]],
  ["GET /token/member", ["text/plain", () => token("member")]],
]);

await serve(async (request, response) => {
  const route = routes.get(`${request.method} ${request.url?.split("?")[0]}`);
  if (!route) return response.writeHead(404).end("Not found");
  const [type, answer] = route;
  const body = await answer();
  response.writeHead(200, { "Content-Type": `${type}; charset=utf-8`, "Cache-Control": "no-store" }).end(body);
}, daemon);
