// The two pages, as HTML.
import { createClient } from "lqrouter";
import type { ReactNode } from "react";
import { renderToString } from "react-dom/server";
import { App, type Route } from "../src/App.js";
import { Avatar } from "../src/Avatar.js";
import { PAGE, q, type User } from "../src/data.js";

/** Reads as the user, and puts the rows in the page. The browser resumes from them. */
export async function chatPage(url: string, token: string, channel: string): Promise<string> {
  const db = createClient({ url, token, timeout: 5000 });
  const reads = [db.snapshot(q.me()), db.snapshot(q.channels()), db.snapshot(q.messages([channel, PAGE]))];
  // If lqrouter is down, the page has no rows, and the browser shows those of its cache.
  const snapshot = await Promise.all(reads).catch((error: Error) => void console.error(error.message));
  const route: Route = { channel, snapshot };
  return page(
    <div id="app" data-route={JSON.stringify(route)}>
      <App db={db} first={route} />
    </div>,
  );
}

export const signInPage = (users: User[]) =>
  page(
    <form className="sign-in" method="post" action="/sign-in">
      <h1>Team chat</h1>
      <p>Who are you? Open a private window to be someone else at the same time.</p>
      {users.map(({ id, name }) => (
        <button key={id} name="user" value={id}>
          <Avatar name={name} /> {name}
        </button>
      ))}
    </form>,
  );

const page = (body: ReactNode) => `<!doctype html>
<html lang="en">
  <meta charset="utf-8" />
  <meta name="viewport" content="width=device-width, initial-scale=1" />
  <title>Team chat</title>
  <link rel="icon" href="data:," />
  <link rel="stylesheet" href="/style.css" />
  <script defer src="/main.js"></script>
  <body>${renderToString(body)}</body>
</html>`;
