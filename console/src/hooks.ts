// Hooks that several views share.
import { useEffect, useState } from "preact/hooks";

export interface Polled<T> {
  /** The last that was loaded, also after a failure. */
  value?: T;
  error?: Error;
  reload: () => void;
}

/** Loads now, and again `interval` ms after each answer. `load` must keep its identity between renders. */
export function usePolled<T>(load: () => Promise<T>, interval: number): Polled<T> {
  const [state, setState] = useState<{ of?: unknown; value?: T; error?: Error }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let timer: number | undefined;
    let isWanted = true;
    const poll = async () => {
      const news = await load().then(
        (value) => ({ value, error: undefined }),
        (error: Error) => ({ error }),
      );
      if (!isWanted) return;
      setState((last) => ({ ...(last.of === load ? last : {}), ...news, of: load }));
      timer = setTimeout(() => void poll(), interval);
    };
    void poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [load, interval, round]);
  return { ...(state.of === load ? state : {}), reload: () => setRound((round) => round + 1) };
}

/** `#/tables/issues` is `["tables", "issues"]`. */
export function useRoute(): [view: string, item: string | undefined] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [view = "", item] = hash.slice(2).split("/");
  // Unlike decodeURIComponent, this takes any text.
  return [view, item && (new URLSearchParams(`item=${item}`).get("item") ?? undefined)];
}
