// A result as text that a server puts in a page: `query.owner.rows`. The first two parts are digests, and the last is
// CBOR in base64url. So every value keeps its type, and no character has a meaning in JSON, HTML or a script.
import { decode, encode } from "./codec.js";
import type { Connection } from "./connection.js";
import { type Failure, LqrouterError, offline, serverError } from "./errors.js";
import { digest, identityOf } from "./identity.js";
import type { Statement } from "./statement.js";
import { keyOf, type Saved } from "./sync.js";

/** One snapshot, or all those of a page. Those of other queries are passed over. */
export type Snapshots = string | readonly (string | null | undefined)[] | null;

export interface Snapshot {
  /** Names its query and its commit. */
  id: string;
  owner: string;
  saved: Saved;
  /** The rows as the application gets them. */
  decoded: unknown[];
}

export async function takeSnapshot(connection: Connection, statement: Statement): Promise<string> {
  const { setup } = connection;
  if (setup.signin && !setup.token) await connection.ready();
  // A server's token function may answer for another user at each call, so the client notes nothing of it.
  const token = (await connection.callTokenFunction()) ?? connection.session?.token;
  const answer = await post(connection, token, statement.method, statement.params({ resumable: true }))
    .then((result) => statement.answer(result))
    .catch((error: LqrouterError) => Promise.reject(statement.locate(error)));
  const { rows = [], records = [], ordered = false, columns, handle = "", cursor = "" } = answer;
  const saved: Saved = { rows, keys: records.map(keyOf), columns, isOrdered: ordered, position: { handle, cursor } };
  // Rendering cannot wait, so rows that take waiting to decode are carried decoded as well.
  const reading = statement.read(rows, columns);
  const decoded = Array.isArray(reading) ? undefined : await reading;
  return [digest(statement.request), identityOf(token, setup)?.owner, toBase64(encode([saved, decoded]))].join(".");
}

export function findSnapshot(snapshots: Snapshots | undefined, statement: Statement): Snapshot | undefined {
  if (!snapshots) return undefined;
  const start = `${digest(statement.request)}.`;
  const found = [snapshots].flat().find((text) => text?.startsWith(start));
  if (!found) return undefined;
  const [, owner = "", body = ""] = found.split(".");
  try {
    const [saved, decoded] = decode(fromBase64(body)) as [Saved, unknown[]?];
    const id = start + saved.position.cursor;
    return { id, owner, saved, decoded: decoded ?? (statement.read(saved.rows, saved.columns) as unknown[]) };
  } catch (error) {
    throw new LqrouterError("invalid", "The snapshot is damaged. Pass the text that `snapshot` gave, as it is", error);
  }
}

/** One request over HTTP, which leaves nothing to close. */
async function post(connection: Connection, token: string | undefined, method: string, params: unknown[]) {
  const { selection, namespace, database } = connection.setup;
  const [ns, db] = (selection ?? [namespace, database]) as (string | undefined)[];
  const url = connection.url.replace(/^ws/, "http");
  const headers = {
    "Content-Type": "application/cbor",
    Accept: "application/cbor",
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(ns && { "Surreal-NS": ns }),
    ...(db && { "Surreal-DB": db }),
  };
  const lost = (error: unknown) => Promise.reject(offline(`No answer from ${url}: ${String(error)}`, error));
  const signal = AbortSignal.timeout(connection.timeout);
  const response = await fetch(url, { method: "POST", headers, body: encode({ method, params }), signal }).catch(lost);
  const bytes = new Uint8Array(await response.arrayBuffer().catch(lost));
  if (!response.ok) {
    const kinds = { 401: "auth", 403: "forbidden", 413: "limit" } as const;
    const kind = kinds[response.status as 401] ?? (response.status < 500 ? "invalid" : "unavailable");
    throw new LqrouterError(kind, explanation(response, bytes));
  }
  const { result, error } = decode(bytes) as { result?: unknown; error?: Failure & { message: string } };
  if (error) throw serverError(error, error.message);
  return result;
}

function explanation(response: Response, bytes: Uint8Array): string {
  const text = new TextDecoder().decode(bytes);
  if (!response.headers.get("Content-Type")?.includes("json")) return text || `Status ${response.status}`;
  return (JSON.parse(text) as { information?: string }).information ?? text;
}

function toBase64(bytes: Uint8Array): string {
  const characters = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  return btoa(characters).replace(/\+/g, "-").replace(/\//g, "_").replace(/=/g, "");
}

function fromBase64(text: string): Uint8Array {
  const characters = atob(text.replace(/-/g, "+").replace(/_/g, "/"));
  return Uint8Array.from(characters, (character) => character.charCodeAt(0));
}
