// The `sql` template: text with its values kept apart, so that a value is never read as SQL.
import type { Row } from "./values.js";

/** A query, or a part of one. `T` states the type of its rows. */
export class Sql<T = Row> {
  declare protected row: T;
  /** The text around the values: one more piece than there are values. */
  readonly #pieces = [""];
  readonly #values: unknown[] = [];

  constructor(pieces: readonly string[], values: readonly unknown[] = []) {
    this.#add(pieces, values);
  }

  /** With `$1`, `$2` and so on where the values stand. */
  get text(): string {
    return this.#pieces.reduce((text, piece, at) => `${text}$${at}${piece}`);
  }

  get values(): unknown[] {
    return [...this.#values];
  }

  #add(pieces: readonly string[], values: readonly unknown[]): void {
    pieces.forEach((piece, at) => {
      this.#pieces[this.#pieces.length - 1] += piece;
      if (at === values.length) return;
      const value = values[at];
      // Only the class marks a fragment. Data from outside, such as parsed JSON, cannot pass for one.
      if (value instanceof Sql) return this.#add(value.#pieces, value.#values);
      this.#values.push(value);
      this.#pieces.push("");
    });
  }
}

/** Each value becomes a parameter, and a nested `sql` becomes a part of the query. */
export function sql<T = Row>(pieces: TemplateStringsArray, ...values: unknown[]): Sql<T> {
  if (!Array.isArray(pieces?.raw)) throw new TypeError("sql is a template's tag: write sql`…`, with no parentheses");
  // A tagged template gives no text for an escape that JavaScript does not have, such as \1.
  if (pieces.some((piece) => piece === undefined)) throw new TypeError("Write each backslash in sql`…` twice");
  return new Sql(pieces, values);
}

/** A quoted name, such as a column that the user sorts by. Several are joined with dots. */
sql.identifier = (...names: string[]): Sql =>
  new Sql([names.map((name) => `"${name.replaceAll('"', '""')}"`).join(".")]);

/** Values or fragments in a row, with commas between them unless another separator is given. */
sql.join = (items: readonly unknown[], separator: Sql = new Sql([", "])): Sql => {
  if (!(separator instanceof Sql)) throw new TypeError("The separator must be a fragment, such as sql` AND `");
  const values = items.flatMap((item) => [separator, item]).slice(1);
  return new Sql(["", ...values.map(() => "")], values);
};
