// Signing a socket in, and working out when to do so again.
import { LqrouterError } from "./errors.js";
import type { Socket } from "./socket.js";
import { format, type Variables } from "./values.js";

export interface Credentials {
  /** A token, or better a function that gives a fresh one: it is called at each connection, and before each expiry. */
  token?: string | (() => string | Promise<string>);
  /** Instead of a token: `{ user, pass }` for a system user, or `{ ns, db, ac, … }` for an access method's `SIGNIN`. */
  signin?: Variables;
  /** What to select, if the token does not say. */
  namespace?: string;
  database?: string;
}

export interface Session {
  token?: string;
  /** Differs whenever the server takes the session for someone else's. Known only if there is a token function. */
  user?: string;
  refreshAt: number;
}

const LONGEST_LEAD = 60_000;
const SHORTEST_WAIT = 250;

export async function signIn(socket: Socket, { token: source, signin, namespace, database }: Credentials) {
  const session: Session = { refreshAt: Infinity };
  if (source) {
    try {
      session.token = typeof source === "string" ? source : await source();
    } catch (error) {
      throw new LqrouterError("offline", `The token function failed: ${String(error)}`, error);
    }
    await socket.call("authenticate", session.token).catch(refuse);
  } else if (signin) {
    session.token = await socket.call<string>("signin", signin).catch(refuse);
  }
  if (namespace || database) await socket.call("use", namespace, database);
  if (typeof source === "function") {
    const who = "RETURN [$auth, $access, $token.NS, $token.DB, $token.ID, $token.RL]";
    const [entry] = await socket.call<[{ result: unknown }]>("query", who);
    session.user = format(entry.result);
    const left = expiry(session.token) - Date.now();
    // If the server took a token that has expired by our clock, our clock is wrong.
    const wait = left > 0 ? Math.max(left / 2, left - LONGEST_LEAD, SHORTEST_WAIT) : LONGEST_LEAD;
    session.refreshAt = Date.now() + wait;
  }
  return session;
}

/** The server gives some refusals no kind, such as that of a token for an access method that is gone. */
function refuse(error: LqrouterError): never {
  throw error.kind === "invalid" ? new LqrouterError("auth", error.message) : error;
}

/** The server has accepted the token, so it is a JWT. */
function expiry(token = ""): number {
  const claims = atob((token.split(".")[1] ?? "").replace(/-/g, "+").replace(/_/g, "/"));
  return (JSON.parse(claims) as { exp: number }).exp * 1000;
}
