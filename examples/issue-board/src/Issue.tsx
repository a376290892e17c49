// One issue.
import type { Client } from "lqrouter";
import { memo } from "react";
import type { IssueRow } from "./queries.js";
import type { Track } from "./useSaving.js";
import { raise, toggle } from "./writes.js";

export const money = (amount: number) =>
  amount.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: 0 });

/** A change may take the issue out of its list, which then gets the focus, or else the keyboard would lose its place. */
const handOnFocus = (item: HTMLLIElement) => () => {
  if (item.contains(document.activeElement)) item.parentElement?.focus({ preventScroll: true });
};

interface Props {
  db: Client;
  issue: IssueRow;
  isPending: boolean;
  track: Track;
}

// A row that did not change is the same object, so `memo` skips it.
export const Issue = memo(function Issue({ db, issue, isPending, track }: Props) {
  const { title, project, priority, done, budget } = issue;
  const save = (write: Promise<unknown>) => void track(`change “${title}”`, write);
  return (
    <li ref={handOnFocus} aria-busy={isPending}>
      <label>
        <input type="checkbox" checked={done} onChange={() => save(toggle(db, issue))} />
        <span className="title" dir="auto">
          {title}
        </span>
      </label>
      {budget !== undefined && <span className="budget">{money(budget)}</span>}
      <span className="project">{project}</span>
      <span className="priority" role="group" aria-label="Priority">
        <button aria-label={`Lower ${title}`} onClick={() => save(raise(db, issue, -1))}>
          −
        </button>
        <b>{priority}</b>
        <button aria-label={`Raise ${title}`} onClick={() => save(raise(db, issue, 1))}>
          +
        </button>
      </span>
    </li>
  );
});
