// A query with its values, in either language or by name, as requests to the server.
import { LqrouterError } from "./errors.js";
import type { Reply, Socket } from "./socket.js";
import type { Source } from "./sql-source.js";
import type { Column } from "./sql-values.js";
import type { LiveQuery } from "./subscriptions.js";
import { format, type Row, type Uuid, type Variables } from "./values.js";

/** What the server says to a request. Which fields it has depends on the request's options. */
export interface Answer {
  id?: Uuid;
  diff?: boolean;
  rows?: unknown[];
  columns?: Column[];
  written?: number;
  versionstamp?: number;
  records?: unknown[];
  ordered?: boolean;
  handle?: string;
  cursor?: string;
}

/** How rows in SQL are asked for and read. */
export type Reader = Omit<Source, "text" | "values">;

const LIMITS = /\bLIMIT\s+\d+/gi;

export class Statement implements LiveQuery {
  /** Equal for equal queries, though each was built afresh. */
  readonly key: string;
  /** Whether an update is a patch. The server says so as it opens the query. */
  isDiff = false;

  /** `text` is a name if the method is `named`. */
  constructor(
    readonly method: "query" | "sql" | "named",
    readonly text: string,
    readonly values: unknown[] | Variables,
    readonly reader?: Reader,
  ) {
    this.key = format([this.request, reader?.shape]);
  }

  /** What the server is asked. Unlike `key`, it does not depend on how the application's code was minified. */
  get request(): unknown[] {
    return [this.method, this.text, this.values, this.reader?.arrays];
  }

  params(options?: Row): unknown[] {
    return [this.text, this.values, { ...(this.reader?.arrays && { arrays: true }), ...options }];
  }

  /** Takes the result of the request. Throws if it holds a failure. */
  answer(result: unknown): Answer {
    return result as Answer;
  }

  subscribe(socket: Socket, since: unknown, reply: Reply<Uuid>): void {
    this.open(socket, { live: true, since }, reply);
  }

  protected open(socket: Socket, options: Row, reply: Reply<Uuid>): void {
    socket.send(this.method, this.params(options), (error, result) => {
      let answer: Answer;
      try {
        if (error) throw error;
        answer = this.answer(result);
      } catch (error) {
        return reply(this.locate(error as LqrouterError));
      }
      this.isDiff = Boolean(answer.diff);
      if (answer.id) reply(undefined, answer.id);
      else reply(new LqrouterError("invalid", "This statement has no rows to keep. Run it with query"));
    });
  }

  /** The server's rows as the application's. Only SQL has columns, and only Kysely's plugins make this wait. */
  read(rows: unknown[], columns?: Column[]): unknown[] | Promise<unknown[]> {
    if (!columns || !this.reader) return rows;
    const fail = (error: unknown): never => {
      throw new LqrouterError("invalid", `The rows could not be decoded: ${String(error)}`, error);
    };
    const check = (read: unknown[]) => {
      if (read.length !== rows.length) throw new Error("a plugin added or removed rows");
      return read;
    };
    try {
      const read = this.reader.read(rows, columns);
      return Array.isArray(read) ? check(read) : read.then(check).catch(fail);
    } catch (error) {
      return fail(error);
    }
  }

  /** Gives an error in SQL the line and column of its offset. */
  locate(error: LqrouterError): LqrouterError {
    if (!error.offset || this.method !== "sql") return error;
    // The server counts characters, where JavaScript counts their halves.
    const before = [...this.text].slice(0, error.offset - 1);
    const line = before.filter((character) => character === "\n").length + 1;
    error.position = { line, column: before.length - before.lastIndexOf("\n") };
    return error;
  }

  /**
   * Whether this is `other` with a larger LIMIT. The text of a named query is not known here, so the sign is that the
   * two differ in one number, which was the count of `other`'s rows. A wrong guess costs only a few bytes.
   */
  growsFrom(other: Statement, count: number): boolean {
    const [mine, theirs] = [this.#parts(), other.#parts()];
    if (mine.length !== theirs.length) return false;
    const differing = [...mine.keys()].filter((at) => format(mine[at]) !== format(theirs[at]));
    const [at = -1] = differing;
    return differing.length === 1 && theirs[at] === count && Number(mine[at]) > count;
  }

  #parts(): unknown[] {
    const limits = (this.text.match(LIMITS) ?? []).map((clause) => Number(clause.slice("LIMIT".length)));
    const values = Object.entries(this.values).sort(([a], [b]) => (a < b ? -1 : 1));
    const { arrays, shape } = this.reader ?? {};
    return [this.method, this.text.replace(LIMITS, ""), arrays, shape, ...limits, ...values.flatMap((entry) => entry)];
  }
}
