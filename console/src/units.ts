// Quantities as people read them.
import type { Duration } from "lqrouter";

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const whole = (value: number): string => WHOLE.format(value);
export const short = (value: number): string => SHORT.format(value);
export const counted = (count: number, noun: string): string => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function scaled(value: number, units: Record<string, number>): string {
  const all = Object.entries(units);
  const [unit, size] = all.findLast(([, size]) => value >= size) ?? all[0]!;
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}

export const bytes = (value: number): string => scaled(value, { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 });
export const seconds = (value: number): string =>
  value === 0 ? "0 ms" : scaled(value, { µs: 1e-6, ms: 1e-3, s: 1, min: 60, h: 3600 });
export const duration = (value: Duration): string => seconds(Number(value.seconds) + value.nanoseconds / 1e9);
export const clock = (time: Date): string => time.toLocaleTimeString("en-GB");
