// Signing in, and the clients that the views use. A tab keeps its token across reloads, never the password.
import { type Client, createClient, type Language, type LqrouterError, type Options, type RecordId } from "lqrouter";
import { quoteName } from "./language.js";

export interface Place {
  namespace: string;
  database: string;
}

/** A system user. `ns` and `db` say where one is defined that is not a root user. */
export interface Login {
  user: string;
  ns?: string;
  db?: string;
}

export interface Session {
  login: Login;
  credentials: Pick<Options, "signin" | "token">;
  places: Place[];
  /** `sql` where PostgreSQL's permissions apply to the mirrors. Users there have roles. */
  language: Language;
}

/** A user to try permissions as, with the claims of their token as JSON. Both are as they were typed. */
export interface Persona {
  /** A record id, or a PostgreSQL role. */
  name: string;
  claims: string;
}

const KEY = "lqrouter.session";
/**
 * Relative, so that it works behind a proxy that adds a path.
 * With `no-define`, looking at a database does not make it, or bring a removed one back.
 */
const url = new URL("rpc?no-define", location.href).href;

export const connect = ({ credentials }: Session, place?: Place): Client =>
  createClient({ url, linger: 0, ...credentials, ...place });

async function open(login: Login, credentials: Session["credentials"]): Promise<Session> {
  const db = createClient({ url, timeout: 5000, ...credentials });
  try {
    await db.connect();
    sessionStorage.setItem(KEY, JSON.stringify({ login, token: db.token }));
    return { login, credentials, places: await listPlaces(db, login), language: db.language! };
  } finally {
    db.close();
  }
}

export const signIn = (login: Login, pass: string): Promise<Session> => open(login, { signin: { ...login, pass } });

export async function restore(): Promise<Session | undefined> {
  const kept = sessionStorage.getItem(KEY);
  if (!kept) return undefined;
  const { login, token } = JSON.parse(kept) as { login: Login; token: string };
  return open(login, { token }).catch(() => undefined);
}

export const forget = (): void => sessionStorage.removeItem(KEY);

/** The databases within a user's reach. */
export async function listPlaces(db: Client, login: Login): Promise<Place[]> {
  if (login.ns && login.db) return [{ namespace: login.ns, database: login.db }];
  const names = async (query: string, field: string) =>
    Object.keys((await db.query<Record<string, object>[]>(query)).at(-1)?.[field] ?? {});
  const namespaces = login.ns ? [login.ns] : await names("INFO FOR ROOT", "namespaces");
  const inside = async (namespace: string) => {
    const databases = await names(`USE NS ${quoteName(namespace)}; INFO FOR NS`, "databases");
    return databases.map((database) => ({ namespace, database }));
  };
  return (await Promise.all(namespaces.map(inside))).flat();
}

/** A client of its own that is signed in as that user, by tokens that `db` mints. */
export async function impersonate(db: Client, persona: Persona, isRole: boolean): Promise<Client> {
  const claims = parseClaims(persona.claims);
  // A role's claims are sent as text, which keeps every digit.
  const params = isRole
    ? [null, { role: persona.name, claims: persona.claims.trim() || "{}" }]
    : [await parseRecord(db, persona.name), { claims }];
  const token = () => db.call<string>("token", ...params);
  // The client would take a refusal for an outage, and keep trying.
  await token().catch((error: LqrouterError) => {
    throw error.kind === "forbidden" ? new Error("Running as a user needs the role EDITOR or OWNER") : error;
  });
  return createClient({ url, linger: 0, token });
}

async function parseRecord(db: Client, text: string): Promise<RecordId> {
  const [record] = await db.query<[RecordId]>("RETURN <record> $text", { text }).catch((error) => {
    if ((error as LqrouterError).kind !== "invalid") throw error;
    throw new Error(`“${text}” is not a record id. Write it as table:key, such as users:member`);
  });
  return record;
}

function parseClaims(text: string): object {
  try {
    const claims: unknown = JSON.parse(text.trim() || "{}");
    if (claims?.constructor === Object) return claims;
  } catch {
    // The message below says more than the parser's.
  }
  throw new Error('The claims must be a JSON object, such as {"sub": "42"}');
}
