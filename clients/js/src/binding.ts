// What the bindings for React, Vue and Svelte have in common. It takes only types from the core.
import type { Client, Query, Result, Store, StoreOptions, Variables } from "./index.js";

export interface LiveOptions extends StoreOptions {
  /** While a new query or new variables are `loading`, show the rows of the last ones rather than none. */
  keepPrevious?: boolean;
}

const LOADING: Result<never> = { rows: [], keys: [], status: "loading" };
const loading = () => LOADING;
const SKIPPED: Store<never> = { key: "", get: loading, getRendered: loading, subscribe: () => () => {} };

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

/** A result that was shown, and to whom. */
export interface Shown<T> {
  client: Client;
  user?: string;
  result: Result<T>;
}

export const shownBy = <T>(client: Client, result: Result<T>): Shown<T> => ({ client, user: client.user, result });

/** The rows to show in place of none. Another client or another user must not be shown them. */
export function previousOf<T>(client: Client, result: Result<T>, last?: Shown<T>): Result<T> | undefined {
  const isOwn = last?.client === client && last.user === client.user;
  return isOwn && result.status === "loading" && last.result.status !== "loading" ? last.result : undefined;
}

export const withRowsOf = <T>(previous: Result<T> | undefined, result: Result<T>): Result<T> =>
  previous ? { ...previous, status: result.status, error: result.error } : result;

/** `keepPrevious`, for a framework in which a component's own variables last as long as it does. */
export function previousKeeper<T>(): (client: Client, result: Result<T>, keeps?: boolean) => Result<T> {
  let last: Shown<T> | undefined;
  return (client, result, keeps) => {
    if (!keeps) last = undefined;
    else if (result.status !== "loading") last = shownBy(client, result);
    return withRowsOf(previousOf(client, result, last), result);
  };
}

/** What to draw before subscribing. A server's client may be shared by all its users, so its state is not read. */
export const firstResult = <T>(store: Store<T>): Result<T> =>
  typeof document === "undefined" ? store.getRendered() : store.get();
