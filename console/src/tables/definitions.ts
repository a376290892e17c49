// Takes apart the DEFINE statements that INFO returns. The daemon prints them in one form, with keywords in capitals.
import type { Client } from "lqrouter";
import { quoteName, splitAt, textOf, type Token, tokenize } from "../language.js";

export interface Rule {
  actions: string[];
  /** `FULL`, `NONE`, or `WHERE` and a condition. */
  rule: string;
}

export interface Definition {
  name: string;
  source: string;
  /** What follows each keyword. */
  clauses: Map<string, string>;
  rules: Rule[];
}

const TABLE = ["TYPE", "DROP", "SCHEMAFULL", "SCHEMALESS", "COMMENT", "AS", "CHANGEFEED", "PERMISSIONS"];
const FIELD = ["TYPE", "FLEXIBLE", "DEFAULT", "READONLY", "VALUE", "ASSERT", "COMPUTED", "COMMENT", "PERMISSIONS"];
const INDEX = ["FIELDS", "COUNT", "UNIQUE", "COMMENT"];
const ACTIONS = ["select", "create", "update", "delete"];

/** `head` is the number of words that come before the clauses, which may spell a keyword. */
function parse(name: string, source: string, head: number, keywords: string[]): Definition {
  const body = splitAt(tokenize(source), ({ kind }) => kind === "space")
    .slice(head)
    .flat();
  let next = 0;
  // Clauses come in order, so an earlier keyword is a part of the present clause.
  const startsClause = ({ text, start }: Token) => {
    const found = source[start - 1] === " " ? keywords.indexOf(text, next) : -1;
    if (found >= 0) next = found + 1;
    return found >= 0;
  };
  const parts = new Map(
    splitAt(body, startsClause)
      .slice(1)
      .map(([keyword, ...rest]) => [keyword!.text, rest]),
  );
  const rules = parseRules(parts.get("PERMISSIONS"), ACTIONS.slice(0, keywords === FIELD ? 3 : 4));
  parts.delete("PERMISSIONS");
  return { name, source, rules, clauses: new Map([...parts].map(([keyword, rest]) => [keyword, textOf(rest).trim()])) };
}

function parseRules(tokens: Token[] | undefined, actions: string[]): Rule[] {
  if (!tokens) return [];
  const [whole, ...parts] = splitAt(tokens, ({ text }) => text === "FOR").map((part) => textOf(part).trim());
  if (whole) return [{ actions, rule: whole }];
  return parts.map((part) => {
    const [, names = "", rule = part] = /^FOR ([a-z, ]+) ([^]*?),?$/.exec(part) ?? [];
    return { actions: names.split(", "), rule };
  });
}

type Info = Record<string, Record<string, string>>;

const parseAll = (sources: Info[string] = {}, head: number, keywords: string[]) =>
  Object.entries(sources).map(([name, source]) => parse(name, source, head, keywords));

export async function listTables(db: Client): Promise<Definition[]> {
  const [{ tables }] = await db.query<[Info]>("INFO FOR DB");
  return parseAll(tables, 3, TABLE);
}

export async function describeTable(db: Client, name: string): Promise<Record<"fields" | "indexes", Definition[]>> {
  const [{ fields, indexes }] = await db.query<[Info]>(`INFO FOR TABLE ${quoteName(name)}`);
  return { fields: parseAll(fields, 5, FIELD), indexes: parseAll(indexes, 5, INDEX) };
}
