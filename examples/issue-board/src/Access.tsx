// The owner's switches, which add and delete rows of `members`. Every rule that reads those rows follows at once.
import { type Client, RecordId } from "lqrouter";
import { useLive } from "lqrouter/react";
import { useAction } from "./action.js";
import type { Project } from "./project.js";

const user = new RecordId("users", "member");
const GRANT = "INSERT IGNORE INTO members { user: $user, project: $project }";
const REVOKE = "DELETE members WHERE user = $user AND project = $project";

export function Access({ db, projects }: { db: Client; projects: readonly Project[] }) {
  const members = useLive<{ project: RecordId }>(db, "SELECT project FROM members WHERE user = $user", { user });
  const { run, failure } = useAction();

  return (
    <footer>
      <h3>Member has access to</h3>
      {projects.map(({ id, name }) => {
        const isMember = members.rows.some(({ project }) => project.equals(id));
        return (
          <label key={String(id)}>
            <input
              type="checkbox"
              role="switch"
              checked={isMember}
              onChange={() => run(() => db.query(isMember ? REVOKE : GRANT, { user, project: id }))}
            />
            {name}
          </label>
        );
      })}
      {failure}
    </footer>
  );
}
