// Completes the text of a subscription, and maps errors back to what the application wrote.
import type { LqrouterError } from "./errors.js";

const COMMENTS = /(--|\/\/|#).*|\/\*[^]*?\*\//g;
/** Strings and quoted names are matched only to be passed over. */
const QUOTED_OR_COMMENT = /(['"`])(?:\\[^]|[^\\])*?\1|[\s;](?:(?:--|\/\/|#).*|\/\*[^]*?\*\/)/g;
/** Where a name must stand, `sync` is a table or a field. */
const ENDS_IN_NAME = /(\b(FROM|BY|WHERE|AND|OR|FETCH)|[,=<>])\s+SYNC$/i;

export class LiveText {
  readonly statement: string;
  readonly isDiff: boolean;
  #own: string;
  #prefix: string;

  /** Adds LIVE, and SYNC if asked, unless they are there. */
  constructor(query: string, isSync = false) {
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

  locate(error: LqrouterError): LqrouterError {
    const { position } = error;
    if (!position) return error;
    const lines = this.#own.split("\n");
    if (position.line === 1) position.column -= this.#prefix.length;
    if (position.line > lines.length) [position.line, position.column] = [lines.length, [...lines.at(-1)!].length + 1];
    error.message = error.message.replace(/\d+, column \d+/, `${position.line}, column ${position.column}`);
    return error;
  }
}
