// The page of cache.test.js.
import { change, createClient } from "lqrouter";
import { indexedDbCache } from "lqrouter/cache";

const QUERY = "SELECT name, text FROM item WHERE n >= $least ORDER BY name";

const answerTo = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));

const app = (window.app = {
  states: [],

  start({ url, token, limits, isStatic }) {
    const given = isStatic ? token : async () => token;
    app.db = createClient({ url, token: given, cache: indexedDbCache(limits), maxRetryDelay: 50 });
  },

  watch(least) {
    app.db.sync(QUERY, { least }, ({ status, rows }) => {
      const state = `${status} ${rows.map(({ name }) => name)}`.trim();
      if (state !== app.states.at(-1)) app.states.push(state);
    });
  },

  pretend() {
    const optimistic = [change(QUERY, (rows) => [...rows, { name: "pretended" }])];
    app.db.write(() => new Promise(() => {}), { optimistic }).catch(() => {});
  },

  /** Has the cache save at once what it was going to. */
  hide: () => document.dispatchEvent(new Event("visibilitychange")),

  /** Each stored result, as text. */
  async stored() {
    const database = await answerTo(indexedDB.open("lqrouter"));
    const records = await answerTo(database.transaction("results").objectStore("results").getAll());
    database.close();
    return records.filter((record) => record instanceof Uint8Array).map((bytes) => new TextDecoder().decode(bytes));
  },
});
