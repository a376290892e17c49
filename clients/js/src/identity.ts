// Whose a token is, going by its claims. That needs no server, so it can decide who is shown saved rows.
import { format, type Variables } from "./values.js";

export interface Identity {
  /** Stays the same while it is the same person, whatever else their tokens say. */
  user: string;
  /** Differs if any lasting claim does, since a rule may read any. Saved rows are shown only to their owner. */
  owner: string;
}

interface Place {
  namespace?: string;
  database?: string;
  selection?: unknown[];
}

/** These differ between two tokens of one user. */
const RENEWED_CLAIMS = /^(exp|iat|nbf|jti)$/;
const NAMES_USER = /^(sub|id)$/i;
const NAMES_REALM = /^(iss|ns|db|ac)$/i;

let isAnyoneKnown = false;

/** Whether any client of this page has had a user's token. */
export const hasHadUser = (): boolean => isAnyoneKnown;

/** With no token it is a guest's. Text that is no JWT has none. */
export function identityOf(token: string | undefined, place: Place): Identity | undefined {
  const claims = token ? claimsOf(token) : {};
  if (!claims) return undefined;
  if (token) isAnyoneKnown = true;
  const lasting = Object.entries(claims).filter(([name]) => !RENEWED_CLAIMS.test(name));
  const isNamed = lasting.some(([name]) => NAMES_USER.test(name));
  const naming = isNamed ? lasting.filter(([name]) => NAMES_USER.test(name) || NAMES_REALM.test(name)) : lasting;
  return {
    user: digest(Object.fromEntries(naming)),
    owner: digest([Object.fromEntries(lasting), place.selection ?? [place.namespace, place.database]]),
  };
}

export function claimsOf(token: string): Variables | undefined {
  try {
    const json = atob(token.split(".")[1]!.replace(/-/g, "+").replace(/_/g, "/"));
    // Two users' ids may differ only in digits that a `number` would lose.
    const exact = json.replace(/"(?:[^"\\]|\\.)*"|(-?\d[\d.e+-]{15,})/gi, (all, long) => (long ? `"${long}"` : all));
    return { ...(JSON.parse(exact) as Variables) };
  } catch {
    return undefined;
  }
}

/** FNV-1a in 64 bits. It tells values apart, and guards no secret. */
export function digest(value: unknown): string {
  let hash = 0xcbf29ce484222325n;
  for (const character of format(value)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(character.codePointAt(0)!)) * 0x100000001b3n);
  }
  return hash.toString(36);
}
