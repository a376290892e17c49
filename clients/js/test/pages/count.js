// Rendered both on the server and in the browser. `onCommit` hears each state that reaches the screen.
import { useLive } from "lqrouter/react";
import { createElement, useLayoutEffect } from "react";

export const IDS = "SELECT id FROM issues WHERE priority >= $least";

export function Count({ db, least, keepPrevious, onCommit }) {
  const query = least === null ? null : IDS;
  const { status, rows } = useLive(db, query, { least }, { keepPrevious });
  const text = `${status} ${rows.length}`;
  useLayoutEffect(() => void onCommit(text));
  return createElement("output", null, text);
}
