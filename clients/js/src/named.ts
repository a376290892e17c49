// The server's named queries as functions, with the types that `lqrouter generate` writes.
import { copy } from "./codec.js";
import { readRow, toParameter } from "./sql-values.js";
import { type Reader, Statement } from "./statement.js";
import type { Row, Variables } from "./values.js";

/** `live` can be kept or read once, `read` can only be read once, and `write` writes. */
export type Kind = "live" | "read" | "write";

/** A named query with its values. */
export class NamedQuery<T = Row, K extends Kind = Kind> {
  declare protected types: { row: T; kind: K };

  constructor(
    readonly queryName: string,
    readonly values: readonly unknown[] | Variables = [],
  ) {}
}

/** The values may be left out if there are none. */
type Arguments<Values> = Values extends [] | Record<string, never> ? [values?: Values] : [values: Values];

/** Call it with values to get a query. By itself, it stands for the query with any values. */
export interface Named<T, Values, K extends Kind> {
  (...values: Arguments<Values>): NamedQuery<T, K>;
  readonly queryName: string;
}

interface Described {
  kind: Kind;
  values: unknown;
  row: unknown;
}

/** `named<Queries>()` has a function for each query of the generated file. */
export function named<Queries extends { [Name in keyof Queries]: Described }>(): {
  readonly [Name in keyof Queries]: Named<Queries[Name]["row"], Queries[Name]["values"], Queries[Name]["kind"]>;
} {
  const get = (_: unknown, queryName: string | symbol) => {
    // `await` looks for `then`.
    if (typeof queryName !== "string" || queryName === "then") return undefined;
    return Object.assign((values?: Variables) => new NamedQuery(queryName, values), { queryName });
  };
  return new Proxy({}, { get }) as never;
}

const READER: Reader = {
  arrays: false,
  read: (rows, columns) => rows.map((row) => readRow(row, columns)),
  shape: undefined,
  isCustom: false,
};

export function namedStatement({ queryName, values }: NamedQuery<unknown>): Statement {
  if (typeof values !== "object") {
    throw new TypeError(`${queryName} takes its values as a list for SQL, or as an object for SurrealQL`);
  }
  const sent = Array.isArray(values) ? toParameter(values) : values;
  return new Statement("named", queryName, copy(sent as Variables), READER);
}
