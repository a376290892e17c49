// Rows as a table, with the marks of what has just changed.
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

export function Grid({ rows, total, query }: { rows: Marked[]; total: number; query: string }) {
  const names = new Set(rows.flatMap(({ row }) => Object.keys(fieldsOf(row))));
  const columns = inOrder(names, query).slice(0, MOST_COLUMNS);
  return (
    <>
      <div class="grid" tabIndex={0} role="group" aria-label="Rows">
        <table>
          <thead>
            <tr>
              <td class="sign" />
              {columns.map((name) => (
                <th scope="col">{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(({ key, row, mark }) => {
              const fields = fieldsOf(row);
              return (
                <tr key={key} class={mark?.kind}>
                  <td class="sign" aria-label={mark?.kind}>
                    {mark && SIGNS[mark.kind]}
                  </td>
                  {columns.map((name) => (
                    <td key={name} class={mark?.fields.includes(name) ? "changed" : undefined}>
                      {Object.hasOwn(fields, name) && <Value value={fields[name]} />}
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
          These are the first {MOST_ROWS} of {whole(total)} rows. Narrow the query with WHERE, or page with LIMIT and
          START.
        </footer>
      )}
      {names.size > MOST_COLUMNS && (
        <footer>
          These are {MOST_COLUMNS} of {whole(names.size)} fields. Name the others after SELECT.
        </footer>
      )}
    </>
  );
}
