// The one error type, sorted by what the caller does next. docs/client.md explains each kind.

export type ErrorKind =
  | "syntax"
  | "invalid"
  | "thrown"
  | "not-found"
  | "already-exists"
  | "limit"
  | "timeout"
  | "cancelled"
  | "truncated"
  | "auth"
  | "expired"
  | "forbidden"
  | "refused"
  | "conflict"
  | "unavailable"
  | "offline"
  | "outcome-unknown"
  | "ended"
  | "closed";

/** A place in the text of a query, counted in characters from 1. */
export interface Position {
  line: number;
  column: number;
}

export class LqrouterError extends Error {
  override readonly name = "LqrouterError";
  /** Nothing was written, and the same request may succeed later. */
  readonly retryable: boolean;
  /** Of a syntax error, or of any SQL error that has one. */
  declare position?: Position;
  /** The same place in SQL as PostgreSQL gives it: in characters from the start of the text, from 1. */
  declare offset?: number;
  /** PostgreSQL's code for a SQL error, such as `42703`. */
  declare sqlstate?: string;
  /** Why the server ended a subscription, such as `REMOVED` or `TOO_COSTLY`. Or `NO_USER_ROW`. */
  declare reason?: string;

  constructor(
    readonly kind: ErrorKind,
    message: string,
    cause?: unknown,
  ) {
    super(message, cause ? { cause } : {});
    this.retryable = ["conflict", "unavailable", "offline"].includes(kind);
  }
}

export const offline = (message: string, cause?: unknown) => new LqrouterError("offline", message, cause);

/** An error as the server describes it. */
export interface Failure {
  kind?: string;
  details?: Failure;
  sqlstate?: string;
  position?: number;
}

const KINDS: Record<string, ErrorKind> = {
  Thrown: "thrown",
  NotFound: "not-found",
  AlreadyExists: "already-exists",
  Limit: "limit",
  TimedOut: "timeout",
  NotExecuted: "cancelled",
  Cancelled: "cancelled",
  Truncated: "truncated",
  InvalidAuth: "auth",
  TokenExpired: "expired",
  SessionExpired: "expired",
  NotAllowed: "forbidden",
  TransactionConflict: "conflict",
  Unavailable: "unavailable",
  OutcomeUnknown: "outcome-unknown",
};

const SQLSTATE_KINDS: Record<string, ErrorKind> = { "42601": "syntax", "42501": "forbidden" };

export function serverError(failure: Failure, message: string): LqrouterError {
  let kind: ErrorKind = "invalid";
  let detail: string | undefined;
  // The innermost detail is the most exact.
  for (let level: Failure | undefined = failure; level; level = level.details) {
    kind = KINDS[level.kind!] ?? kind;
    detail = level.kind ?? detail;
  }
  if (detail === "NoUserRow") return Object.assign(new LqrouterError(kind, message), { reason: "NO_USER_ROW" });
  if (detail === "LooksLikeSql") message += "\nIn JavaScript a plain string is SurrealQL. For SQL, write sql`…`";
  const { sqlstate, position } = failure;
  if (sqlstate) {
    if (kind === "invalid") kind = SQLSTATE_KINDS[sqlstate] ?? kind;
    return Object.assign(new LqrouterError(kind, message), { sqlstate }, position && { offset: position });
  }
  const place = failure.kind === "Validation" && /^Parse error: line (\d+), column (\d+)/.exec(message);
  const error = new LqrouterError(place ? "syntax" : kind, message);
  if (place) error.position = { line: +place[1]!, column: +place[2]! };
  return error;
}

/** Calls the application's listener. What it throws is reported as uncaught, and keeps no other from being called. */
export function tell<T>(listener: (value: T) => void, value: T): void {
  try {
    listener(value);
  } catch (error) {
    report(error);
  }
}

/** Reports a bug of the application's as uncaught, and goes on. */
export function report(error: unknown): void {
  setTimeout(() => {
    throw error;
  });
}
