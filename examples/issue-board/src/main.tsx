// Two users side by side. Each has a connection and a token of their own, as if in two browsers.
import { createClient, RecordId } from "lqrouter";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { useAction } from "./action.js";
import { Board } from "./Board.js";

const app = document.getElementById("app")!;

async function request(method: string, path: string): Promise<string> {
  const response = await fetch(path, { method });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

const users = ["owner", "member"].map((key) => ({
  key,
  me: new RecordId("users", key),
  name: key === "owner" ? "Owner" : "Member",
  db: createClient({ url: app.dataset.url!, token: () => request("GET", `/token/${key}`), maxRetryDelay: 1000 }),
}));

function App() {
  const { run, isPending, failure } = useAction();
  return (
    <>
      <header className="top">
        <div>
          <h1>Issue board</h1>
          <p>Two users run the same live queries. Each gets only what they may see.</p>
        </div>
        {/* With `disabled` it would lose the keyboard's focus. */}
        <button aria-disabled={isPending} onClick={() => isPending || run(() => request("POST", "/restart"))}>
          {isPending ? "Starting it again…" : "Kill the daemon"}
        </button>
      </header>
      {failure}
      <main>
        {users.map(({ key, ...user }) => (
          <Board key={key} {...user} />
        ))}
      </main>
    </>
  );
}

createRoot(app).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
