// Takes a Drizzle builder by its shape, so that the package does not depend on Drizzle. Its rows are what awaiting the
// builder gives with node-postgres: each value is put in that driver's form, and then Drizzle's decoders read it.
import type { Source } from "./sql-source.js";
import { mapElements, readValue, type Scalar } from "./sql-values.js";
import type { Row } from "./values.js";

/** The result of `findFirst` is one row or none. */
export interface DrizzleQuery<T> {
  readonly _: { readonly result: T[] | T | undefined };
  toSQL(): unknown;
}

interface Decoder {
  mapFromDriverValue(value: unknown): unknown;
}

/** A column, an expression, an expression with an alias, or a subquery. */
interface Field extends Partial<Decoder> {
  table?: Record<symbol, string>;
  decoder?: Decoder;
  sql?: { decoder: Decoder };
  _?: { sql: { decoder: Decoder } };
}

/** A field, and the names that lead to it in a row. */
interface Selected {
  path: string[];
  field: Field;
}

/** What a builder hands to its driver. */
interface Prepared {
  query: { sql: string; params: unknown[] };
  /** Of a `select`. */
  fields?: Selected[];
  /** By table. False for one that an outer join may leave empty. */
  joinsNotNullableMap?: Record<string, boolean>;
  /** Of a relational query, such as `findMany`. */
  mapRows?: (rows: unknown[][]) => unknown;
}

const TABLE_NAME = Symbol.for("drizzle:Name");
const CLASS_NAME = Symbol.for("drizzle:entityKind");
/** The arrays that reach Drizzle as lists. The others reach it as PostgreSQL's text. */
const LISTS =
  /^(bool|bytea|int\d|oid|float\d|text|varchar|bpchar|uuid|jsonb?|inet|cidr|macaddr|money|time|timetz|numrange|point)\[]$/;

export function fromDrizzle(builder: DrizzleQuery<unknown>): Source {
  const { query, fields = [], joinsNotNullableMap, mapRows } = prepare(builder);
  if (query.params.some((value) => CLASS_NAME in Object(value?.constructor))) {
    throw new TypeError("A placeholder has no value here. Put the value in the query");
  }
  const mapRow = (row: unknown[]) => (mapRows ? [mapRows([row])].flat()[0] : nest(row, fields, joinsNotNullableMap));
  return {
    text: query.sql,
    values: query.params,
    // Its SQL has no aliases, so two columns may have one name.
    arrays: true,
    read: (rows, columns) =>
      rows.map((row) => mapRow(columns.map(({ type }, at) => toDriverValue((row as unknown[])[at], type)))),
    // eslint-disable-next-line @typescript-eslint/unbound-method -- Only its text is used.
    shape: fields.map(({ path, field }) => [path, String(decoderOf(field).mapFromDriverValue)]),
    isCustom: true,
  };
}

/** Prepares the query on a session that only keeps what it is given. So the builder may have any driver, or none. */
function prepare(builder: DrizzleQuery<unknown>): Prepared {
  const session = {
    prepareQuery: (query: unknown, fields: unknown, _name: unknown, _isArrayMode: unknown, mapRows: unknown) => ({
      query,
      fields,
      mapRows,
      setToken() {
        return this;
      },
    }),
  };
  const copy = Object.create(builder, { session: { value: session } }) as { prepare(name: string): Prepared };
  return copy.prepare("");
}

const decoderOf = (field: Field): Decoder =>
  field.mapFromDriverValue ? (field as Decoder) : (field.decoder ?? (field._ ?? field).sql!.decoder);

/** Decodes a `select`'s row, and puts each value at its path. */
function nest(values: unknown[], fields: Selected[], isNeverEmpty: Record<string, boolean> = {}): Row {
  const row: Row = {};
  /** For each nested object, the table that an outer join may have left empty, or false. */
  const emptied = new Map<string, string | false>();
  fields.forEach(({ path, field }, at) => {
    const value = values[at] === null ? null : decoderOf(field).mapFromDriverValue(values[at]);
    const parent = path.slice(0, -1).reduce((object, name) => (object[name] ??= {}) as Row, row);
    parent[path.at(-1)!] = value;

    // Drizzle takes an object for empty if its first column is null and all its columns are of one table.
    const table = field.table?.[TABLE_NAME];
    if (!table || path.length !== 2) return;
    const name = path[0]!;
    const isEmpty = emptied.has(name) ? emptied.get(name) === table : value === null;
    emptied.set(name, isEmpty && table);
  });
  for (const [name, table] of emptied) if (table && !isNeverEmpty[table]) row[name] = null;
  return row;
}

/** A value as node-postgres gives it to Drizzle, in a session whose time zone is UTC. */
function toDriverValue(value: unknown, type: string): unknown {
  if (value === null || value === undefined) return null;
  if (type.endsWith("[]")) {
    const list = mapElements(value, type, toDriverValue);
    return LISTS.test(type) || !Array.isArray(list) ? list : arrayText(list);
  }
  switch (type) {
    case "int8":
      return (value as Scalar).toString();
    case "timestamp":
    case "timestamptz":
      return (value as string).replace("T", " ").replace("+00:00", "+00");
    case "bytea": {
      const bytes = readValue(value, type);
      const { Buffer } = globalThis as { Buffer?: { from(bytes: unknown): unknown } };
      return Buffer?.from(bytes) ?? bytes;
    }
    default:
      return readValue(value, type);
  }
}

function arrayText(value: unknown): string {
  if (Array.isArray(value)) return `{${value.map(arrayText).join(",")}}`;
  if (value === null) return "NULL";
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return /^(null)?$|[{}",\\\s]/i.test(text) ? `"${text.replace(/["\\]/g, "\\$&")}"` : text;
}
