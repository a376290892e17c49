// One user's board.
import type { Client, RecordId, Status } from "lqrouter";
import { useLive } from "lqrouter/react";
import { useState } from "react";
import { Access } from "./Access.js";
import { money } from "./Issue.js";
import { Issues } from "./Issues.js";
import { NewIssue } from "./NewIssue.js";
import { type Project, PROJECTS, type Total, TOTALS } from "./queries.js";
import { useSaving } from "./useSaving.js";

const LABELS: Record<Status, string> = {
  loading: "Connecting",
  cached: "Cached",
  live: "Live",
  stale: "Behind",
  reconnecting: "Reconnecting",
  error: "Failed",
};

export function Board({ db, me, draftKey }: { db: Client; me: RecordId; draftKey: string }) {
  const projects = useLive<Project>(db, PROJECTS);
  const totals = useLive<Total>(db, TOTALS);
  const [done, setDone] = useState(false);
  const { track, unsaved, failure } = useSaving();

  const { status, error } = projects.status === "live" ? totals : projects;
  const total = (done: boolean) => totals.rows.find((group) => group.done === done) ?? { count: 0, budget: 0 };
  const owned = projects.rows.filter(({ owner }) => owner.equals(me));
  const hasProjects = projects.rows.length > 0;
  const tab = (name: string, shows: boolean) => (
    <button aria-pressed={done === shows} onClick={() => setDone(shows)}>
      {name} <b>{total(shows).count}</b>
    </button>
  );

  return (
    <>
      <span role="status" className={status}>
        {LABELS[status]}
        {status !== "live" && unsaved > 0 && `, ${unsaved} to save`}
      </span>
      <NewIssue db={db} projects={projects.rows} draftKey={draftKey} track={track} />
      {hasProjects && (
        <div className="lists">
          {totals.status !== "loading" && (
            <div className="totals">
              {tab("Open", false)}
              {tab("Closed", true)}
              <p>Open budget {owned.length ? <b>{money(total(false).budget)}</b> : <i>Owner only</i>}</p>
            </div>
          )}
          <Issues key={String(done)} db={db} done={done} total={total(done).count} track={track} />
        </div>
      )}
      {!hasProjects && !["loading", "error"].includes(projects.status) && (
        <div className="empty">
          <h3>No projects</h3>
          <p>This user is not a member of any. The owner can let them in again.</p>
        </div>
      )}
      {owned.length > 0 && <Access db={db} projects={owned} track={track} />}
      {status === "error" && <p role="alert">{error?.message}</p>}
      {failure && <p role="alert">{failure}</p>}
    </>
  );
}
