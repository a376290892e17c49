// One side of the page. It has a user, a connection and a cache of its own, as if it were another browser.
import { createClient, RecordId } from "lqrouter";
import { indexedDbCache } from "lqrouter/cache";
import { useState } from "react";
import { Board } from "./Board.js";

function signIn(side: string, user: string) {
  const token = async () => {
    const response = await fetch(`/token/${user}`);
    if (!response.ok) throw new Error(await response.text());
    return response.text();
  };
  const cache = indexedDbCache({ name: side });
  return { user, db: createClient({ url: location.origin, token, cache, maxRetryDelay: 1000 }) };
}

export function Pane({ side, firstUser }: { side: string; firstUser: string }) {
  const [{ user, db }, setSession] = useState(() => signIn(side, sessionStorage.getItem(side) ?? firstUser));
  const draftKey = `${side} draft`;
  const changeUser = (next: string) => {
    // A client is one user's. Signing out wipes their rows from the cache.
    void db.signOut();
    sessionStorage.removeItem(draftKey);
    sessionStorage.setItem(side, next);
    setSession(signIn(side, next));
  };

  return (
    <section className="board" aria-label={side}>
      <header>
        <span className="avatar" aria-hidden>
          {user[0]}
        </span>
        <select aria-label="User" value={user} onChange={(event) => changeUser(event.target.value)}>
          <option value="owner">Owner</option>
          <option value="member">Member</option>
        </select>
      </header>
      <Board key={user} db={db} me={new RecordId("users", user)} draftKey={draftKey} />
    </section>
  );
}
