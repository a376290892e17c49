// The whole chat: the list of channels, and the one that is open. The server renders it too.
import type { Client, Status } from "lqrouter";
import { useLive } from "lqrouter/react";
import { type MouseEvent, useEffect, useState } from "react";
import { Avatar } from "./Avatar.js";
import { Composer } from "./Composer.js";
import { q } from "./data.js";
import { useIsVisible } from "./hooks.js";
import { Messages } from "./Messages.js";

export interface Route {
  channel: string;
  /** The rows that the server has read for the first page. */
  snapshot?: string[];
}

export const channelIn = (search: string) => new URLSearchParams(search).get("channel") ?? "general";

const LABELS: Record<Status, string> = {
  loading: "Connecting",
  cached: "Catching up",
  live: "Live",
  stale: "Behind",
  reconnecting: "Reconnecting",
  error: "Failed",
};

export function App({ db, first }: { db: Client; first: Route }) {
  const [{ channel, snapshot }, setRoute] = useState(first);
  const [me] = useLive(db, q.me(), { snapshot }).rows;
  const { rows: channels, status, error } = useLive(db, q.channels(), { snapshot });
  const open = channels.find(({ id }) => id === channel);

  const showAddress = () => setRoute({ channel: channelIn(location.search) });
  useEffect(() => {
    addEventListener("popstate", showAddress);
    return () => removeEventListener("popstate", showAddress);
  }, []);
  const follow = (event: MouseEvent<HTMLAnchorElement>) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, "", event.currentTarget.href);
    showAddress();
  };

  // What arrives in the open channel is read at once, so it is counted only while the tab is hidden.
  const isVisible = useIsVisible();
  const unread = channels.reduce((sum, row) => sum + (row === open && isVisible ? 0 : row.unread), 0);
  useEffect(() => void (document.title = `${unread ? `(${unread}) ` : ""}Team chat`), [unread]);

  return (
    <>
      <h1>Team chat</h1>
      <nav aria-label="Channels">
        {channels.map(({ id, unread }) => (
          <a key={id} href={`?channel=${encodeURIComponent(id)}`} aria-current={id === channel} onClick={follow}>
            <span>{id}</span>
            {id !== channel && unread > 0 && <b aria-label={`${unread} unread`}>{unread}</b>}
          </a>
        ))}
      </nav>
      <form className="account" method="post" action="/sign-out">
        {me && <Avatar name={me.name} />}
        <span>{me?.name}</span>
        <button>Sign out</button>
      </form>
      <main>
        <header>
          <h2>{open && `# ${open.id}`}</h2>
          <p>{open?.topic}</p>
          <span role="status" className={status}>
            {LABELS[status]}
          </span>
        </header>
        {open && me ? (
          <Messages key={channel} db={db} me={me} channel={channel} snapshot={snapshot} />
        ) : (
          <p className="note">{status === "live" ? "You are not in this channel." : (error?.message ?? "Loading…")}</p>
        )}
        {me && <Composer db={db} me={me} channel={channel} />}
      </main>
    </>
  );
}
