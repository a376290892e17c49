// `lqrouter/vue`: a query's result as a ref.
import {
  computed,
  type ComputedRef,
  getCurrentInstance,
  type MaybeRefOrGetter,
  onMounted,
  shallowRef,
  toRaw,
  toValue,
  watch,
} from "vue";
import {
  firstResult,
  type Kept,
  type LiveOptions,
  nextKept,
  previousStore,
  resolve,
  SKIPPED,
  withRowsOf,
} from "./binding.js";
import type { Client, Query, Result, Row, Store, Variables } from "./index.js";

export type { LiveOptions };

/**
 * Each argument may be a ref or a getter, and the result follows them. A query of `null` subscribes to nothing.
 * A component subscribes once it is mounted, so nothing connects on a server.
 */
export function useLive<T = Row>(
  client: MaybeRefOrGetter<Client>,
  query: MaybeRefOrGetter<Query<T> | null>,
  options?: MaybeRefOrGetter<LiveOptions>,
): ComputedRef<Result<T>>;
export function useLive<T = Row>(
  client: MaybeRefOrGetter<Client>,
  query: MaybeRefOrGetter<string | null>,
  variables?: MaybeRefOrGetter<Variables | undefined>,
  options?: MaybeRefOrGetter<LiveOptions>,
): ComputedRef<Result<T>>;
export function useLive<T>(
  client: MaybeRefOrGetter<Client>,
  query: MaybeRefOrGetter<Query<T> | string | null>,
  third?: MaybeRefOrGetter<Variables | LiveOptions | undefined>,
  fourth?: MaybeRefOrGetter<LiveOptions>,
): ComputedRef<Result<T>> {
  // A reactive proxy cannot reach private fields.
  const db = computed(() => toRaw(toValue(client)));
  const asked = computed(() =>
    resolve<T, LiveOptions>(db.value, toRaw(toValue(query)), toValue(third), toValue(fourth)),
  );
  const isActive = shallowRef(!getCurrentInstance());
  if (!isActive.value) onMounted(() => (isActive.value = true));

  let kept: Kept<T> | undefined;
  const result = shallowRef<Result<T>>(firstResult(asked.value.store));
  const follow = (store: Store<T>, owner: Client) => {
    let standIn: Store<T> = SKIPPED;
    let stopStandIn = () => {};
    const show = () => (result.value = withRowsOf(standIn.get(), store.get()));
    const stop = store.subscribe((next) => {
      kept = nextKept(kept, owner, store, next, asked.value.options.keepPrevious);
      const wanted = previousStore(kept, store);
      if (wanted !== standIn) {
        stopStandIn();
        standIn = wanted;
        stopStandIn = standIn.subscribe(show);
      }
      show();
    });
    return () => {
      stop();
      stopStandIn();
    };
  };
  watch(
    [db, () => asked.value.store.key, () => isActive.value],
    (_new, _old, onCleanup) => {
      if (isActive.value) onCleanup(follow(asked.value.store, db.value));
      else result.value = firstResult(asked.value.store);
    },
    { immediate: true },
  );
  return computed(() => result.value);
}
