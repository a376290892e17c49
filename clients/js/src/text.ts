// Completes the text of a subscription, and maps errors back to what the application wrote.
import type { LqrouterError } from "./errors.js";

const STARTS_LIVE = /^(\s|(--|\/\/|#).*\n|\/\*([^*]|\*(?!\/))*\*\/)*LIVE\b/i;

export class LiveText {
  readonly statement: string;
  #own: string;
  #prefix: string;

  /** Adds LIVE, and SYNC if asked, unless they are there. */
  constructor(query: string, isSync = false) {
    const isLive = STARTS_LIVE.test(query);
    this.#own = query.trimEnd().replace(/;$/, "").trimEnd();
    this.#prefix = isLive ? "" : "LIVE ";
    // The line break ends a comment.
    this.statement = this.#prefix + this.#own + (isSync && !(isLive && /\sSYNC$/i.test(this.#own)) ? "\nSYNC" : "");
  }

  locate(error: LqrouterError): LqrouterError {
    const { position } = error;
    if (!position) return error;
    const lines = this.#own.split("\n");
    if (position.line > lines.length) {
      error.position = { line: lines.length, column: [...lines.at(-1)!].length + 1 };
    } else if (position.line === 1) {
      position.column = Math.max(1, position.column - this.#prefix.length);
    }
    error.message = error.message.replace(
      /line \d+, column \d+/,
      `line ${error.position!.line}, column ${error.position!.column}`,
    );
    return error;
  }
}
