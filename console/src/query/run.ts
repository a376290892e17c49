// Decides how the editor's text is run, and where in it an error lies.
import type { Language, LqrouterError, SqlText } from "lqrouter";
import { isBlank, quoteName, statements, textOf, type Token, tokenize } from "../language.js";

/** `sync` keeps a result, `plain` and `changes` report writes, and `once` is everything else. */
export type Mode = "sync" | "plain" | "changes" | "once";

export interface Run {
  language: Language;
  mode: Mode;
  /** What is sent, and where that starts in the editor. */
  text: string;
  start: number;
  statements: string[];
}

export const watchTable = (name: string): string => `SELECT * FROM ${quoteName(name)} LIMIT 100`;

export const saysLive = ({ text }: Run): boolean => /^LIVE\b/i.test(text);

export const oneLine = (text: string): string => text.replace(/\s*\n\s*/g, " ");

function modeOf(tokens: Token[], keepsLive: boolean): Mode {
  const words = tokens.filter((token) => token.depth === 0 && !isBlank(token)).map(({ text }) => text.toUpperCase());
  if (words[0] !== "LIVE") return words[0] === "SELECT" && keepsLive ? "sync" : "once";
  if (words[1] === "CHANGES") return "changes";
  return words.at(-1) === "SYNC" ? "sync" : "plain";
}

/** Values stay as the daemon has them, digit for digit. Rows are lists, since two columns may have one name. */
export const asSql = ({ text }: Run): SqlText => ({ text, rowMode: "array", raw: true });

/** SQL is sent just as it was typed. */
function planSql(text: string, start: number, keepsLive: boolean): Run | undefined {
  const first = tokenize(text, "sql").find((token) => !isBlank(token));
  if (!first) return undefined;
  const word = first.text.toUpperCase();
  const isLive = word === "LIVE" || (keepsLive && word !== "EXPLAIN");
  return { language: "sql", mode: isLive ? "sync" : "once", text, start, statements: [text] };
}

/** `undefined` if the text holds no statement. */
export function plan(language: Language, text: string, start: number, keepsLive: boolean): Run | undefined {
  if (language === "sql") return planSql(text, start, keepsLive);
  const all = statements(text);
  const [first] = all;
  if (!first) return undefined;
  const run = { language, mode: all.length === 1 ? modeOf(first, keepsLive) : "once", statements: all.map(textOf) };
  return {
    ...run,
    ...(run.mode === "once" ? { text, start } : { text: textOf(first), start: start + first[0]!.start }),
  };
}

export interface Fault {
  message: string;
  /** An index into the editor's text. */
  at?: number;
}

export function faultOf(run: Run, error: Error): Fault {
  const { position } = error as Partial<LqrouterError>;
  if (!position) return { message: error.message };
  const lines = run.text.split("\n").slice(0, position.line);
  // The daemon counts characters, where JavaScript counts their halves.
  const left = [...lines.pop()!].slice(0, position.column - 1).join("");
  // SurrealQL's message repeats the position, and then the text.
  const message =
    run.language === "sql" ? error.message : error.message.split("\n")[0]!.replace(/^.*?column \d+: /, "");
  return { message, at: run.start + [...lines, left].join("\n").length };
}

export function describePosition(text: string, at: number): string {
  const lines = text.slice(0, at).split("\n");
  return `Line ${lines.length}, column ${[...lines.at(-1)!].length + 1}`;
}
