// A TCP proxy on loopback that misbehaves on request, as networks do.
import { once } from "node:events";
import { connect, createServer } from "node:net";

/** `target` is whatever has a `port`: a daemon, or PostgreSQL. */
export async function startProxy(target) {
  const links = new Set();
  const stall = (link) => Object.assign(link, { isDeaf: true, sends: false });
  const server = createServer({ noDelay: true }, (client) => {
    proxy.connections++;
    if (proxy.refuses) return client.destroy();
    const upstream = connect({ port: target.port, host: "127.0.0.1", noDelay: true });
    const link = { sends: true, allowance: Infinity, end: () => [client, upstream].forEach((side) => side.destroy()) };
    links.add(link);
    if (proxy.stallsNew) stall(link);
    client.on("data", (chunk) => {
      if (link.sends) upstream.write(chunk);
    });
    upstream.on("data", (chunk) => {
      if (link.isDeaf) return;
      const part = chunk.subarray(0, link.allowance);
      link.allowance -= part.length;
      proxy.received += part.length;
      client.write(part);
      if (link.allowance === 0) client.end(link.end);
    });
    for (const side of [client, upstream]) side.on("error", () => {});
    upstream.on("close", () => link.isDeaf || client.end());
    client.on("close", () => {
      links.delete(link);
      link.end();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxy = {
    port: server.address().port,
    url: `ws://127.0.0.1:${server.address().port}/rpc`,
    /** How many clients have dialled, and the bytes that they were sent. */
    connections: 0,
    received: 0,
    /** While true, new connections are dropped, or stalled. */
    refuses: false,
    stallsNew: false,
    /** Breaks the open connections. */
    cut: () => links.forEach((link) => link.end()),
    /** Breaks them once they have been sent this many more bytes, which may be in the middle of a frame. */
    cutAfter: (bytes) => links.forEach((link) => (link.allowance = bytes)),
    /** Requests still reach the daemon, but nothing comes back. */
    deafen: () => links.forEach((link) => (link.isDeaf = true)),
    /** The open connections stay open, and carry nothing either way. */
    stall: () => links.forEach(stall),
    stop() {
      proxy.cut();
      server.close();
    },
  };
  return proxy;
}
