// What the node is doing: a few figures, and four charts.
import type { Polled } from "../hooks.js";
import { Heading, Problem, Status } from "../parts.js";
import { bytes, seconds, short, whole } from "../units.js";
import { Chart, type Series } from "./chart.js";
import { gauge, mean, type Measure, rate, ratio, type Sample } from "./metrics.js";

export const CHARTS: Series[] = [
  { title: "Commits", unit: "a second", measure: rate("commits_total"), print: short, least: 4 },
  { title: "Notifications", unit: "a second", measure: rate("notifications_total"), print: short, least: 4 },
  { title: "Router lag", unit: "behind", measure: gauge("router_lag_seconds"), print: seconds, least: 0.02 },
  { title: "Connections", unit: "open", measure: gauge("connections"), print: short, least: 4 },
];

const FIGURES: [title: string, Measure, print: (value: number) => string][] = [
  ["Subscriptions", gauge("subscriptions"), whole],
  ["Unindexed queries", gauge("scanned_flows"), whole],
  ["Queries tested per change", ratio("candidates_total", "changes_total"), short],
  ["Write to send", mean("delivery_seconds"), seconds],
  ["fsync", mean("fsync_seconds"), seconds],
  ["Events kept", gauge("events_bytes"), bytes],
];
const FOLLOWING: (typeof FIGURES)[number] = ["Behind PostgreSQL", gauge("follow_lag_seconds"), seconds];

/** Means are taken over this many samples, since one second may have no writes. */
const RECENT = 30;

export function Activity({ history }: { history: Polled<Sample[]> }) {
  const samples = history.value ?? [];
  const [now, earlier] = [samples.at(-1), samples.slice(-RECENT).find(({ values }) => values.size > 0)];
  const ready = now?.values.get("ready");
  return (
    <div class="view">
      <Heading
        title="Activity"
        about="This node, sampled each second for up to five minutes while the console is open."
      >
        {ready !== undefined && (
          <Status tone={ready ? "good" : "bad"}>{ready ? "Ready" : <a href="ready">Not ready: see why</a>}</Status>
        )}
      </Heading>
      {now?.values.size === 0 && (
        <Problem>
          Cannot read <code>/metrics</code>. The daemon is down, or a proxy does not pass that path.
        </Problem>
      )}
      <dl class="card figures">
        {[...FIGURES, ...(now && FOLLOWING[1](now) !== undefined ? [FOLLOWING] : [])].map(([title, measure, print]) => {
          const value = now && measure(now, earlier);
          return (
            <div>
              <dt>{title}</dt>
              <dd>{value === undefined ? "–" : print(value)}</dd>
            </div>
          );
        })}
      </dl>
      <div class="charts">
        {CHARTS.map((series) => (
          <Chart series={series} samples={samples} />
        ))}
      </div>
    </div>
  );
}
