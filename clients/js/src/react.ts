// `lqrouter/react`: a query's result as a hook.
import { useMemo, useState, useSyncExternalStore } from "react";
import { type Client, format, type Result, type Row, type Store, type Variables } from "./index.js";

export interface LiveOptions {
  /** While a new query or new variables are `loading`, show the rows of the last ones rather than none. */
  keepPrevious?: boolean;
}

const LOADING: Result<never> = { rows: [], keys: [], status: "loading" };
const loading = () => LOADING;
const SKIPPED: Store<never> = { get: loading, subscribe: () => () => {} };

/**
 * Variables are compared by value, so they need no `useMemo`. A query of `null` subscribes to nothing.
 * On the server and during hydration the result is `loading`, and nothing connects.
 */
export function useLive<T = Row>(
  client: Client,
  query: string | null,
  variables?: Variables,
  { keepPrevious }: LiveOptions = {},
): Result<T> {
  const store = useMemo(
    () => (query === null ? SKIPPED : client.store<T>(query, variables)),
    [client, query, format(variables)],
  );
  const result = useSyncExternalStore<Result<T>>(store.subscribe, store.get, loading);
  const isLoading = result.status === "loading";
  const keeps = keepPrevious && query !== null;
  const [last, setLast] = useState({ client, result });
  if (keeps && !isLoading && last.result !== result) setLast({ client, result });
  // Another client may be another user, who must not be shown these rows.
  const previous = keeps && isLoading && last.client === client ? last.result : undefined;
  return useMemo(
    () => (previous ? { ...result, rows: previous.rows, keys: previous.keys } : result),
    [previous, result],
  );
}
