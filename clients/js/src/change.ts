// How a write changes the rows of results, as the application says it.
import type { Named } from "./named.js";
import { type Query, statementOf } from "./query.js";
import type { Store } from "./results.js";
import type { Statement } from "./statement.js";
import type { Row, Variables } from "./values.js";

export interface OptimisticChange {
  matches(statement: Statement): boolean;
  update(rows: readonly unknown[], values: unknown): readonly unknown[];
}

/** It may run many times, so it must only work out rows: no random id, no clock. */
type Update<T, Values> = (rows: readonly T[], values: Values) => readonly NoInfer<T>[];

/** Changes every result of a named query, whatever its values. */
export function change<T, Values>(query: Named<T, Values, "live">, update: Update<T, Values>): OptimisticChange;
/** Changes the result of one query. */
export function change<T = Row>(query: Query<T> | Store<T>, update: Update<T, unknown>): OptimisticChange;
/** Changes every result of this text, in either language, whatever its values. */
export function change<T = Row, Values = Variables>(text: string, update: Update<T, Values>): OptimisticChange;
export function change(
  target: Named<unknown, never, "live"> | Query<unknown> | Store<unknown> | string,
  update: Update<unknown, never>,
): OptimisticChange {
  if (typeof update !== "function") throw new TypeError("Call change(query, (rows) => newRows)");
  if (typeof target === "string")
    return { update, matches: ({ method, text }) => method !== "named" && text === target };
  if (typeof target === "function") {
    return { update, matches: ({ method, text }) => method === "named" && text === target.queryName };
  }
  const { key } = "subscribe" in target ? target : statementOf(target);
  return { update, matches: (statement) => statement.key === key };
}
