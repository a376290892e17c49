// What a board writes, and how each write changes the rows meanwhile.
import { change, type Client, RecordId } from "lqrouter";
import { type IssueRow, ISSUES, type Membership, MEMBERSHIPS, type Project, type Total, TOTALS } from "./queries.js";

// The client sends a write again after a lost connection, and it runs once. With no time limit, it keeps doing so
// until the daemon says what became of the write, so the user is never left with "maybe".
const timeout = Infinity;

const byPriority = (a: IssueRow, b: IssueRow) =>
  b.priority - a.priority || (String(a.id.key) < String(b.id.key) ? -1 : 1);

/** Changes every list of issues, and then sorts and cuts it as the query does. */
const lists = (update: (rows: readonly IssueRow[], done: boolean) => readonly IssueRow[]) =>
  change<IssueRow, { done: boolean; limit: number }>(ISSUES, (rows, { done, limit }) =>
    update(rows, done).toSorted(byPriority).slice(0, limit),
  );

/** Adds an issue to the open or the closed total, or with -1 takes it away. */
const totals = (done: boolean, by: 1 | -1, budget = 0) =>
  change<Total>(TOTALS, (rows) => {
    const old = rows.find((total) => total.done === done) ?? { count: 0, budget: 0 };
    const others = rows.filter((total) => total !== old);
    return [...others, { done, count: old.count + by, budget: old.budget + by * budget }];
  });

// One more than the highest, so that a new issue comes first.
const CREATE = `CREATE $id SET title = $title, project = $project,
  priority = ((SELECT VALUE priority FROM issues WHERE done = false ORDER BY priority DESC LIMIT 1)[0] ?? 0) + 1`;

export function add(db: Client, title: string, project: Project) {
  const id = new RecordId("issues", crypto.randomUUID());
  const issue = { id, title, project: project.name, done: false };
  const added = lists((rows, done) => (done ? rows : [{ ...issue, priority: (rows[0]?.priority ?? 0) + 1 }, ...rows]));
  return db.write(CREATE, { id, title, project: project.id }, { optimistic: [added, totals(false, 1)], timeout });
}

/** The server does the adding, so two users' clicks both count. */
export function raise(db: Client, { id }: IssueRow, by: number) {
  const raised = lists((rows) =>
    rows.map((row) => (row.id.equals(id) ? { ...row, priority: row.priority + by } : row)),
  );
  return db.write("UPDATE $id SET priority += $by", { id, by }, { optimistic: [raised], timeout });
}

export function toggle(db: Client, issue: IssueRow) {
  const { id, budget } = issue;
  const done = !issue.done;
  const moved = lists((rows, listed) => {
    const others = rows.filter((row) => !row.id.equals(id));
    return listed === done ? [...others, { ...issue, done }] : others;
  });
  const optimistic = [moved, totals(!done, -1, budget), totals(done, 1, budget)];
  return db.write("UPDATE $id SET done = $done", { id, done }, { optimistic, timeout });
}

const GRANT = "INSERT IGNORE INTO members { user: $user, project: $project }";
const REVOKE = "DELETE members WHERE user = $user AND project = $project";

export function setAccess(db: Client, user: RecordId, project: RecordId, isMember: boolean) {
  const switched = change<Membership>(MEMBERSHIPS, (rows) => {
    const others = rows.filter((row) => !row.project.equals(project));
    return isMember ? [...others, { project }] : others;
  });
  return db.write(isMember ? GRANT : REVOKE, { user, project }, { optimistic: [switched], timeout });
}
