// `lqrouter/react`: a query's result as a hook.
import { useMemo, useState, useSyncExternalStore } from "react";
import { type LiveOptions as CommonOptions, nextKept, previousStore, resolve, withRowsOf } from "./binding.js";
import type { Client, Query, Result, Row, Store, Variables } from "./index.js";

export interface LiveOptions extends CommonOptions {
  /** Suspend while it is `loading`, and throw its error to an error boundary. A server does neither. */
  suspense?: boolean;
}

/**
 * Queries and variables are compared by value, so they need no `useMemo`. A query of `null` subscribes to nothing.
 * On the server and during hydration nothing connects, and the result is the snapshot's or `loading`.
 */
export function useLive<T = Row>(client: Client, query: Query<T> | null, options?: LiveOptions): Result<T>;
export function useLive<T = Row>(
  client: Client,
  query: string | null,
  variables?: Variables,
  options?: LiveOptions,
): Result<T>;
export function useLive<T>(
  client: Client,
  query: Query<T> | string | null,
  third?: Variables | LiveOptions,
  fourth?: LiveOptions,
): Result<T> {
  const { store: fresh, options } = resolve<T, LiveOptions>(client, query, third, fourth);
  const { keepPrevious, suspense } = options;
  const store = useMemo(() => (suspense && heldStore<T>(client, fresh.key)) || fresh, [client, fresh.key]);
  const result = useSyncExternalStore(store.subscribe, store.get, store.getRendered);
  const isInBrowser = useSyncExternalStore(subscribeToNothing, always, suspense ? never : always);

  const [last, setLast] = useState(() => nextKept(undefined, client, store, result, keepPrevious));
  const kept = nextKept(last, client, store, result, keepPrevious);
  if (kept !== last) setLast(kept);
  const standIn = previousStore(kept, store);
  const previous = useSyncExternalStore(standIn.subscribe, standIn.get, standIn.getRendered);
  const shown = useMemo(() => withRowsOf(previous, result), [previous, result]);

  if (suspense && isInBrowser && shown === result) {
    if (result.status === "error") throw result.error!;
    // eslint-disable-next-line @typescript-eslint/only-throw-error -- React 18 has no `use`.
    if (result.status === "loading") throw hold(client, store);
  }
  return shown;
}

const subscribeToNothing = () => () => {};
const always = () => true;
const never = () => false;

/** A component that suspends before it has mounted keeps no state, so its subscription is held for it here. */
interface Held {
  store: Store<unknown>;
  /** While it is loading. */
  loaded?: Promise<void>;
}

const held = new WeakMap<Client, Map<string, Held>>();
/** How long a subscription is held in each state, in ms. A component that still waits after that asks again. */
const HOLD = { loading: 30_000, error: 500, loaded: 5000 };

const heldStore = <T>(client: Client, key: string) => held.get(client)?.get(key)?.store as Store<T> | undefined;

/** Resolves when React should try again. */
function hold(client: Client, store: Store<unknown>): Promise<void> {
  const all = held.get(client) ?? new Map<string, Held>();
  held.set(client, all);
  const known = all.get(store.key);
  if (known?.loaded) return known.loaded;

  const entry: Held = { store };
  let wake = () => {};
  const loaded = (entry.loaded = new Promise<void>((resolve) => (wake = resolve)));
  const release = () => {
    if (all.get(store.key) === entry) all.delete(store.key);
    stop();
    wake();
  };
  let timer = setTimeout(release, HOLD.loading);
  all.set(store.key, entry);
  const stop = store.subscribe(({ status }) => {
    if (status === "loading" || !entry.loaded) return;
    entry.loaded = undefined;
    clearTimeout(timer);
    timer = setTimeout(release, status === "error" ? HOLD.error : HOLD.loaded);
    wake();
  });
  return loaded;
}
