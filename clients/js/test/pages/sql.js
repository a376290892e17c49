// The page of builders.test.js: one query written in three ways, each built afresh at every render.
import { sql as drizzleSql, gte } from "drizzle-orm";
import { integer, pgTable, QueryBuilder } from "drizzle-orm/pg-core";
import { CamelCasePlugin, Kysely, PostgresDialect } from "kysely";
import { createClient, sql } from "lqrouter";
import { useLive } from "lqrouter/react";
import { createElement, StrictMode, useLayoutEffect } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";

const author = pgTable("author", { id: integer() });
const kysely = new Kysely({ dialect: new PostgresDialect({}), plugins: [new CamelCasePlugin()] });
const BUILDERS = [
  (least) => sql`SELECT id AS "authorId" FROM author WHERE id >= ${least} ORDER BY id`,
  (least) => kysely.selectFrom("author").select("id as authorId").where("id", ">=", least).orderBy("id"),
  (least) =>
    new QueryBuilder()
      .select({ authorId: drizzleSql`${author.id}`.mapWith((id) => String(id)) })
      .from(author)
      .where(gte(author.id, least))
      .orderBy(author.id),
];

function Ids({ build, least }) {
  const { status, rows } = useLive(app.db, build(least), { keepPrevious: true });
  const text = `${status} ${rows.map(({ authorId }) => authorId)}`;
  useLayoutEffect(() => void app.commits.push(text));
  return createElement("output", null, text);
}

const root = createRoot(document.body.appendChild(document.createElement("div")));
const app = (window.app = {
  commits: [],
  start: (options) => void (app.db = createClient(options)),
  render(least) {
    const lists = BUILDERS.map((build) => createElement(Ids, { build, least }));
    flushSync(() => root.render(createElement(StrictMode, null, ...lists)));
  },
});
