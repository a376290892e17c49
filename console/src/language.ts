// As much of the two query languages as colouring and splitting need. The daemon does the parsing.
import type { Language } from "lqrouter";

export type TokenKind = "space" | "comment" | "string" | "param" | "number" | "record" | "keyword" | "call" | "plain";

export interface Token {
  kind: TokenKind;
  text: string;
  start: number;
  /** How many brackets are open around it. */
  depth: number;
}

const KEYWORDS = new Set(
  `ACCESS ALL ALWAYS AND AS ASC ASSERT BEGIN BY CANCEL CHANGES COMMENT COMMIT COMPUTED CONTAINS CONTENT CREATE CURSOR
  DATABASE DB DEFAULT DEFINE DELETE DESC DIFF ELSE EXPLAIN FALSE FETCH FIELD FIELDS FLEXIBLE FOR FROM FULL FUNCTION GROUP
  IF IN INDEX INFO INSERT INSIDE INTO IS KILL LET LIMIT LIVE MERGE NAMESPACE NONE NOT NS NULL ON ONLY OR ORDER OVERWRITE
  PARAM PATCH PERMISSIONS READONLY REMOVE RETURN SCHEMAFULL SCHEMALESS SELECT SET SINCE START SYNC TABLE THROW TRUE TYPE
  UNIQUE UNSET UPDATE UPSERT USE VALUE VALUES WHERE`.split(/\s+/),
);

const SQL_KEYWORDS = new Set(
  `ALL AND ANY ARRAY AS ASC AT BETWEEN BY CASE CAST COLLATE CROSS DESC DISTINCT ELSE END EXCEPT EXISTS EXPLAIN FALSE FETCH
  FILTER FIRST FROM FULL GROUP HAVING ILIKE IN INNER INTERSECT IS JOIN LAST LATERAL LEFT LIKE LIMIT LIVE NOT NULL NULLS
  OFFSET ON ONLY OR ORDER OUTER OVER PARTITION RECURSIVE RIGHT ROWS SELECT THEN TRUE UNION USING VALUES WHEN WHERE WINDOW
  WITH`.split(/\s+/),
);

const quoted = (mark: string) => String.raw`${mark}(?:[^${mark}\\]|\\[^])*${mark}?`;
const NAME = `${quoted("`")}|⟨[^⟩]*⟩?`;
const PATTERNS: [TokenKind, string][] = [
  ["space", String.raw`\s+`],
  ["comment", String.raw`(?:--|//|#).*|/\*[^]*?(?:\*/|$)`],
  ["string", String.raw`[bdrsu]?(?:${quoted("'")}|${quoted('"')})|(?=/)(?<![\w)\]}] ?)/(?:[^/\\\n]|\\.)+/`],
  ["param", String.raw`\$\w+`],
  ["call", String.raw`\w+(?:::\w+)+`],
  ["record", String.raw`[a-zA-Z_]\w*:(?:u${quoted("'")}|\w+|${NAME})`],
  ["number", String.raw`\d(?:[\wµ]|\.\d)*`],
  ["plain", String.raw`\w+|${NAME}|[^]`],
];
const SQL_PATTERNS: [TokenKind, string][] = [
  ["space", String.raw`\s+`],
  ["comment", String.raw`--.*|/\*[^]*?(?:\*/|$)`],
  ["string", String.raw`[eE]${quoted("'")}|'(?:[^']|'')*'?|\$\$[^]*?(?:\$\$|$)`],
  ["param", String.raw`\$\d+`],
  ["number", String.raw`\d(?:\w|\.\d)*`],
  ["plain", String.raw`\w+|"(?:[^"]|"")*"?|[^]`],
];

function grammar(patterns: [TokenKind, string][], keywords: Set<string>) {
  return { patterns, keywords, token: new RegExp(patterns.map(([, pattern]) => `(${pattern})`).join("|"), "gu") };
}

const GRAMMARS = { surrealql: grammar(PATTERNS, KEYWORDS), sql: grammar(SQL_PATTERNS, SQL_KEYWORDS) };

/** The tokens' texts add up to the whole text, whatever it is. */
export function tokenize(source: string, language: Language = "surrealql"): Token[] {
  const { patterns, keywords, token } = GRAMMARS[language];
  let depth = 0;
  return Array.from(source.matchAll(token), ({ 0: text, index: start, ...groups }) => {
    const kind = patterns.find((_, at) => groups[at + 1] !== undefined)?.[0] ?? "plain";
    const isKeyword = kind === "plain" && keywords.has(text.toUpperCase()) && source[start - 1] !== ".";
    if (/^[)\]}]$/.test(text)) depth--;
    return { kind: isKeyword ? "keyword" : kind, text, start, depth: /^[([{]$/.test(text) ? depth++ : depth };
  });
}

export const isBlank = ({ kind }: Token): boolean => kind === "space" || kind === "comment";
export const textOf = (tokens: Token[]): string => tokens.map(({ text }) => text).join("");

/** Starts a new part at each token outside brackets that `starts` picks. */
export function splitAt(tokens: Token[], starts: (token: Token) => boolean): Token[][] {
  const parts: Token[][] = [[]];
  for (const token of tokens) {
    if (token.depth === 0 && starts(token)) parts.push([]);
    parts.at(-1)!.push(token);
  }
  return parts;
}

/** Each statement's tokens, without the semicolon and the comments around it. */
export function statements(source: string): Token[][] {
  const counts = (token: Token) => !isBlank(token) && token.text !== ";";
  return splitAt(tokenize(source), ({ text }) => text === ";")
    .map((tokens) => tokens.slice(tokens.findIndex(counts), tokens.findLastIndex(counts) + 1))
    .filter((tokens) => tokens.length > 0);
}

/** A table's, a namespace's or a database's name as a query must have it. */
export const quoteName = (name: string): string =>
  /^[a-z_][a-z\d_]*$/.test(name) && !KEYWORDS.has(name.toUpperCase()) ? name : `\`${name.replace(/[\\`]/g, "\\$&")}\``;
