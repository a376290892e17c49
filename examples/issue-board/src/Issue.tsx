// One issue. A change shows at once, and stays until the live results have it too.
import type { Client, RecordId } from "lqrouter";
import { memo, useOptimistic } from "react";
import { useAction } from "./action.js";

export interface IssueRow {
  id: RecordId;
  title: string;
  project: string;
  priority: number;
  done: boolean;
  /** Only the project's owner is sent this. */
  budget?: number;
}

export const money = (amount: number) =>
  amount.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: 0 });

/** A change may take the issue out of its list, which then gets the focus, or else the keyboard would lose its place. */
const handOnFocus = (item: HTMLLIElement) => () => {
  if (item.contains(document.activeElement)) item.parentElement?.focus();
};

// A row that did not change is the same object, so `memo` skips it.
export const Issue = memo(function Issue({ db, issue }: { db: Client; issue: IssueRow }) {
  const [shown, show] = useOptimistic(issue);
  const { id, title, project, priority, done, budget } = shown;
  const { run, failure } = useAction();
  const update = (change: Partial<IssueRow>) =>
    run(async () => {
      show({ ...shown, ...change });
      await db.query("UPDATE $id MERGE $change", { id, change });
      await db.waitFor();
    });

  return (
    <li ref={handOnFocus}>
      <label>
        <input type="checkbox" checked={done} onChange={() => update({ done: !done })} />
        <span className="title">{title}</span>
      </label>
      {budget !== undefined && <span className="budget">{money(budget)}</span>}
      <span className="project">{project}</span>
      <span className="priority" role="group" aria-label="Priority">
        <button aria-label={`Lower ${title}`} onClick={() => update({ priority: priority - 1 })}>
          −
        </button>
        <b>{priority}</b>
        <button aria-label={`Raise ${title}`} onClick={() => update({ priority: priority + 1 })}>
          +
        </button>
      </span>
      {failure}
    </li>
  );
});
