// The browser's entry. It takes over the page that the server has rendered.
import { createClient } from "lqrouter";
import { indexedDbCache } from "lqrouter/cache";
import { hydrateRoot } from "react-dom/client";
import { App, type Route } from "./App.js";

async function token() {
  const response = await fetch("/token");
  // The session is over, so the server will show the sign-in page.
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

const db = createClient({ url: location.origin, token, cache: indexedDbCache(), maxRetryDelay: 1000 });
const signOuts = new BroadcastChannel("sign-outs");
const root = document.getElementById("app");

if (root) {
  hydrateRoot(root, <App db={db} first={JSON.parse(root.dataset.route!) as Route} />);
  signOuts.onmessage = () => location.reload();
} else {
  // This is the sign-in page. However the last session ended, its rows leave the cache and the other tabs.
  void db.signOut();
  signOuts.postMessage("");
}
