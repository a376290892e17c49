// The owner's switches, which add and delete rows of `members`. Every rule that reads those rows follows at once.
import { type Client, RecordId } from "lqrouter";
import { useLive } from "lqrouter/react";
import { type Membership, MEMBERSHIPS, type Project } from "./queries.js";
import type { Track } from "./useSaving.js";
import { setAccess } from "./writes.js";

const user = new RecordId("users", "member");

export function Access({ db, projects, track }: { db: Client; projects: readonly Project[]; track: Track }) {
  const { rows, status } = useLive<Membership>(db, MEMBERSHIPS, { user });
  return (
    <footer>
      <h3>Member has access to</h3>
      {projects.map(({ id, name }) => (
        <label key={String(id)}>
          <input
            type="checkbox"
            role="switch"
            disabled={status === "loading"}
            checked={rows.some(({ project }) => project.equals(id))}
            onChange={({ target }) => void track(`change access to ${name}`, setAccess(db, user, id, target.checked))}
          />
          {name}
        </label>
      ))}
    </footer>
  );
}
