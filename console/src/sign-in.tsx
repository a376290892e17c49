// The form that a system user signs in with.
import type { LqrouterError } from "lqrouter";
import { useState } from "preact/hooks";
import { Brand, Problem } from "./parts.js";
import { type Session, signIn } from "./session.js";

function explain({ kind, message }: LqrouterError): string {
  if (kind === "auth") return "Wrong user name or password.";
  return kind === "offline"
    ? "The daemon does not answer. Check that it runs, and that a proxy passes WebSockets."
    : message;
}

export function SignIn({ reason, onSignIn }: { reason?: string; onSignIn: (session: Session) => void }) {
  const [problem, setProblem] = useState(reason);
  const [isBusy, setBusy] = useState(false);
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    if (isBusy) return;
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const field = (name: string) => form.get(name) as string;
    const [ns, db] = ["ns", "db"].map((name) => field(name).trim() || undefined);
    if (db && !ns) return setProblem("A database user needs its namespace too.");
    setBusy(true);
    setProblem(undefined);
    signIn({ user: field("user").trim(), ns, db }, field("pass")).then(onSignIn, (error: LqrouterError) => {
      setProblem(explain(error));
      setBusy(false);
    });
  };
  return (
    <main class="sign-in">
      <Brand />
      <form class="card" onSubmit={submit}>
        <h1>Sign in to the console</h1>
        <label>
          User <input name="user" defaultValue="root" autocomplete="username" autocapitalize="off" required />
        </label>
        <label>
          Password <input name="pass" type="password" autocomplete="current-password" required autofocus />
        </label>
        <details>
          <summary>Not a root user?</summary>
          <label>
            Namespace <input name="ns" autocapitalize="off" />
          </label>
          <label>
            Database <input name="db" autocapitalize="off" />
          </label>
        </details>
        {problem && <Problem>{problem}</Problem>}
        <button class="primary">{isBusy ? "Signing in…" : "Sign in"}</button>
      </form>
      <p>
        The root password is <code>auth.root_password</code>, or else in the file <code>root_password</code> in the data
        folder.
      </p>
    </main>
  );
}
