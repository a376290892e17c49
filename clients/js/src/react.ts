// `lqrouter/react`: a query's result as a hook.
import { useMemo, useState, useSyncExternalStore } from "react";
import type { Client, Result, Row, SqlQuery, Store, Variables } from "./index.js";

export interface LiveOptions {
  /** While a new query or new variables are `loading`, show the rows of the last ones rather than none. */
  keepPrevious?: boolean;
}

const LOADING: Result<never> = { rows: [], keys: [], status: "loading" };
const loading = () => LOADING;
const SKIPPED: Store<never> = { key: "", get: loading, subscribe: () => () => {} };

/**
 * Queries and variables are compared by value, so they need no `useMemo`. A query of `null` subscribes to nothing.
 * On the server and during hydration the result is `loading`, and nothing connects.
 */
export function useLive<T = Row>(client: Client, query: SqlQuery<T> | null, options?: LiveOptions): Result<T>;
export function useLive<T = Row>(
  client: Client,
  query: string | null,
  variables?: Variables,
  options?: LiveOptions,
): Result<T>;
export function useLive<T>(
  client: Client,
  query: SqlQuery<T> | string | null,
  third?: Variables | LiveOptions,
  fourth?: LiveOptions,
): Result<T> {
  const isText = typeof query === "string";
  const { keepPrevious } = (isText ? fourth : third) ?? {};
  let fresh: Store<T> = SKIPPED;
  if (isText) fresh = client.store<T>(query, third as Variables);
  else if (query !== null) fresh = client.store(query);
  const store = useMemo(() => fresh, [client, fresh.key]);
  const result = useSyncExternalStore<Result<T>>(store.subscribe, store.get, loading);
  const isLoading = result.status === "loading";
  const keeps = keepPrevious && query !== null;
  const [last, setLast] = useState({ client, result });
  if (keeps && !isLoading && last.result !== result) setLast({ client, result });
  // Another client may be another user, who must not be shown these rows.
  const previous = keeps && isLoading && last.client === client ? last.result : undefined;
  return useMemo(
    () => (previous ? { ...previous, status: result.status, error: result.error } : result),
    [previous, result],
  );
}
