// Signing a socket in, and working out when to do so again.
import { LqrouterError } from "./errors.js";
import { claimsOf } from "./identity.js";
import type { Socket } from "./socket.js";
import type { Variables } from "./values.js";

export interface Credentials {
  /** A token, or better a function that gives a fresh one: it is called at each connection, and before each expiry. */
  token?: string | (() => string | Promise<string>);
  /** Instead of a token: `{ user, pass }` for a system user, or `{ ns, db, ac, … }` for an access method's `SIGNIN`. */
  signin?: Variables;
  /** What to select, if the token does not say. */
  namespace?: string;
  database?: string;
}

/** What a session is made from: the application's credentials, as its calls have changed them since. */
export interface Setup extends Credentials {
  /** The params for `use`, in place of `namespace` and `database`. Unlike those, they can clear a name. */
  selection?: unknown[];
}

export interface Session {
  token?: string;
  /** Differs whenever the server takes the session for someone else's. Known only if there is a token function. */
  user?: string;
  refreshAt: number;
}

const LONGEST_LEAD = 60_000;
const SHORTEST_WAIT = 250;

/** `token` is what `source` gave. If the server refuses it, the socket stays open and its session is as it was. */
export async function signIn(socket: Socket, setup: Setup, token?: string) {
  const { token: source, signin, namespace, database, selection } = setup;
  const session: Session = { token, refreshAt: Infinity };
  if (source) await socket.callAhead("authenticate", token).catch(refuse);
  else if (signin) session.token = await socket.callAhead<string>("signin", signin).catch(refuse);
  // The socket may be someone else's by now, so it cannot be kept.
  const abandon = (error: LqrouterError) => {
    socket.close(error);
    throw error;
  };
  if (selection) await socket.callAhead("use", ...selection).catch(abandon);
  else if (namespace || database) await socket.callAhead("use", namespace, database).catch(abandon);
  if (typeof source === "function") {
    session.user = await socket.callAhead<string>("whoami").catch(abandon);
    const left = Number(claimsOf(token!)?.exp) * 1000 - Date.now();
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
