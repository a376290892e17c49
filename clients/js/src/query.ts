// Every way to give a query, and the statement that it comes down to.
import { NamedQuery, namedStatement } from "./named.js";
import { type SqlQuery, sqlStatement } from "./sql-statement.js";
import type { Statement } from "./statement.js";
import { TextQuery } from "./text.js";
import type { Row, Variables } from "./values.js";

/** A query that can be kept live, and that carries its values. SurrealQL is text, with its variables beside it. */
export type Query<T = Row> = SqlQuery<T> | NamedQuery<T, "live">;

export function statementOf(query: SqlQuery<unknown> | NamedQuery<unknown> | string, variables?: Variables): Statement {
  if (typeof query === "string") return new TextQuery(query, variables);
  return query instanceof NamedQuery ? namedStatement(query) : sqlStatement(query);
}
