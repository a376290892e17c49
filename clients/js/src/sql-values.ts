// SQL's values in JavaScript. The server sends what `to_jsonb` gives, and the column's type says what that stands for.
import { Decimal, type Row } from "./values.js";

export interface Column {
  name: string;
  /** PostgreSQL's name for it, such as `int8`, `timestamptz` or `text[]`. */
  type: string;
}

/** A number may come as an integer, a float or an exact decimal. NaN and the infinities come as text. */
export type Scalar = string | number | bigint | Decimal;

const TIMESTAMP = /^(\d+)-(\d+)-(\d+)T(\d+):(\d+):(\d+)(?:\.(\d+))?(?:\+00:00)?( BC)?$/;

/** A value as plain data. */
export function readValue(value: unknown, type: string): unknown {
  if (value === null || value === undefined) return null;
  if (type.endsWith("[]")) return mapElements(value, type, readValue);
  switch (type) {
    case "int2":
    case "int4":
    case "oid":
    case "float4":
    case "float8":
      return Number(value);
    case "int8":
      return Number.isSafeInteger(Number(value)) ? Number(value) : BigInt((value as Scalar).toString());
    case "numeric":
      return (value as Scalar).toString();
    case "timestamp":
    case "timestamptz":
      return readInstant(value as string);
    case "bytea":
      return Uint8Array.from((value as string).slice(2).match(/../g) ?? [], (byte) => parseInt(byte, 16));
    default:
      return readJson(value);
  }
}

/** Reads each element of an array of any dimensions. A list within `jsonb[]` may be either, and is read alike. */
export function mapElements(value: unknown, type: string, read: (value: unknown, type: string) => unknown): unknown {
  if (!Array.isArray(value)) return read(value, type.slice(0, -2));
  return value.map((element) => mapElements(element, type, read));
}

/** As `JSON.parse` would have it. */
function readJson(value: unknown): unknown {
  if (typeof value === "bigint" || value instanceof Decimal) return Number(value);
  if (Array.isArray(value)) return value.map(readJson);
  if (typeof value !== "object" || value === null) return value ?? null;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, readJson(field)]));
}

function readInstant(text: string): Date | number | string {
  if (text.endsWith("infinity")) return text.startsWith("-") ? -Infinity : Infinity;
  const [, year, month, day, hour, minute, second, fraction = "", isBC] = TIMESTAMP.exec(text) ?? [];
  const nanoseconds = Number(fraction.padEnd(9, "0"));
  const date = new Date(0);
  date.setUTCFullYear(isBC ? 1 - Number(year) : Number(year), Number(month) - 1, Number(day));
  date.setUTCHours(Number(hour), Number(minute), Number(second), Math.floor(nanoseconds / 1e6));
  // PostgreSQL's years go further than a Date's.
  if (isNaN(+date)) return text;
  // The codec sends these back, so that `WHERE sent_at < $1` with a row's own time is exact.
  return Object.defineProperty(date, "nanoseconds", { value: nanoseconds % 1e6 });
}

/** A value as the server takes it. Within an object, it follows `JSON.stringify`. */
export function toParameter(value: unknown): unknown {
  if (value === undefined || value === null) return null;
  if (typeof value === "bigint" && BigInt.asIntN(64, value) !== value) return String(value);
  if (typeof value !== "object" || value instanceof Date || value instanceof Uint8Array) return value;
  if (Array.isArray(value)) return Array.from(value, toParameter);
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return toParameter((value as { toJSON(): unknown }).toJSON());
  }
  // A Map, a query builder or a fragment within a list has no fields of its own, and would be sent as `{}`.
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype && Object.getPrototypeOf(prototype)) {
    throw new TypeError(`${value.constructor.name} cannot be a parameter. Use plain data, or sql.join for fragments`);
  }
  const fields = Object.entries(value as Row).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([name, field]) => [name, toParameter(field)]));
}

/** A row as an object, with its fields in the query's order. */
export const readRow = (row: unknown, columns: Column[]): Row =>
  Object.fromEntries(columns.map(({ name, type }) => [name, readValue((row as Row)[name], type)]));
