// Serves an example and its daemon at one address, as a reverse proxy would in production.
// The examples ask for no password, so it listens on loopback only.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import type { Daemon } from "./daemon.js";
import { exit } from "./exit.js";

type App = (request: IncomingMessage, response: ServerResponse) => Promise<unknown>;

export async function serve(app: App, daemon: Daemon): Promise<void> {
  async function answer(request: IncomingMessage, response: ServerResponse) {
    const route = `${request.method} ${request.url}`;
    if (!isOwn(request)) response.writeHead(403).write("Open this example at 127.0.0.1 or localhost");
    else if (route === "POST /daemon/kill") await daemon.kill();
    else if (route === "POST /daemon/start") await daemon.start();
    else return app(request, response);
    response.end();
  }

  const server = createServer((request, response) => {
    answer(request, response).catch((error) => {
      console.error(error);
      if (!response.headersSent) response.writeHead(500, { "Content-Type": "text/plain" });
      response.end("The server failed");
    });
  });
  server.on("upgrade", (request, socket) => (isOwn(request) ? forward(request, socket, daemon) : socket.destroy()));
  try {
    await once(server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1"), "listening");
  } catch (error) {
    console.error(`${String(error)}. Set PORT to a free port.`);
    return exit(1);
  }
  console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}`);
}

/** Pages of other sites can reach loopback too. */
function isOwn({ headers: { host = "", origin } }: IncomingMessage): boolean {
  return /^(127\.0\.0\.1|localhost)(:\d+)?$/.test(host) && (!origin || origin === `http://${host}`);
}

/** Hands a WebSocket on to the daemon. */
function forward(request: IncomingMessage, socket: Duplex, daemon: Daemon): void {
  const upstream = connect({ host: daemon.url.hostname, port: Number(daemon.url.port), noDelay: true });
  const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${String(value)}\r\n`);
  upstream.write(`GET /rpc HTTP/1.1\r\n${headers.join("")}\r\n`);
  pipeline(socket, upstream, socket, () => socket.destroy());
}
