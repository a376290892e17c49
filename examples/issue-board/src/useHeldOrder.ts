// Keeps a list's rows in their places while the pointer is on it, so that a second click hits the same row.
import { type PointerEvent, useEffect, useRef, useState } from "react";

/** A finger leaves the list between two taps. In ms. */
const AFTER_TOUCH = 1500;

/** `order` is the keys to draw. One that has left the result keeps its place, as a gap of its height in `heights`. */
export function useHeldOrder(keys: readonly string[]) {
  const [heights, setHeights] = useState<ReadonlyMap<string, number>>();
  const timer = useRef<number>(undefined);
  // Rows that arrive meanwhile go to the end.
  const order = [...new Set([...(heights?.keys() ?? []), ...keys])];
  const release = () => setHeights(undefined);

  const hold = ({ currentTarget: { children } }: PointerEvent) => {
    clearTimeout(timer.current);
    if (heights?.size === order.length) return;
    setHeights(new Map(order.map((key, at) => [key, children[at]?.getBoundingClientRect().height ?? 0])));
  };
  const onPointerLeave = ({ pointerType }: PointerEvent) => {
    if (pointerType === "touch") timer.current = window.setTimeout(release, AFTER_TOUCH);
    else release();
  };
  // The pointer may rest on the list while its user types.
  useEffect(() => {
    addEventListener("keydown", release);
    return () => removeEventListener("keydown", release);
  }, []);

  return { order, heights, handlers: { onPointerMove: hold, onPointerDown: hold, onPointerLeave } };
}
