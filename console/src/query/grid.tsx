// Rows and values on screen. Whatever was stored is put in the page as text.
import { Decimal, Duration, format, RecordId, Uuid } from "lqrouter";
import { splitAt, tokenize } from "../language.js";
import { whole } from "../units.js";
import { fieldsOf, isRow, type Marked } from "./marks.js";

export const MOST_ROWS = 200;
const MOST_COLUMNS = 40;
const LONGEST_SHOWN = 120;
const LONGEST_OPENED = 100_000;
const SIGNS = { entered: "+", changed: "~", left: "−" };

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

export function Value({ value }: { value: unknown }) {
  const isText = typeof value === "string" && value !== "";
  const text = isText ? value : value instanceof Date ? value.toJSON() : format(value);
  if (text.length <= LONGEST_SHOWN) return <span class={`value ${kindOf(value)}`}>{text}</span>;
  return (
    <details class={`value long ${kindOf(value)}`}>
      <summary>{clipped(text, LONGEST_SHOWN / 2)}</summary>
      <pre>{clipped(isText ? value : pretty(value))}</pre>
    </details>
  );
}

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
