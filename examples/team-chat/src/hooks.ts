// What only a browser knows. Each is false on the server, and until the page has hydrated.
import { useSyncExternalStore } from "react";

function onVisibilityChange(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}
const never = () => () => {};
const yes = () => true;
const no = () => false;

export const useIsHydrated = () => useSyncExternalStore(never, yes, no);
export const useIsVisible = () => useSyncExternalStore(onVisibilityChange, () => !document.hidden, no);
