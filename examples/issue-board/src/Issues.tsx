// The open or the closed issues, highest priority first, in a window that can grow.
import type { Client } from "lqrouter";
import { useLive } from "lqrouter/react";
import { useRef, useState } from "react";
import { Issue } from "./Issue.js";
import { type IssueRow, ISSUES } from "./queries.js";
import { useHeldOrder } from "./useHeldOrder.js";
import type { Track } from "./useSaving.js";

const PAGE = 5;

export function Issues({ db, done, total, track }: { db: Client; done: boolean; total: number; track: Track }) {
  const [limit, setLimit] = useState(PAGE);
  const { rows, keys, pending, status } = useLive<IssueRow>(db, ISSUES, { done, limit }, { keepPrevious: true });
  const { order, heights, handlers } = useHeldOrder(keys);
  const list = useRef<HTMLUListElement>(null);
  const showMore = () => {
    setLimit(limit + PAGE);
    // The button is about to go.
    if (total <= limit + PAGE) list.current?.focus({ preventScroll: true });
  };

  return (
    <>
      <ul ref={list} className="issues" aria-label="Issues" tabIndex={-1} {...handlers}>
        {order.map((key) => {
          const issue = rows[keys.indexOf(key)];
          return issue ? (
            <Issue key={key} db={db} issue={issue} isPending={pending?.has(key) ?? false} track={track} />
          ) : (
            <li key={key} className="gap" style={{ height: heights?.get(key) }}>
              No longer in this list
            </li>
          );
        })}
      </ul>
      {!order.length && <p className="quiet">{status === "loading" ? "Loading…" : "There are none."}</p>}
      {total > limit && <button onClick={showMore}>Show more</button>}
    </>
  );
}
