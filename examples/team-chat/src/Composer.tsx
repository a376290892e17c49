// The form that sends a message. Each channel keeps its draft, and gets it back if sending fails.
import type { Client } from "lqrouter";
import { type SyntheticEvent, useState } from "react";
import { LONGEST_MESSAGE, send, type User } from "./data.js";
import { useIsHydrated } from "./hooks.js";

export function Composer({ db, me, channel }: { db: Client; me: User; channel: string }) {
  const [drafts, setDrafts] = useState(new Map<string, string>());
  const [failed, setFailed] = useState<{ id: string; channel: string; body: string; reason: string }>();
  const draft = drafts.get(channel) ?? "";
  const body = draft.trim();
  const edit = (change: (draft: string) => string) =>
    setDrafts((all) => new Map(all).set(channel, change(all.get(channel) ?? "")));

  const submit = (event: SyntheticEvent) => {
    event.preventDefault();
    if (!body) return;
    // A message whose reply was lost may have been saved. With the same id, a second try cannot double it.
    const id = failed?.channel === channel && failed.body === body ? failed.id : crypto.randomUUID();
    setFailed(undefined);
    edit(() => "");
    send(db, me, channel, { id, body }).catch((error: Error) => {
      setFailed({ id, channel, body, reason: error.message });
      edit((typedSince) => `${body} ${typedSince}`.trim());
    });
  };

  return (
    <form className="composer" onSubmit={submit}>
      {failed && (
        <p role="alert">
          Sending to #{failed.channel} failed. {failed.reason}
        </p>
      )}
      <input
        aria-label="Message"
        placeholder={`Message #${channel}`}
        dir="auto"
        autoComplete="off"
        maxLength={LONGEST_MESSAGE}
        readOnly={!useIsHydrated()}
        value={draft}
        onChange={({ target: { value } }) => edit(() => value)}
      />
      <button aria-disabled={!body}>Send</button>
    </form>
  );
}
