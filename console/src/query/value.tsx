// One value on screen. Whatever was stored is put in the page as text.
import { Decimal, Duration, format, RecordId, Uuid } from "lqrouter";
import { isRow } from "./marks.js";

const LONGEST_SHOWN = 120;
const LONGEST_OPENED = 100_000;

function kindOf(value: unknown): string {
  if (value === undefined || value === null) return "comment";
  if (value instanceof RecordId || value instanceof Uuid) return "record";
  if (typeof value === "boolean") return "keyword";
  const isNumber = ["number", "bigint"].includes(typeof value) || value instanceof Decimal || value instanceof Duration;
  return isNumber ? "number" : typeof value === "string" ? "text" : "plain";
}

/** As query text, with a line for each part of what does not fit on one. */
export function pretty(value: unknown, indent = ""): string {
  const flat = format(value);
  const inner = `${indent}  `;
  if (flat.length <= 80) return flat;
  if (Array.isArray(value)) return `[\n${value.map((item) => inner + pretty(item, inner)).join(",\n")}\n${indent}]`;
  if (!isRow(value)) return flat;
  const name = (key: string) => (/^\w+$/.test(key) ? key : JSON.stringify(key));
  const fields = Object.entries(value).map(([key, field]) => `${inner}${name(key)}: ${pretty(field, inner)}`);
  return `{\n${fields.join(",\n")}\n${indent}}`;
}

export const clipped = (text: string, most = LONGEST_OPENED): string =>
  text.length > most ? `${text.slice(0, most)}…` : text;

/** As JSON, with each number digit for digit. */
export function jsonText(value: unknown): string {
  if (typeof value === "bigint" || value instanceof Decimal) return String(value);
  if (Array.isArray(value)) return `[${value.map(jsonText).join(", ")}]`;
  if (!isRow(value)) return JSON.stringify(value ?? null);
  const fields = Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}: ${jsonText(field)}`);
  return `{${fields.join(", ")}}`;
}

function textOf(value: unknown, isSql: boolean): string {
  if (typeof value === "string" && value !== "") return value;
  if (value instanceof Date) return value.toJSON();
  return isSql && value !== null && value !== "" ? jsonText(value) : format(value);
}

export function Value({ value, isSql = false }: { value: unknown; isSql?: boolean }) {
  const text = textOf(value, isSql);
  if (text.length <= LONGEST_SHOWN) return <span class={`value ${kindOf(value)}`}>{text}</span>;
  return (
    <details class={`value long ${kindOf(value)}`}>
      <summary>{clipped(text, LONGEST_SHOWN / 2)}</summary>
      <pre>{clipped(isSql || typeof value === "string" ? text : pretty(value))}</pre>
    </details>
  );
}
