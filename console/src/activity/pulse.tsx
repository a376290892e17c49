// The last half minute of commits and notifications, small enough to stay in view.
import type { Sample } from "./metrics.js";
import { CHARTS } from "./view.js";

const POINTS = 30;

export function Pulse({ samples }: { samples: Sample[] }) {
  const recent = samples.slice(-POINTS - 1);
  return (
    <div class="pulse" aria-hidden="true">
      {CHARTS.slice(0, 2).map(({ title, measure, print, least }) => {
        const values = recent.slice(1).map((sample, at) => measure(sample, recent[at]));
        const [first, last] = [POINTS - values.length, values.at(-1)];
        const top = Math.max(least, ...values.map((value) => value ?? 0));
        const line = values.map((value = 0, at) => `${first + at},${1 - value / top}`).join(" ");
        return (
          <div>
            {title} <strong>{last === undefined ? "–" : `${print(last)}/s`}</strong>
            <svg viewBox={`0 0 ${POINTS - 1} 1`} preserveAspectRatio="none">
              <polygon points={`${first},1 ${line} ${POINTS - 1},1`} />
              <polyline points={line} />
            </svg>
          </div>
        );
      })}
    </div>
  );
}
