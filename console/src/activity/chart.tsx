// One measure over time.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock } from "../units.js";
import { type Measure, type Sample, SPAN } from "./metrics.js";

export interface Series {
  title: string;
  unit: string;
  measure: Measure;
  print: (value: number) => string;
  /** The top of the scale while the values are small, so that noise does not look like a peak. */
  least: number;
}

/** In seconds. A young chart starts this wide, and grows to `SPAN`. */
const FIRST_SPAN = 30;
const HEIGHT = 160;

/** A canvas cannot follow the style sheet, so it asks the element for its colours at each draw. */
function options(element: HTMLElement, { print, least }: Series, onPoint: (index?: number) => void): uPlot.Options {
  const style = getComputedStyle(element);
  const font = `11px ${style.fontFamily}`;
  const axis = { font, stroke: () => style.caretColor, ticks: { show: false } };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [10, 22, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { size: 7, fill: () => "currentColor" } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
    scales: {
      x: {
        range: ({ data: [times] }) => {
          const [first = 0, last = 0] = [times[0], times[times.length - 1]];
          return [Math.max(Math.min(first, last - FIRST_SPAN), last - SPAN), last];
        },
      },
      y: { range: (_, __, most) => [0, Math.max(least, (most ?? 0) * 1.15)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_, times) => times.map((time) => clock(new Date(time * 1000))),
      },
      {
        ...axis,
        size: 56,
        space: 30,
        grid: { stroke: () => style.outlineColor, width: 1 },
        values: (_, values) => values.map(print),
      },
    ],
    series: [
      {},
      {
        width: 2,
        stroke: () => style.color,
        fill: () => style.color.replace("rgb(", "rgba(").replace(")", ", 0.12)"),
        points: { show: false },
      },
    ],
  };
}

export function Chart({ series, samples }: { series: Series; samples: Sample[] }) {
  const element = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number>();
  const values = samples.map((sample, at) => series.measure(sample, samples[at - 1]) ?? null);
  useLayoutEffect(() => {
    const parent = element.current!;
    const made = (plot.current = new uPlot(options(parent, series, setPointed), [[], []], parent));
    const observer = new ResizeObserver(() => made.setSize({ width: parent.clientWidth, height: HEIGHT }));
    observer.observe(parent);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [series]);
  useLayoutEffect(() => plot.current?.setData([samples.map(({ time }) => time), values]), [samples]);

  const shown = values.at(pointed ?? -1) ?? undefined;
  const time = pointed === undefined ? undefined : samples[pointed]?.time;
  const peak = `peak ${series.print(Math.max(0, ...values.map((value) => value ?? 0)))}`;
  return (
    <section class="card chart" aria-label={series.title}>
      <h2>{series.title}</h2>
      <p>
        <strong>{shown === undefined ? "–" : series.print(shown)}</strong> {series.unit}
        <span class="aside">{time ? `at ${clock(new Date(time * 1000))}` : peak}</span>
      </p>
      <div class="plot" ref={element} aria-hidden="true" />
    </section>
  );
}
