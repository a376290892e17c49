// A channel's latest messages. "Older messages" grows the window, and only the added rows are sent.
import type { Client } from "lqrouter";
import { useLive } from "lqrouter/react";
import { useEffect, useRef, useState } from "react";
import { Avatar } from "./Avatar.js";
import { markRead, type Message, PAGE, q, type User } from "./data.js";
import { useIsHydrated, useIsVisible } from "./hooks.js";

interface Props {
  db: Client;
  me: User;
  channel: string;
  snapshot?: string[];
}

export function Messages({ db, me, channel, snapshot }: Props) {
  const [limit, setLimit] = useState(PAGE);
  const { rows, keys, pending, status, error } = useLive(db, q.messages([channel, limit]), {
    snapshot,
    keepPrevious: true,
  });

  const isReading = useIsVisible() && status === "live";
  const lastReceived = rows.find((row) => row.author_id !== me.id)?.id;
  useEffect(() => {
    // If this fails, the messages simply stay unread.
    if (isReading && lastReceived) markRead(db, channel, lastReceived).catch(() => {});
  }, [db, channel, isReading, lastReceived]);

  // The log is laid out from the bottom, so 0 is its end. Sending a message goes there.
  const log = useRef<HTMLDivElement>(null);
  const sending = [...(pending ?? [])][0];
  useEffect(() => void (sending && log.current?.scrollTo(0, 0)), [sending]);

  const showOlder = () => {
    setLimit(rows.length + PAGE);
    // The button may go, and the keyboard would lose its place.
    log.current?.focus();
  };

  const items = rows.map((row, at) => (
    <Item key={keys[at]} message={row} before={rows[at + 1]} isPending={pending?.has(keys[at]!)} />
  ));
  return (
    <div ref={log} role="log" aria-label="Messages" tabIndex={0}>
      <ol>{items.reverse()}</ol>
      {rows.length >= limit || (status === "loading" && rows.length) ? (
        <button onClick={showOlder}>Older messages</button>
      ) : (
        <p className="note">
          {error?.message ?? (status === "loading" ? "Loading…" : `This is the start of #${channel}.`)}
        </p>
      )}
    </div>
  );
}

const TIME = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "numeric" });
const FIVE_MINUTES = 5 * 60_000;

function Item({ message, before, isPending }: { message: Message; before?: Message; isPending?: boolean }) {
  const { author, author_id, body, sent_at } = message;
  const continues = before?.author_id === author_id && +sent_at - +before.sent_at < FIVE_MINUTES;
  // The server does not know the user's time zone.
  const time = useIsHydrated() ? TIME.format(sent_at) : "";
  return (
    <li className={continues ? "continues" : undefined} aria-busy={isPending}>
      <Avatar name={author} />
      <header>
        <b>{author}</b> <time>{time}</time>
      </header>
      <p dir="auto">{body}</p>
    </li>
  );
}
