// Applies the patches of `SELECT DIFF … SYNC`. What a patch does not touch is shared with the old row.
import type { Row } from "./values.js";

export interface Operation {
  op: "add" | "remove" | "replace" | "change";
  path: string;
  value?: unknown;
}

export function patch(row: unknown, operations: Operation[]): unknown {
  return operations.reduce((value, operation) => {
    const names = operation.path.split("/").map((name) => name.replace(/~1/g, "/").replace(/~0/g, "~"));
    return edit(value, names.slice(1), operation);
  }, row);
}

function edit(value: unknown, [name, ...rest]: string[], operation: Operation): unknown {
  if (name === undefined) {
    return operation.op === "change" ? patchText(value as string, operation.value as string) : operation.value;
  }
  const removes = operation.op === "remove" && !rest.length;
  const edited = edit((value as Row)[name], rest, operation);
  if (Array.isArray(value)) {
    const copy = value.slice();
    copy.splice(+name, 1, ...(removes ? [] : [edited]));
    return copy;
  }
  const copy = { ...(value as Row), [name]: edited };
  if (removes) delete copy[name];
  return copy;
}

/** A diff-match-patch patch. The text is exactly the one that it was made from, so nothing needs searching for. */
function patchText(text: string, hunks: string): string {
  let at = 0;
  for (const line of hunks.split("\n")) {
    const header = /^@@ .* \+(\d+),(\d+)/.exec(line);
    if (header) {
      at = +header[1]! - (header[2] === "0" ? 0 : 1);
      continue;
    }
    const part = decodeURIComponent(line.slice(1));
    const kept = line[0] === "-" ? "" : part;
    text = text.slice(0, at) + kept + text.slice(line[0] === "+" ? at : at + part.length);
    at += kept.length;
  }
  return text;
}
