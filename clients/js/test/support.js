// A daemon for the whole file, and for each test a database, a proxy and clients of its own.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { after } from "node:test";
import { ROOT, startDaemon } from "@lqrouter/dev/daemon";
import { startProxy } from "@lqrouter/dev/proxy";
import { eventually } from "@lqrouter/dev/wait";
import { createClient } from "lqrouter";

export const KEY = "the key that signs the tests' tokens";
let databases = 0;

export async function sharedDaemon(config, files) {
  const daemon = await startDaemon(config, files);
  after(() => daemon.stop());
  return daemon;
}

export async function ownDaemon(t, config, files) {
  const daemon = await startDaemon(config, files);
  t.after(() => daemon.stop());
  return daemon;
}

export function sign(claims) {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const body = `${part({ alg: "HS256", typ: "JWT" })}.${part(claims)}`;
  return `${body}.${createHmac("sha256", KEY).update(body).digest("base64url")}`;
}

/** `admin` goes straight to the daemon. Clients from `connect` go through `proxy`, as system users by default. */
export async function setUp(t, daemon, schema = "DEFINE TABLE item") {
  const place = { namespace: "test", database: `db${++databases}` };
  const proxy = await startProxy(daemon);
  const open = (options) => {
    const client = createClient({ maxRetryDelay: 50, linger: 0, ...options });
    t.after(() => client.close());
    return client;
  };
  t.after(() => proxy.stop());
  const token = (claims, seconds = 3600) =>
    sign({ ns: place.namespace, db: place.database, exp: Math.ceil(Date.now() / 1000) + seconds, ...claims });
  const admin = open({ url: daemon.url, signin: ROOT, ...place });
  await admin.query(`
    DEFINE ACCESS service ON DATABASE TYPE JWT ALGORITHM HS256 KEY "${KEY}";
    DEFINE ACCESS member ON DATABASE TYPE RECORD WITH JWT ALGORITHM HS256 KEY "${KEY}";
    ${schema}`);
  return {
    admin,
    proxy,
    place,
    connect: (options) => open({ url: proxy.url, token: token({ ac: "service", rl: ["Owner"] }), ...options }),
    userToken: (id, seconds, claims) => token({ ac: "member", id, ...claims }, seconds),
  };
}

/** Leaves out each item that repeats the one before it. */
export const distinct = (items) => items.filter((item, at) => item !== items[at - 1]);

/** A promise that the test resolves by calling its `open`. */
export function gate() {
  let open;
  const promise = new Promise((resolve) => (open = resolve));
  return Object.assign(promise, { open });
}

/** Moves the client's clock. Its timers do not notice, as in a hidden tab. */
export function skipAhead(t, seconds) {
  const { now } = Date;
  t.mock.method(Date, "now", () => now() + seconds * 1000);
}

/** Subscribes to a query, or to a store given by itself. Keeps every result that the listener is given. */
export function watch(client, query, variables) {
  const seen = [];
  const keep = (result) => seen.push(result);
  const listen = () => (typeof query === "string" ? client.sync(query, variables, keep) : client.sync(query, keep));
  return {
    seen,
    stop: client.subscribe ? client.subscribe(keep) : listen(),
    /** Each different thing that was drawn of the rows, in order. */
    drawn: (draw) =>
      distinct(seen.filter(({ status }) => status !== "loading").map(({ rows }) => rows.map(draw).join())),
    get now() {
      return seen.at(-1);
    },
    reaches: (status) => eventually(() => (assert.equal(seen.at(-1).status, status), seen.at(-1))),
    shows: (rows) =>
      eventually(() =>
        assert.deepEqual({ status: seen.at(-1).status, rows: seen.at(-1).rows }, { status: "live", rows }),
      ),
  };
}

/** The daemon's own count of what is open. */
export async function openSubscriptions(daemon) {
  const metrics = await (await fetch(`${daemon.httpUrl}/metrics`)).text();
  return Number(/^lqrouter_subscriptions (\d+)/m.exec(metrics)[1]);
}

/** A seeded source of whole numbers below `limit`. */
export function seeded(seed) {
  return (limit) => Math.floor(((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32) * limit);
}
