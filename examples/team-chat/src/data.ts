// What the chat reads and writes. Reads are lqrouter's named queries, and writes go to our own API.
import { change, type Client, named } from "lqrouter";
import type { Queries } from "./queries.js";

export const q = named<Queries>();
export type User = Queries["me"]["row"];
export type Message = Queries["messages"]["row"];

/** How many messages a channel opens with, and how many "Older messages" adds. */
export const PAGE = 30;
/** As in database/schema.sql. */
export const LONGEST_MESSAGE = 2000;

/** Both writes are safe to repeat, so a request that gets no reply is sent again until the client gives up. */
const post = (path: string, body: object) => async (signal: AbortSignal) => {
  while (!signal.aborted) {
    const response = await fetch(path, { method: "POST", body: JSON.stringify(body), signal }).catch(() => undefined);
    if (response) return response;
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
};

/** The message shows at once. It is saved once, however often it is sent with this `id`. */
export function send(db: Client, me: User, channel: string, { id, body }: { id: string; body: string }) {
  const message = { id, body, sent_at: new Date(), author_id: me.id, author: me.name };
  const added = change(q.messages, (rows, [shown, limit]) =>
    shown !== channel || rows.some((row) => row.id === id) ? rows : [message, ...rows].slice(0, Number(limit)),
  );
  return db.write(post("/api/send", { id, channel, body }), { creates: id, optimistic: [added] });
}

/** Marks a channel as read, up to that message. */
export function markRead(db: Client, channel: string, id: string) {
  const cleared = change(q.channels, (rows) => rows.map((row) => (row.id === channel ? { ...row, unread: 0 } : row)));
  return db.write(post("/api/read", { id }), { optimistic: [cleared] });
}
