// `lqrouter/svelte`: a query's result as reactive state.
import { createSubscriber } from "svelte/reactivity";
import { firstResult, type Kept, type LiveOptions, nextKept, previousStore, resolve, withRowsOf } from "./binding.js";
import type { Client, Query, Result, Row, Store, Variables } from "./index.js";

export type { LiveOptions };

export interface Live<T = Row> {
  readonly current: Result<T>;
}

type MaybeGetter<T> = T | (() => T);

const valueOf = <T>(given: MaybeGetter<T>) => (typeof given === "function" ? (given as () => T)() : given);

/**
 * Each argument may be a getter, and the result follows them. A query of `null` subscribes to nothing.
 * It is open while an effect or the markup reads `current`, so nothing connects on a server.
 */
export function useLive<T = Row>(
  client: MaybeGetter<Client>,
  query: MaybeGetter<Query<T> | null>,
  options?: MaybeGetter<LiveOptions>,
): Live<T>;
export function useLive<T = Row>(
  client: MaybeGetter<Client>,
  query: MaybeGetter<string | null>,
  variables?: MaybeGetter<Variables | undefined>,
  options?: MaybeGetter<LiveOptions>,
): Live<T>;
export function useLive<T>(
  client: MaybeGetter<Client>,
  query: MaybeGetter<Query<T> | string | null>,
  third?: MaybeGetter<Variables | LiveOptions | undefined>,
  fourth?: MaybeGetter<LiveOptions>,
): Live<T> {
  let kept: Kept<T> | undefined;
  let standIn: { store: Store<T>; track: () => void } | undefined;
  let open: { db: Client; store: Store<T>; track: () => void } | undefined;
  return {
    get current() {
      const db = valueOf(client);
      const { store, options } = resolve<T, LiveOptions>(db, valueOf(query), valueOf(third), valueOf(fourth));
      if (open?.db !== db || open.store.key !== store.key) open = { db, store, track: tracker(store) };
      open.track();
      const result = firstResult(open.store);

      kept = nextKept(kept, db, open.store, result, options.keepPrevious);
      const wanted = previousStore(kept, open.store);
      if (standIn?.store !== wanted) standIn = { store: wanted, track: tracker(wanted) };
      standIn.track();
      return withRowsOf(firstResult(wanted), result);
    },
  };
}

function tracker(store: Store<unknown>): () => void {
  return createSubscriber((update) => {
    let isOpen = false;
    // The first call comes while Svelte is reading, when no state may change.
    const stop = store.subscribe(() => isOpen && update());
    isOpen = true;
    return stop;
  });
}
