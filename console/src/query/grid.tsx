// Rows as a table, with the marks of what has just changed.
import type { Column } from "lqrouter";
import { splitAt, tokenize } from "../language.js";
import { whole } from "../units.js";
import { fieldsOf, type Marked } from "./marks.js";
import { Value } from "./value.js";

export const MOST_ROWS = 200;
const MOST_COLUMNS = 40;
const SIGNS = { entered: "+", changed: "~", left: "−" };

/** A row's fields come sorted by name, so the order that was asked for is read from the query. */
function inOrder(names: Iterable<string>, query: string): string[] {
  const [projection = []] = splitAt(tokenize(query), ({ text }) => /^FROM$/i.test(text));
  const words = /^(LIVE\s+)?SELECT\b/i.test(query) ? projection.map(({ text }) => text) : [];
  const rank = (name: string) => words.lastIndexOf(name) + 1 || (name === "id" ? 0 : words.length + 1);
  return [...names].sort((a, b) => rank(a) - rank(b));
}

interface Props {
  rows: Marked[];
  total: number;
  query: string;
  /** Of a SQL result. */
  columns?: readonly Column[];
}

/** The columns, each with the field of a row that holds its value. */
function headingsOf({ rows, query, columns }: Props): { field: string; name: string; type?: string }[] {
  if (columns) return columns.map((column, at) => ({ ...column, field: String(at) }));
  const names = new Set(rows.flatMap(({ row }) => Object.keys(fieldsOf(row))));
  return inOrder(names, query).map((name) => ({ field: name, name }));
}

export function Grid(props: Props) {
  const { rows, total } = props;
  const isSql = props.columns !== undefined;
  const headings = headingsOf(props);
  const columns = headings.slice(0, MOST_COLUMNS);
  return (
    <>
      <div class="grid" tabIndex={0} role="group" aria-label="Rows">
        <table>
          <thead>
            <tr>
              <td class="sign" />
              {columns.map(({ name, type }) => (
                <th scope="col" title={type}>
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(({ key, row, mark }) => {
              const fields = fieldsOf(row, isSql);
              return (
                <tr key={key} class={mark?.kind}>
                  <td class="sign" aria-label={mark?.kind}>
                    {mark && SIGNS[mark.kind]}
                  </td>
                  {columns.map(({ field }) => (
                    <td key={field} class={mark?.fields.includes(field) ? "changed" : undefined}>
                      {Object.hasOwn(fields, field) && <Value value={fields[field]} isSql={isSql} />}
                    </td>
                  ))}
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
      {total > MOST_ROWS && (
        <footer>
          These are the first {MOST_ROWS} of {whole(total)} rows. Narrow the query with WHERE, or page with LIMIT and{" "}
          {isSql ? "OFFSET" : "START"}.
        </footer>
      )}
      {headings.length > MOST_COLUMNS && (
        <footer>
          These are {MOST_COLUMNS} of {whole(headings.length)} fields. Name the others after SELECT.
        </footer>
      )}
    </>
  );
}
