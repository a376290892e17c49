// Text in SurrealQL, as requests to the method `query`.
import { copy } from "./codec.js";
import { type Failure, type LqrouterError, serverError } from "./errors.js";
import type { Reply, Socket } from "./socket.js";
import { type Answer, Statement } from "./statement.js";
import type { Uuid, Variables } from "./values.js";

/** One statement's part of the reply to `query`. */
export interface Entry extends Failure {
  status: "OK" | "ERR";
  result: unknown;
  time: string;
  type?: "live" | "kill";
  diff?: boolean;
  written?: number;
  versionstamp?: number;
}

export const failureOf = (entry: Entry): LqrouterError | undefined =>
  entry.status === "OK" ? undefined : serverError(entry, entry.result as string);

/** The one to report, of the failures of a request's statements. */
export const firstCause = (errors: LqrouterError[]): LqrouterError | undefined =>
  errors.find(({ kind }) => kind === "outcome-unknown") ?? errors.find(({ kind }) => kind !== "cancelled") ?? errors[0];

function checked(result: unknown): Entry[] {
  const entries = result as Entry[];
  const error = firstCause(entries.flatMap((entry) => failureOf(entry) ?? []));
  if (error) throw error;
  return entries;
}

/** One SELECT, or LIVE CHANGES. */
export class TextQuery extends Statement {
  constructor(text: string, variables: Variables = {}) {
    super("query", text, copy(variables));
  }

  override answer(result: unknown): Answer {
    const [entry] = checked(result);
    return entry?.type === "live" ? { id: entry.result as Uuid, diff: entry.diff } : (entry?.result as Answer);
  }
}

/** One SELECT that reports each write, and has no first rows. */
export class PlainQuery extends TextQuery {
  override subscribe(socket: Socket, _since: unknown, reply: Reply<Uuid>): void {
    this.open(socket, { live: "plain" }, reply);
  }
}

/** Statements that write. They answer as a named query does. */
export class TextWrite extends TextQuery {
  override answer(result: unknown): Answer {
    const entries = checked(result);
    // COMMIT has an entry too, with no result.
    const last = entries.findLast(({ result }) => result !== undefined)?.result;
    return {
      rows: last === undefined ? [] : [last].flat(),
      written: entries.reduce((sum, { written = 0 }) => sum + written, 0),
      versionstamp: entries.findLast(({ versionstamp }) => versionstamp)?.versionstamp,
    };
  }
}
