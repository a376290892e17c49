// Keeps one signed-in socket open: reconnects, refreshes the token, and holds requests back meanwhile.
import { type Credentials, type Session, type Setup, signIn } from "./credentials.js";
import { LqrouterError, offline } from "./errors.js";
import { type Identity, identityOf } from "./identity.js";
import { Socket, type SocketEvents } from "./socket.js";
import type { Variables } from "./values.js";

export interface ConnectionOptions extends Credentials {
  /** Such as `wss://live.example/rpc`. `http:` and `https:` work too, and `/rpc` is added if there is no path. */
  url: string;
  /** How long connecting, the token function or a wait for a connection may take, in ms. 15 000 by default. */
  timeout?: number;
  /** The longest pause between two attempts to connect, in ms. 10 000 by default. */
  maxRetryDelay?: number;
}

export interface ConnectionState {
  /** `refused` means that the credentials were. With a token function the client keeps trying. */
  status: "idle" | "connecting" | "connected" | "reconnecting" | "refused" | "closed";
  error?: LqrouterError;
}

export type Language = "sql" | "surrealql";

export interface ConnectionEvents {
  state(state: ConnectionState): void;
  /** `identity` has become known, or has changed. `isAnother` says that it was another user's before. */
  identity(isAnother: boolean): void;
  frame: SocketEvents["frame"];
}

const FIRST_RETRY_DELAY = 200;
/** A connection that lasted this long was sound, so the pauses start again from the shortest. */
const SOUND_AFTER = 5000;
const MOST_WAITING = 10_000;
const DAY = 864e5;

const asError = (error: unknown) =>
  error instanceof LqrouterError ? error : new LqrouterError("invalid", String(error), error);

export class Connection {
  state: ConnectionState = { status: "idle" };
  session?: Session;
  language?: Language;
  /** Whose client this is, going by its token. It can be known while the server is out of reach. */
  identity?: Identity;
  /** How often the user has changed. A request is sent only while this is what it was when the request was made. */
  userChanges = 0;
  /** How many calls that may change the user or the database are under way. */
  sessionChanges = 0;
  readonly url: string;
  readonly timeout: number;
  #options: ConnectionOptions & Setup;
  /** Those that `let` has given the session. */
  #variables = new Map<unknown, unknown>();
  #events: ConnectionEvents;
  #canRenew: boolean;
  #socket?: Socket;
  #waiting = new Set<(error?: LqrouterError) => void>();
  #failures = 0;
  #isSigningIn = false;
  /** What `identifyEarly` asked the token function for. The first attempt to sign in takes it. */
  #earlyToken?: Promise<string | undefined>;
  /** Until the next attempt, the end of this one's present step, or the next refresh. */
  #timer?: ReturnType<typeof setTimeout>;

  constructor(options: ConnectionOptions, events: ConnectionEvents) {
    const url = new URL(options.url.replace(/^http/, "ws"));
    if (!/^wss?:$/.test(url.protocol)) throw new TypeError("The url must start with ws: or wss:");
    if (url.pathname === "/") url.pathname = "/rpc";
    this.url = url.href;
    this.#options = { ...options };
    this.#events = events;
    this.timeout = options.timeout ?? 15_000;
    this.#canRenew = typeof options.token === "function";
    const { token, signin } = options;
    if (typeof token !== "function" && (token || !signin)) this.identity = identityOf(token, options);
  }

  /** The credentials and the selection, as calls have changed them. */
  get setup(): Readonly<Setup> {
    return this.#options;
  }

  /** The socket, while it is signed in. */
  get socket(): Socket | undefined {
    return this.state.status === "connected" ? this.#socket : undefined;
  }

  /** The error that every request gets at once. */
  get refusal(): LqrouterError | undefined {
    return ["refused", "closed"].includes(this.state.status) ? this.state.error : undefined;
  }

  /** Whether a refusal may yet be followed by a connection. */
  get canRecover(): boolean {
    return this.state.status !== "closed" && (this.#canRenew || this.#socket?.isClosed === false);
  }

  /** Ends a subscription, unless it has gone with its socket. */
  kill(id: unknown): void {
    this.#socket?.kill(id);
  }

  start(): void {
    if (this.state.status !== "idle") return;
    this.#enter("connecting");
    this.#dial();
  }

  /** Calls the token function without waiting for a socket, so that saved rows can be shown to their owner. */
  identifyEarly(): void {
    if (this.identity || !this.#canRenew || this.#earlyToken || this.#isSigningIn) return;
    const token = (this.#earlyToken = this.callTokenFunction());
    // Signing in reports a failure.
    token.then((token) => this.identity ?? this.#identify(token)).catch(() => {});
  }

  async callTokenFunction(): Promise<string | undefined> {
    const { token } = this.#options;
    return typeof token === "function" ? token() : token;
  }

  /**
   * Resolves once there is a signed-in socket. Requests keep their order. A held socket may be the next user's
   * already, so only a request that any user may make gets one. A hold can begin before the caller resumes.
   */
  ready(isForAnyUser = false): Promise<Socket> {
    this.start();
    return new Promise((resolve, reject) => {
      const mustWait = !isForAnyUser && (this.socket?.isHeld || this.#waiting.size > 0);
      if (this.socket && !mustWait) return resolve(this.socket);
      if (this.refusal) throw this.refusal;
      if (this.#waiting.size >= MOST_WAITING) throw offline("Too many requests are waiting, so nothing was sent");
      const settle = (error?: LqrouterError) => {
        clearTimeout(timer);
        this.#waiting.delete(settle);
        if (error) reject(error);
        else resolve(this.#socket!);
      };
      const timer = setTimeout(() => settle(this.absence()), this.timeout);
      this.#waiting.add(settle);
    });
  }

  /** The error of a request that found no connection in time. */
  absence(): LqrouterError {
    const { error } = this.state;
    if (error?.reason === "NO_USER_ROW") return error;
    return offline(`${error?.message ?? `No connection to ${this.url}`}. Nothing was sent`, error);
  }

  /** Calls `let`, `set` or `unset`, and notes the outcome for the next socket. */
  async setVariable<T>(socket: Socket, method: string, params: unknown[]): Promise<T> {
    const result = await socket.call<T>(method, ...params);
    const [name, value] = params;
    if (method === "unset" || value === undefined) this.#variables.delete(name);
    else this.#variables.set(name, value);
    return result;
  }

  /** Calls a method that changes the user or the database, and notes the outcome for the next sign-in. */
  async changeSession<T>(socket: Socket, method: string, params: unknown[]): Promise<T> {
    const changing = socket.call<T>(method, ...params);
    // Signing in may select a database too, so the server is asked. With no answer, the change cannot be repeated:
    // closing the socket undoes it.
    const asking = socket.call<Variables>("use").catch(() => socket.close(offline("The session is unknown")));
    let result: T, place: Variables | void;
    this.sessionChanges++;
    try {
      result = await changing;
      place = await asking;
    } finally {
      this.sessionChanges--;
    }
    if (!place) throw new LqrouterError("outcome-unknown", "The connection was lost");

    const options = this.#options;
    options.selection = [place.namespace ?? null, place.database ?? null];
    if (method === "reset") this.#variables.clear();
    if (method !== "use") {
      // Signing up cannot be repeated, so its token stands for it.
      const token = (method === "authenticate" ? params[0] : result) as string | undefined;
      options.signin = method === "signin" ? (params[0] as Variables) : undefined;
      options.token = options.signin ? undefined : token;
      if (this.session) this.session.token = token;
    }
    this.#identify(this.session?.token);
    // A sign-in that began meanwhile would bring the earlier session back.
    if (this.#isSigningIn) socket.close(offline("The session has changed"));
    return result;
  }

  /** The server has ended the session. Signing in on the same socket spares the requests that are under way. */
  expired(error: LqrouterError): void {
    if (!this.socket) return;
    this.#enter(error.reason === "REVOKED" ? "refused" : "reconnecting", error);
    void this.#signIn();
  }

  /** Doubles with each failure. The random part spreads out clients that lost the same server. */
  retryDelay(failures: number): number {
    const longest = Math.min(FIRST_RETRY_DELAY * 2 ** failures, this.#options.maxRetryDelay ?? 10_000);
    return (longest * (1 + Math.random())) / 2;
  }

  close(): void {
    const error = new LqrouterError("closed", "The client was closed");
    clearTimeout(this.#timer);
    this.#enter("closed", error);
    this.#socket?.close(error);
  }

  #enter(status: ConnectionState["status"], error?: LqrouterError): void {
    if (this.state.status === "closed") return;
    this.state = error ? { status, error } : { status };
    if (this.socket || this.refusal) this.#waiting.forEach((settle) => settle(error));
    this.#events.state(this.state);
  }

  #after(delay: number, action: () => void): void {
    clearTimeout(this.#timer);
    if (this.state.status !== "closed") this.#timer = setTimeout(action, Math.min(delay, DAY));
  }

  #giveUpLater(socket: Socket): void {
    this.#after(this.timeout, () => socket.close(offline("Connecting timed out")));
  }

  #dial(): void {
    if (this.state.status === "closed") return;
    const began = Date.now();
    this.session = undefined;
    this.#isSigningIn = false;
    try {
      const socket: Socket = (this.#socket = new Socket(this.url, {
        open: () =>
          socket.send<{ heartbeat_ms: number; language?: Language }>("hello", [1], (error, hello) => {
            if (error) return socket.close(error);
            this.language = hello!.language ?? "surrealql";
            socket.expectHeartbeats(hello!.heartbeat_ms);
            void this.#signIn();
          }),
        frame: (frame, size) => {
          // Hidden tabs delay timers, but not frames.
          if (frame.action === "CHECKPOINT") this.#refreshIfDue();
          return this.#events.frame(frame, size);
        },
        close: (error) => {
          if (this.session && Date.now() - began > SOUND_AFTER) this.#failures = 0;
          this.#lost(error);
        },
      }));
      this.#giveUpLater(socket);
    } catch (error) {
      // A browser refuses ws: from a secure page.
      this.#lost(asError(error));
    }
  }

  #lost(error: LqrouterError): void {
    const isRefused = !error.retryable && !(this.#canRenew && error.kind === "expired");
    clearTimeout(this.#timer);
    this.#earlyToken = undefined;
    if (!isRefused || this.#canRenew) this.#after(this.retryDelay(this.#failures++), () => this.#dial());
    this.#enter(isRefused ? "refused" : "reconnecting", error);
  }

  #refreshIfDue(): void {
    if (!this.socket || !this.session || this.#isSigningIn) return;
    const wait = this.session.refreshAt - Date.now();
    if (wait > 0) this.#after(wait, () => this.#refreshIfDue());
    else void this.#signIn();
  }

  #fetchToken(): Promise<string | undefined> {
    const token = this.#earlyToken ?? this.callTokenFunction();
    this.#earlyToken = undefined;
    return new Promise<string | undefined>((resolve, reject) => {
      this.#after(this.timeout, () => reject(new Error("timed out")));
      token.then(resolve, reject);
    }).catch((error) => {
      throw offline(`The token function failed: ${String(error)}`, error);
    });
  }

  /** Notes whose token this is, and tells whether that is another user than before. */
  #identify(token?: string): boolean {
    const before = this.identity;
    const identity = identityOf(token, this.#options);
    if (!identity || identity.owner === before?.owner || this.state.status === "closed") return false;
    const isAnother = before !== undefined && before.user !== identity.user;
    this.identity = identity;
    if (isAnother) this.userChanges++;
    this.#events.identity(isAnother);
    return isAnother;
  }

  async #signIn(): Promise<void> {
    const socket = this.#socket!;
    const before = this.session;
    if (this.#isSigningIn || socket.isClosed) return;
    this.#isSigningIn = true;
    try {
      const token = await this.#fetchToken();
      if (socket.isClosed) return;
      this.#giveUpLater(socket);
      // Another user's token ends the subscriptions with no frame to say so, and checkpoints go on. Taken for theirs,
      // one would move a cursor past changes that were never sent. So nothing is read until the user is known.
      if (this.socket) socket.hold();
      // With no session to carry on with, the last user's rows go even if this token is refused.
      else if (token) this.#identify(token);
      const session = await signIn(socket, this.#options, token);
      const isAnother = this.#identify(session.token);
      if (before && (isAnother || before.user !== session.user)) socket.close(offline("The token is another user's"));
      // Variables last as long as the socket.
      if (!before) for (const variable of this.#variables) await socket.call("let", ...variable);
      socket.release();
      if (socket.isClosed) return;
      this.session = session;
    } catch (error) {
      socket.release();
      if (!before || !this.socket || socket.isClosed) return socket.close(asError(error));
      // The present token is still good, so a failure to replace it need not interrupt anything.
      before.refreshAt = Date.now() + this.retryDelay(this.#failures++);
    }
    this.#isSigningIn = false;
    if (this.socket) this.#waiting.forEach((settle) => settle());
    else this.#enter("connected");
    this.#refreshIfDue();
  }
}
