// The form that adds an issue.
import type { Client } from "lqrouter";
import { type SyntheticEvent, useState } from "react";
import { useAction } from "./action.js";
import type { Project } from "./project.js";

// One more than the highest, so that a new issue is in the top five.
const CREATE = `CREATE issues SET title = $title, project = $project,
  priority = ((SELECT VALUE priority FROM issues WHERE done = false ORDER BY priority DESC LIMIT 1)[0] ?? 0) + 1`;

export function NewIssue({ db, projects }: { db: Client; projects: readonly Project[] }) {
  const [title, setTitle] = useState("");
  const [chosen, choose] = useState("");
  const { run, isPending, failure } = useAction();
  const project = (projects.find(({ id }) => String(id) === chosen) ?? projects[0])?.id;
  const isBlocked = isPending || !title.trim();
  const submit = (event: SyntheticEvent) => {
    event.preventDefault();
    if (isBlocked) return;
    run(async () => {
      await db.query(CREATE, { title: title.trim(), project });
      setTitle((now) => (now === title ? "" : now));
    });
  };

  return (
    <form onSubmit={submit}>
      <input
        aria-label="Title"
        placeholder="What needs doing?"
        value={title}
        onChange={(event) => setTitle(event.target.value)}
      />
      <select aria-label="Project" value={String(project)} onChange={(event) => choose(event.target.value)}>
        {projects.map(({ id, name }) => (
          <option key={String(id)} value={String(id)}>
            {name}
          </option>
        ))}
      </select>
      <button className="primary" aria-disabled={isBlocked}>
        Add
      </button>
      {failure}
    </form>
  );
}
