// A subscription in SurrealQL: completes its text, opens it, and maps errors back to what the application wrote.
import { copy } from "./codec.js";
import { type Failure, LqrouterError, serverError } from "./errors.js";
import type { Reply, Socket } from "./socket.js";
import type { LiveQuery } from "./subscriptions.js";
import { format, type Uuid, type Variables } from "./values.js";

/** One statement's part of the reply to `query`. */
export interface Entry extends Failure {
  status: "OK" | "ERR";
  result: unknown;
  time: string;
  type?: "live" | "kill";
  versionstamp?: number;
}

export const failureOf = (entry: Entry): LqrouterError | undefined =>
  entry.status === "OK" ? undefined : serverError(entry, entry.result as string);

const COMMENTS = /(--|\/\/|#).*|\/\*[^]*?\*\//g;
/** Strings and quoted names are matched only to be passed over. */
const QUOTED_OR_COMMENT = /(['"`])(?:\\[^]|[^\\])*?\1|[\s;](?:(?:--|\/\/|#).*|\/\*[^]*?\*\/)/g;
/** Where a name must stand, `sync` is a table or a field. */
const ENDS_IN_NAME = /(\b(FROM|BY|WHERE|AND|OR|FETCH)|[,=<>])\s+SYNC$/i;

export class LiveText implements LiveQuery {
  readonly statement: string;
  readonly isDiff: boolean;
  #variables: Variables;
  #own: string;
  #prefix: string;

  /** Adds LIVE, and SYNC if asked, unless they are there. */
  constructor(query: string, variables: Variables = {}, isSync = false) {
    this.#variables = copy(variables);
    // No string can come before these words, so taking part of one for a comment does no harm.
    const [, isLive, isDiff] = /^\s*(LIVE\b)?(\s*SELECT\s+DIFF\s+FROM\b)?/i.exec(query.replace(COMMENTS, " "))!;
    this.isDiff = Boolean(isDiff);
    const code = query
      .replace(QUOTED_OR_COMMENT, (found, quote) => (quote ? found : found[0]!.padEnd(found.length)))
      .trimEnd();
    const bare = code.replace(/;$/, "").trimEnd();
    const hasSync = /\sSYNC$/i.test(bare) && !ENDS_IN_NAME.test(bare);
    this.#own = (bare === code ? query : query.slice(0, bare.length)).trimEnd();
    this.#prefix = isLive ? "" : "LIVE ";
    // The line break ends a comment.
    this.statement = this.#prefix + this.#own + (isSync && !hasSync ? "\nSYNC" : "");
  }

  /** Equal for equal queries. */
  get key(): string {
    return format([this.statement, this.#variables]);
  }

  subscribe(socket: Socket, since: unknown, reply: Reply<Uuid>): void {
    const text = this.statement + (since ? "\nSINCE $lqrouter_since" : "");
    const variables = since ? { ...this.#variables, lqrouter_since: since } : this.#variables;
    socket.send<Entry[]>("query", [text, variables], (error, entries = []) => {
      const [entry] = entries;
      if (entries.length === 1 && entry?.type === "live") return reply(undefined, entry.result as Uuid);
      for (const { type, result } of entries) if (type === "live") socket.kill(result);
      const failure = error ?? (entry && failureOf(entry));
      reply(failure ? this.#locate(failure) : new LqrouterError("invalid", "Subscribe to one statement at a time"));
    });
  }

  #locate(error: LqrouterError): LqrouterError {
    const { position } = error;
    if (!position) return error;
    const lines = this.#own.split("\n");
    if (position.line === 1) position.column -= this.#prefix.length;
    if (position.line > lines.length) [position.line, position.column] = [lines.length, [...lines.at(-1)!].length + 1];
    error.message = error.message.replace(/\d+, column \d+/, `${position.line}, column ${position.column}`);
    return error;
  }
}
