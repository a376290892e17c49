// The form that adds an issue.
import type { Client } from "lqrouter";
import { type SyntheticEvent, useEffect, useState } from "react";
import type { Project } from "./queries.js";
import type { Track } from "./useSaving.js";
import { add } from "./writes.js";

/** As in server/seed.surql. */
const LONGEST_TITLE = 120;

interface Props {
  db: Client;
  projects: readonly Project[];
  /** Where the draft is kept across a reload. */
  draftKey: string;
  track: Track;
}

export function NewIssue({ db, projects, draftKey, track }: Props) {
  const [title, setTitle] = useState(() => sessionStorage.getItem(draftKey) ?? "");
  useEffect(() => sessionStorage.setItem(draftKey, title), [draftKey, title]);
  const [chosen, choose] = useState("");
  const project = projects.find(({ id }) => String(id) === chosen) ?? projects[0];
  // It stays mounted with no project, so that the draft is still there when access comes back.
  if (!project) return null;

  const submit = async (event: SyntheticEvent) => {
    event.preventDefault();
    if (!title.trim()) return;
    setTitle("");
    const isSaved = await track(`add “${title.trim()}”`, add(db, title.trim(), project));
    if (!isSaved) setTitle((typedSince) => typedSince || title);
  };

  return (
    <form onSubmit={(event) => void submit(event)}>
      <input
        aria-label="Title"
        placeholder="What needs doing?"
        dir="auto"
        maxLength={LONGEST_TITLE}
        value={title}
        onChange={(event) => setTitle(event.target.value)}
      />
      <select aria-label="Project" value={String(project.id)} onChange={(event) => choose(event.target.value)}>
        {projects.map(({ id, name }) => (
          <option key={String(id)} value={String(id)}>
            {name}
          </option>
        ))}
      </select>
      <button className="primary" aria-disabled={!title.trim()}>
        Add
      </button>
    </form>
  );
}
