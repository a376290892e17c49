// The writes. They go straight to PostgreSQL, as the user, and know nothing of lqrouter.
import type pg from "pg";

interface Write {
  sql: string;
  /** The fields of the request's JSON that fill $1, $2, … */
  fields: string[];
}

export const WRITES: Record<string, Write> = {
  "POST /api/send": {
    sql: `INSERT INTO messages (id, channel_id, author_id, body) VALUES ($1, $2, me(), $3) ON CONFLICT (id) DO NOTHING`,
    fields: ["id", "channel", "body"],
  },
  "POST /api/read": {
    sql: `UPDATE members SET read_at = m.sent_at FROM messages m
          WHERE m.id = $1 AND members.channel_id = m.channel_id AND read_at < m.sent_at`,
    fields: ["id"],
  },
};

/** It answers only after the commit, which is all that an optimistic write needs of an API. */
export async function write(pool: pg.Pool, user: string, { sql, fields }: Write, json: string) {
  const values = stringsIn(json, fields);
  if (!values) return { status: 400, body: `Send a JSON object with these strings: ${fields.join(", ")}.` };
  const connection = await pool.connect();
  try {
    await connection.query("BEGIN");
    await connection.query("SELECT set_config('request.jwt.claim.sub', $1, true)", [user]);
    await connection.query(sql, values);
    await connection.query("COMMIT");
    return { status: 204 };
  } catch (error) {
    await connection.query("ROLLBACK");
    const { code = "", message } = error as pg.DatabaseError;
    if (code === "42501") return { status: 403, body: "You may not post there." };
    // A value that does not fit its type, or a constraint.
    if (/^2[23]/.test(code)) return { status: 400, body: message };
    throw error;
  } finally {
    connection.release();
  }
}

function stringsIn(json: string, fields: string[]): string[] | undefined {
  try {
    const object = JSON.parse(json) as Record<string, unknown>;
    const values = fields.map((field) => object[field]);
    return values.every((value) => typeof value === "string") ? values : undefined;
  } catch {
    return undefined;
  }
}
