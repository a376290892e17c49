// What an application calls.
import { copy } from "./codec.js";
import type { ConnectionOptions, ConnectionState, Language } from "./connection.js";
import { LqrouterError, tell } from "./errors.js";
import { type Changes, type ChangesOptions, Feed } from "./feed.js";
import { NamedQuery } from "./named.js";
import { type Notification, Plain } from "./plain.js";
import { type Query, statementOf } from "./query.js";
import { type Listener, type ResultOptions, Results, type Store, type StoreOptions } from "./results.js";
import { takeSnapshot } from "./snapshot.js";
import type { SqlQuery, SqlResult } from "./sql-statement.js";
import type { Answer } from "./statement.js";
import { Subscriptions } from "./subscriptions.js";
import { type Entry, failureOf, firstCause, PlainQuery, TextWrite } from "./text.js";
import type { Row, Variables } from "./values.js";
import { type Send, type WriteOptions, Writes, type Written } from "./writes.js";

export interface Options extends ConnectionOptions, ResultOptions {}

/** What became of one statement. */
export interface Outcome {
  result?: unknown;
  error?: LqrouterError;
  /** How long it ran, such as `41.2µs`. */
  time: string;
  /** How many rows it saved, if it tried to write. A change to a row that the user may not see is not counted. */
  written?: number;
  /** Its commit, if it wrote. */
  versionstamp?: number;
}

const CHANGES_USER_OR_DATABASE = /^(signin|signup|authenticate|invalidate|reset|use)$/;
const CHANGES_VARIABLE = /^(let|set|unset)$/;

const userChanged = () => new LqrouterError("auth", "The user has changed");

/** Nothing connects until the client is first used. */
export const createClient = (options: Options): Client => new Client(options);

export class Client {
  #subscriptions: Subscriptions;
  #results: Results;
  #writes: Writes;
  #stateListeners = new Set<{ listener: (state: ConnectionState) => void }>();

  constructor(options: Options) {
    this.#subscriptions = new Subscriptions(options, {
      state: (state) => {
        if (state.status === "refused") this.#results.revoke();
        [...this.#stateListeners].forEach(({ listener }) => tell(listener, state));
      },
      identity: (isAnother) => {
        if (isAnother) this.#writes.cancel(userChanged());
        this.#results.identify(isAnother);
      },
      checkpoint: (checkpoint) => this.#writes.checkpoint(checkpoint),
    });
    this.#writes = new Writes(this.#subscriptions);
    this.#results = new Results(this.#subscriptions, this.#writes, options);
  }

  /** Opaque text that changes when the user does. It is not known until there is a token. */
  get user(): string | undefined {
    return this.#subscriptions.connection.identity?.user;
  }

  get state(): ConnectionState {
    return this.#subscriptions.connection.state;
  }

  /** The token of the present session. After `signin`, it can be kept in place of the password. */
  get token(): string | undefined {
    return this.#subscriptions.connection.session?.token;
  }

  /** What a tool should offer first, once connected: `sql` where PostgreSQL's permissions apply. */
  get language(): Language | undefined {
    return this.#subscriptions.connection.language;
  }

  /** Calls the listener now, and whenever `state` changes. Returns a function that stops that. */
  onState(listener: (state: ConnectionState) => void): () => void {
    const entry = { listener };
    this.#stateListeners.add(entry);
    tell(listener, this.state);
    return () => void this.#stateListeners.delete(entry);
  }

  /** Resolves once the client is signed in. Needed only to check credentials early. */
  async connect(): Promise<void> {
    await this.#subscriptions.connection.ready(true);
  }

  /** Ends every subscription, and lets Node exit. */
  close(): void {
    this.#results.closeLingering();
    this.#writes.cancel(new LqrouterError("closed", "The client was closed"));
    this.#subscriptions.connection.close();
  }

  /** Closes the client, and wipes its cache. No other tab can store this user's rows after that. */
  async signOut(): Promise<void> {
    this.close();
    await this.#results.wipeCache();
  }

  /** Any RPC method of docs/protocol.md. What it changes in the session is restored after a reconnection. */
  async call<T = unknown>(method: string, ...params: unknown[]): Promise<T> {
    const { connection, all } = this.#subscriptions;
    // They are sent later, when the caller may have changed them.
    params = copy(params);
    const { userChanges } = connection;
    const isForAnyUser = method === "wait";
    const send = async (): Promise<T> => {
      const socket = await connection.ready(isForAnyUser);
      if (!isForAnyUser) {
        if (connection.userChanges !== userChanges) throw userChanged();
        if (socket.isHeld) return send();
      }
      const isVariable = CHANGES_VARIABLE.test(method);
      if (!isVariable && !CHANGES_USER_OR_DATABASE.test(method)) return socket.call<T>(method, ...params);
      this.#results.closeLingering();
      // Subscriptions would end with no frame to say so, or resume as other queries. And the next token from a
      // token function would bring its own user and database back.
      if (all.size || (!isVariable && connection.session?.user)) {
        throw new LqrouterError("invalid", `A client is one user's, in one session. Call ${method} on another`);
      }
      if (isVariable) return connection.setVariable<T>(socket, method, params);
      return connection.changeSession<T>(socket, method, params);
    };
    return send().catch((error: LqrouterError) => {
      // An expired session refuses a request before it runs any of it.
      if (error.kind !== "expired") throw error;
      connection.expired(error);
      return send();
    });
  }

  /** Runs a SQL query or a named one, once. */
  query<T = Row>(query: SqlQuery<T> | NamedQuery<T, "live" | "read">): Promise<SqlResult<T>>;
  /** Runs SurrealQL statements, and gives each one's result. If any failed, it throws the first cause. */
  query<T extends unknown[] = unknown[]>(text: string, variables?: Variables): Promise<T>;
  query(query: SqlQuery<unknown> | NamedQuery<unknown> | string, variables?: Variables): Promise<unknown> {
    return typeof query === "string" ? this.#runStatements(query, variables) : this.#runQuery(query);
  }

  async #runQuery(query: SqlQuery<unknown> | NamedQuery<unknown>): Promise<SqlResult<unknown>> {
    const statement = statementOf(query);
    const answer = await this.call<Answer>(statement.method, ...statement.params()).catch((error: LqrouterError) => {
      throw statement.locate(error);
    });
    const { id, rows = [], columns, ...rest } = answer;
    if (id) throw this.#refuseSubscription(id);
    return { rows: await statement.read(rows, columns), columns: columns ?? [], ...rest };
  }

  /** Nothing would read the frames of a subscription that `query` has opened. */
  #refuseSubscription(id: unknown): LqrouterError {
    this.#subscriptions.connection.kill(id);
    return new LqrouterError("invalid", "To subscribe, use sync, live or changes");
  }

  async #runStatements(text: string, variables?: Variables): Promise<unknown[]> {
    const outcomes = await this.queryRaw(text, variables);
    const error = firstCause(outcomes.flatMap(({ error }) => error ?? []));
    if (!error) return outcomes.map(({ result }) => result);
    // Sending the text again would repeat the statements that did write.
    throw outcomes.some(({ versionstamp }) => versionstamp) ? Object.assign(error, { retryable: false }) : error;
  }

  /** As `query`, but a statement's failure is its outcome. It throws only if the request failed as a whole. */
  async queryRaw(text: string, variables?: Variables): Promise<Outcome[]> {
    return (await this.call<Entry[]>("query", text, variables)).map((entry) => {
      const { result, time, written, versionstamp } = entry;
      const error = entry.type === "live" ? this.#refuseSubscription(result) : failureOf(entry);
      return error ? { error, time } : { result, time, written, versionstamp };
    });
  }

  /**
   * Writes, and shows the write in results at once if `optimistic` says how. Writes are sent in the order of the calls.
   * It resolves once the write is saved, and throws `refused` if it saved no row that the user may see.
   */
  write<T>(query: NamedQuery<T, "write">, options?: WriteOptions): Promise<Written<T>>;
  /** Through your own API. `send` may give `{ lsn }` or `{ versionstamp }`, the position of its commit. */
  write<T>(send: Send<T>, options?: WriteOptions): Promise<T>;
  /** In SurrealQL. The statements run as one transaction. */
  write<T = Row>(text: string, variables?: Variables, options?: WriteOptions): Promise<Written<T>>;
  async write(
    what: NamedQuery<unknown> | Send<unknown> | string,
    second?: Variables | WriteOptions,
    third?: WriteOptions,
  ): Promise<unknown> {
    if (typeof what === "string") return this.#writes.toServer(new TextWrite(what, second as Variables), third);
    if (what instanceof NamedQuery) return this.#writes.toServer(statementOf(what), second);
    if (typeof what === "function" && !("queryName" in what)) return this.#writes.toApi(what, second);
    throw new TypeError("A write is a function that calls your API, a named query with its values, or SurrealQL");
  }

  /** Keeps a query's result. Calls the listener now, and after each change. Returns a function that stops that. */
  sync<T = Row>(query: Query<T>, listener: Listener<T>): () => void;
  sync<T = Row>(query: string, variables: Variables | undefined, listener: Listener<T>): () => void;
  sync<T>(query: Query<T> | string, second?: Variables | Listener<T>, third?: Listener<T>): () => void {
    const listener = third ?? second;
    if (typeof listener !== "function" || (typeof query === "string") !== Boolean(third)) {
      throw new TypeError("Call sync(sql`…`, listener), or for SurrealQL sync(text, variables, listener)");
    }
    const store = typeof query === "string" ? this.store<T>(query, second as Variables) : this.store(query);
    return store.subscribe(listener);
  }

  /** `sync` in two steps, as UI frameworks want it. Equal queries share one subscription. */
  store<T = Row>(query: Query<T>, options?: StoreOptions): Store<T>;
  store<T = Row>(query: string, variables?: Variables, options?: StoreOptions): Store<T>;
  store(query: Query<unknown> | string, second?: Variables | StoreOptions, third?: StoreOptions): Store<unknown> {
    return this.#results.store(statementOf(query, second as Variables), typeof query === "string" ? third : second);
  }

  /** Reads a query over HTTP, for a page that a server renders. The browser's result starts from the text it gives. */
  snapshot(query: Query<unknown>): Promise<string>;
  snapshot(query: string, variables?: Variables): Promise<string>;
  async snapshot(query: Query<unknown> | string, variables?: Variables): Promise<string> {
    return takeSnapshot(this.#subscriptions.connection, statementOf(query, variables));
  }

  /**
   * Resolves once every `sync` result shows a position: a versionstamp, a PostgreSQL LSN as text, or by default
   * everything that has been committed so far.
   */
  async waitFor(position?: number | string): Promise<void> {
    const { all } = this.#subscriptions;
    const results = this.#results.wanted;
    const isBehind = () => results.some((sync) => all.has(sync) && !["live", "stale"].includes(sync.real.status));
    for (let isDone = false; !isDone;) {
      await this.connect();
      // The server's `wait` speaks only for results that are ready.
      if (isBehind()) {
        await this.#subscriptions.news.next();
        continue;
      }
      isDone = await this.call("wait", position).then(
        () => !isBehind(),
        (error: LqrouterError) => {
          if (error.kind !== "outcome-unknown") throw error;
          return false;
        },
      );
    }
  }

  /** A plain `LIVE SELECT`: one notification for each write, and no first rows. Returns a function that stops it. */
  live<T = Row>(
    query: string,
    variables: Variables | undefined,
    listener: (news: Notification<T>) => void,
  ): () => void {
    const plain = new Plain(new PlainQuery(query, variables), listener);
    this.#subscriptions.add(plain);
    return () => {
      plain.listener = undefined;
      this.#subscriptions.remove(plain);
    };
  }

  /** The commit feed, for system users. It takes options, or the text of a `LIVE CHANGES` statement. */
  changes<T = Row>(options?: ChangesOptions): Changes<T>;
  changes<T = Row>(statement: string, variables?: Variables): Changes<T>;
  changes<T>(what: string | ChangesOptions = {}, variables?: Variables): Changes<T> {
    const feed = new Feed<T>(this.#subscriptions, what, variables);
    this.#subscriptions.add(feed);
    return feed;
  }
}
