// A real PostgreSQL, and a daemon that follows it under its grants and row security.
import { createHmac } from "node:crypto";
import { startDaemon } from "./daemon.js";
import { startPostgres } from "./postgres.js";

const KEY = "the key that signs the tests' tokens, of 32 bytes or more";
const TABLES = "SELECT json_agg(tablename) FROM pg_tables WHERE schemaname = 'public'";

/**
 * `schema` makes the tables, which are all followed. It may grant to the role `member`. `config` and `files` are added
 * to the daemon's. Call `stop()` when done.
 */
export async function startSidecar(schema, config = "", files = {}) {
  const postgres = await startPostgres();
  const url = `postgres://postgres@127.0.0.1:${postgres.port}/postgres`;
  try {
    await postgres.sql(`CREATE ROLE member; ${schema}; CREATE PUBLICATION lqrouter FOR ALL TABLES`);
    const daemon = await startDaemon(
      `${config}
      [follow]
      url = "${url}?sslmode=disable"
      tables = ${await postgres.sql(TABLES)}
      permissions = "postgres"

      [[auth.providers]]
      algorithm = "HS256"
      key = "${KEY}"
      issuer = "tests"
      audience = "app"
      roles = ["member"]`,
      files,
    );
    return { daemon, postgres, postgresUrl: url, stop: () => daemon.stop().finally(() => postgres.stop()) };
  } catch (error) {
    await postgres.stop();
    throw error;
  }
}

/** The provider's token for a user with the role `member`. */
export function memberToken(sub, seconds = 3600) {
  const claims = { iss: "tests", aud: "app", role: "member", sub, exp: Math.ceil(Date.now() / 1000) + seconds };
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const body = `${part({ alg: "HS256", typ: "JWT" })}.${part(claims)}`;
  return `${body}.${createHmac("sha256", KEY).update(body).digest("base64url")}`;
}
