// What the bindings for React, Vue and Svelte have in common. It takes only types from the core.
import type { Client, Query, Result, Store, StoreOptions, Variables } from "./index.js";

export interface LiveOptions extends StoreOptions {
  /** While a new query or new variables are `loading`, show the rows of the last ones rather than none. */
  keepPrevious?: boolean;
}

const LOADING: Result<never> = { rows: [], keys: [], status: "loading" };
const loading = () => LOADING;
export const SKIPPED: Store<never> = { key: "", get: loading, getRendered: loading, subscribe: () => () => {} };

/** Reads the arguments of `useLive`, where only SurrealQL has variables before the options. */
export function resolve<T, Options extends LiveOptions>(
  client: Client,
  query: Query<T> | string | null,
  third?: Variables | Options,
  fourth?: Options,
): { store: Store<T>; options: Partial<Options> } {
  if (query === null) return { store: SKIPPED, options: {} };
  if (typeof query === "string") {
    return { store: client.store<T>(query, third as Variables, fourth), options: fourth ?? {} };
  }
  const options = third as Options | undefined;
  return { store: client.store(query, options), options: options ?? {} };
}

/** For `keepPrevious`: the last store that had rows. It stays subscribed, so that writes still show in them. */
export interface Kept<T> {
  client: Client;
  store: Store<T>;
}

/** What to keep, now that `store` has `result`. Another client must not be shown the rows. */
export function nextKept<T>(
  last: Kept<T> | undefined,
  client: Client,
  store: Store<T>,
  result: Result<T>,
  keeps?: boolean,
): Kept<T> | undefined {
  if (!keeps || result.status === "error") return undefined;
  if (result.status === "loading") return last?.client === client ? last : undefined;
  return last?.store === store ? last : { client, store };
}

/** The store whose rows stand in for those of `store`. It empties itself when the user changes. */
export const previousStore = <T>(kept: Kept<T> | undefined, store: Store<T>): Store<T> =>
  kept && kept.store !== store ? kept.store : SKIPPED;

export const withRowsOf = <T>(previous: Result<T>, result: Result<T>): Result<T> =>
  result.status === "loading" && previous.status !== "loading"
    ? { ...previous, status: result.status, error: result.error }
    : result;

/** What to draw before subscribing. A server's client may be shared by all its users, so its state is not read. */
export const firstResult = <T>(store: Store<T>): Result<T> =>
  typeof document === "undefined" ? store.getRendered() : store.get();
