// One user's board. No query here says whose rows it wants: the schema's permissions decide that.
import type { Client, RecordId, Status } from "lqrouter";
import { useLive } from "lqrouter/react";
import { Access } from "./Access.js";
import { Issue, type IssueRow, money } from "./Issue.js";
import { NewIssue } from "./NewIssue.js";
import type { Project } from "./project.js";

const PROJECTS = "SELECT * FROM projects ORDER BY name DESC";
const TOTALS = "SELECT done, count(), math::sum(budget ?? 0) AS budget FROM issues GROUP BY done";
const TOP = "SELECT *, project.name AS project FROM issues WHERE done = $done ORDER BY priority DESC LIMIT $limit";

const LABELS: Record<Status, string> = {
  loading: "Connecting",
  cached: "Connecting",
  live: "Live",
  stale: "Behind",
  reconnecting: "Reconnecting",
  error: "Failed",
};

export function Board({ db, me, name }: { db: Client; me: RecordId; name: string }) {
  const projects = useLive<Project>(db, PROJECTS);
  const totals = useLive<{ done: boolean; count: number; budget: number }>(db, TOTALS);
  const open = useLive<IssueRow>(db, TOP, { done: false, limit: 5 });
  const closed = useLive<IssueRow>(db, TOP, { done: true, limit: 3 });

  const { status, error } = [projects, totals, open, closed].find(({ status }) => status !== "live") ?? open;
  const total = (done: boolean) => totals.rows.find((group) => group.done === done);
  const owned = projects.rows.filter(({ owner }) => owner.equals(me));
  const list = (title: string, rows: readonly IssueRow[], empty: string) => (
    <>
      <h3>{title}</h3>
      <ul className="issues" aria-label={title} tabIndex={-1}>
        {rows.map((issue) => (
          <Issue key={String(issue.id)} db={db} issue={issue} />
        ))}
      </ul>
      {!rows.length && <p className="quiet">{empty}</p>}
    </>
  );

  return (
    <section className="board" aria-label={name}>
      <header>
        <span className="avatar" aria-hidden>
          {name[0]}
        </span>
        <h2>{name}</h2>
        <code>{String(me)}</code>
        <span role="status" className={status}>
          {LABELS[status]}
        </span>
      </header>
      {status === "error" && <p role="alert">{error?.message}</p>}
      {projects.rows.length > 0 ? (
        <>
          <dl>
            <div>
              <dt>Open</dt>
              <dd>{total(false)?.count ?? 0}</dd>
            </div>
            <div>
              <dt>Done</dt>
              <dd>{total(true)?.count ?? 0}</dd>
            </div>
            <div>
              <dt>Open budget</dt>
              {owned.length ? <dd>{money(total(false)?.budget ?? 0)}</dd> : <dd className="hidden">Owner only</dd>}
            </div>
          </dl>
          <NewIssue db={db} projects={projects.rows} />
          {list("Top five", open.rows, "Nothing is open.")}
          {list("Done", closed.rows, "Nothing is done yet.")}
          {owned.length > 0 && <Access db={db} projects={owned} />}
        </>
      ) : (
        !["loading", "error"].includes(projects.status) && (
          <div className="empty">
            <h3>No projects</h3>
            <p>This user is not a member of any. The owner can let them in again.</p>
          </div>
        )
      )}
    </section>
  );
}
