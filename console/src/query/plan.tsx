// The answer to EXPLAIN LIVE. It knows no operator by name, so it shows whatever the daemon says of each.
import { isRow } from "./marks.js";
import { jsonText } from "./value.js";

const hasParts = (value: unknown): boolean => isRow(value) || (Array.isArray(value) && value.some(hasParts));

export function Plan({ node }: { node: unknown }) {
  if (!hasParts(node)) return <code>{typeof node === "string" ? node : jsonText(node)}</code>;
  if (Array.isArray(node)) {
    return (
      <ol>
        {node.map((part: unknown) => (
          <li>
            <Plan node={part} />
          </li>
        ))}
      </ol>
    );
  }
  const { operator, ...rest } = node as Record<string, unknown>;
  // An operator's own facts come before its inputs.
  const fields = Object.entries(rest).sort(([, a], [, b]) => Number(hasParts(a)) - Number(hasParts(b)));
  return (
    <>
      {operator !== undefined && (
        <strong>
          <Plan node={operator} />
        </strong>
      )}
      <dl>
        {fields.map(([name, value]) => (
          <div class={hasParts(value) ? "nested" : undefined}>
            <dt>{name}</dt>
            <dd>
              <Plan node={value} />
            </dd>
          </div>
        ))}
      </dl>
    </>
  );
}
