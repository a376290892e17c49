// Samples /metrics for as long as the console is open. The daemon keeps no history of its own.
import { useCallback } from "preact/hooks";
import { type Polled, usePolled } from "../hooks.js";

export interface Sample {
  /** In seconds since 1970. */
  time: number;
  /** By name, without `lqrouter_`. Empty if the daemon did not answer. */
  values: Map<string, number>;
}

/** A chart's value at a sample, if there is one. */
export type Measure = (now: Sample, before?: Sample) => number | undefined;

/** In seconds. */
export const SPAN = 300;

async function sample(): Promise<Sample> {
  const text = await fetch("metrics", { signal: AbortSignal.timeout(10_000) })
    .then((response) => (response.ok ? response.text() : ""))
    .catch(() => "");
  const lines = Array.from(text.matchAll(/^lqrouter_(\w+) (\S+)$/gm));
  return { time: Date.now() / 1000, values: new Map(lines.map(([, name, value]) => [name!, Number(value)])) };
}

function recorder(): () => Promise<Sample[]> {
  let samples: Sample[] = [];
  return async () => {
    const latest = await sample();
    return (samples = [...samples.filter(({ time }) => time >= latest.time - SPAN), latest]);
  };
}

export function useHistory(): Polled<Sample[]> {
  return usePolled(useCallback(recorder(), []), 1000);
}

export const gauge =
  (name: string): Measure =>
  ({ values }) =>
    values.get(name);

/** A counter that fell was restarted, so its growth is unknown. */
function growth(name: string, now: Sample, before?: Sample): number | undefined {
  const grown = (now.values.get(name) ?? NaN) - (before?.values.get(name) ?? NaN);
  return grown >= 0 ? grown : undefined;
}

export const rate =
  (name: string): Measure =>
  (now, before) => {
    const grown = growth(name, now, before);
    return grown && grown / (now.time - before!.time);
  };

/** The growth of one counter for each step of another. */
export const ratio =
  (name: string, per: string): Measure =>
  (now, before) => {
    const [grown, steps] = [name, per].map((counter) => growth(counter, now, before));
    return grown === undefined || !steps ? undefined : grown / steps;
  };

export const mean = (histogram: string): Measure => ratio(`${histogram}_sum`, `${histogram}_count`);
