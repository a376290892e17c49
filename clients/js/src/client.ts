// What an application calls.
import { copy } from "./codec.js";
import type { ConnectionState, Language, Options } from "./connection.js";
import { LqrouterError, tell } from "./errors.js";
import { type Changes, type ChangesOptions, Feed } from "./feed.js";
import { type Notification, Plain } from "./plain.js";
import { type SqlQuery, type SqlResult, SqlStatement } from "./sql-statement.js";
import { SqlSync } from "./sql-sync.js";
import { Subscriptions } from "./subscriptions.js";
import { LOADING, type Result, Sync } from "./sync.js";
import { type Entry, failureOf, LiveText } from "./text.js";
import type { Row, Variables } from "./values.js";

/** What became of one statement. */
export interface Outcome {
  result?: unknown;
  error?: LqrouterError;
  /** How long it ran, such as `41.2µs`. */
  time: string;
  /** Its commit, if it wrote. */
  versionstamp?: number;
}

/** A query's result, in the shape of a Svelte store. Nothing is opened until someone subscribes. */
export interface Store<T = Row> {
  /** Equal for equal queries, so that a component can keep its store while it builds its query afresh. */
  key: string;
  get: () => Result<T>;
  /** Calls the listener now, and after each change. Returns a function that stops that. */
  subscribe: (listener: Listener<T>) => () => void;
}

type Listener<T> = (result: Result<T>) => void;

const CHANGES_USER_OR_DATABASE = /^(signin|signup|authenticate|invalidate|reset|use)$/;
const CHANGES_VARIABLE = /^(let|set|unset)$/;

/** Nothing connects until the client is first used. */
export const createClient = (options: Options): Client => new Client(options);

export class Client {
  #subscriptions: Subscriptions;
  #shared = new Map<unknown, Sync>();
  #stateListeners = new Set<{ listener: (state: ConnectionState) => void }>();

  constructor(options: Options) {
    this.#subscriptions = new Subscriptions(options, (state) =>
      [...this.#stateListeners].forEach(({ listener }) => tell(listener, state)),
    );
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
    await this.#subscriptions.connection.ready();
  }

  /** Ends every subscription, and lets Node exit. */
  close(): void {
    this.#subscriptions.connection.close();
  }

  /** Any RPC method of docs/protocol.md. What it changes in the session is restored after a reconnection. */
  async call<T = unknown>(method: string, ...params: unknown[]): Promise<T> {
    const { connection, all } = this.#subscriptions;
    // They are sent later, when the caller may have changed them.
    params = copy(params);
    const send = async () => {
      const socket = await connection.ready();
      const isVariable = CHANGES_VARIABLE.test(method);
      if (!isVariable && !CHANGES_USER_OR_DATABASE.test(method)) return socket.call<T>(method, ...params);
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

  /** Runs a SQL query once. */
  query<T = Row>(query: SqlQuery<T>): Promise<SqlResult<T>>;
  /** Runs SurrealQL statements, and gives each one's result. If any failed, it throws the first cause. */
  query<T extends unknown[] = unknown[]>(text: string, variables?: Variables): Promise<T>;
  query(query: SqlQuery<unknown> | string, variables?: Variables): Promise<unknown> {
    return typeof query === "string" ? this.#runStatements(query, variables) : this.#runSql(query);
  }

  async #runSql(query: SqlQuery<unknown>): Promise<SqlResult<unknown>> {
    const statement = new SqlStatement(query);
    const reply = await this.call<Partial<SqlResult> & { id?: unknown }>("sql", ...statement.params()).catch(
      (error: LqrouterError) => {
        throw statement.locate(error);
      },
    );
    const { id, rows = [], columns = [], ...rest } = reply;
    if (id) throw this.#refuseSubscription(id);
    return { rows: await statement.read(rows, columns), columns, ...rest };
  }

  /** Nothing would read the frames of a subscription that `query` has opened. */
  #refuseSubscription(id: unknown): LqrouterError {
    this.#subscriptions.connection.kill(id);
    return new LqrouterError("invalid", "To subscribe, use sync, live or changes");
  }

  async #runStatements(text: string, variables?: Variables): Promise<unknown[]> {
    const outcomes = await this.queryRaw(text, variables);
    const errors = outcomes.flatMap(({ error }) => error ?? []);
    if (!errors[0]) return outcomes.map(({ result }) => result);
    const error =
      errors.find(({ kind }) => kind === "outcome-unknown") ??
      errors.find(({ kind }) => kind !== "cancelled") ??
      errors[0];
    // Sending the text again would repeat the statements that did write.
    throw outcomes.some(({ versionstamp }) => versionstamp) ? Object.assign(error, { retryable: false }) : error;
  }

  /** As `query`, but a statement's failure is its outcome. It throws only if the request failed as a whole. */
  async queryRaw(text: string, variables?: Variables): Promise<Outcome[]> {
    return (await this.call<Entry[]>("query", text, variables)).map((entry) => {
      const { result, time, versionstamp } = entry;
      const error = entry.type === "live" ? this.#refuseSubscription(result) : failureOf(entry);
      return error ? { error, time } : { result, time, versionstamp };
    });
  }

  /** Keeps a query's result. Calls the listener now, and after each change. Returns a function that stops that. */
  sync<T = Row>(query: SqlQuery<T>, listener: Listener<T>): () => void;
  sync<T = Row>(query: string, variables: Variables | undefined, listener: Listener<T>): () => void;
  sync<T>(query: SqlQuery<T> | string, second?: Variables | Listener<T>, third?: Listener<T>): () => void {
    const listener = third ?? second;
    if (typeof listener !== "function" || (typeof query === "string") !== Boolean(third)) {
      throw new TypeError("Call sync(sql`…`, listener), or for SurrealQL sync(text, variables, listener)");
    }
    const store = typeof query === "string" ? this.store<T>(query, second as Variables) : this.store(query);
    return store.subscribe(listener);
  }

  /** `sync` in two steps, as UI frameworks want it. Equal queries share one subscription. */
  store<T = Row>(query: SqlQuery<T>): Store<T>;
  store<T = Row>(query: string, variables?: Variables): Store<T>;
  store<T>(query: SqlQuery<T> | string, variables?: Variables): Store<T> {
    if (typeof query === "string") {
      const text = new LiveText(query, variables, true);
      const { key } = text;
      return { key, ...this.#share<T>(key, () => new Sync(text)) };
    }
    const statement = new SqlStatement(query);
    const { key, isShareable } = statement;
    return { key, ...this.#share<T>(isShareable ? key : statement, () => new SqlSync(statement)) };
  }

  /** Those who subscribe under one key get one subscription. */
  #share<T>(key: unknown, create: () => Sync): Omit<Store<T>, "key"> {
    const running = () => (this.#shared.get(key)?.hasEnded ? undefined : this.#shared.get(key));
    let own: Sync | undefined;
    return {
      get: () => ((own ?? running())?.result ?? LOADING) as Result<T>,
      subscribe: (listener) => {
        const shared = running();
        const sync = (own = shared ?? create());
        const entry = { listener: listener as (result: Result<unknown>) => void };
        this.#shared.set(key, sync);
        sync.listeners.add(entry);
        if (shared) sync.publish();
        else this.#subscriptions.add(sync);
        return () => {
          sync.listeners.delete(entry);
          if (own === sync && !sync.listeners.size) own = undefined;
          // A component that is mounted again at once, as StrictMode does, keeps the subscription.
          queueMicrotask(() => {
            if (sync.listeners.size) return;
            if (this.#shared.get(key) === sync) this.#shared.delete(key);
            this.#subscriptions.remove(sync);
          });
        };
      },
    };
  }

  /**
   * Resolves once every `sync` result shows a position: a versionstamp, a PostgreSQL LSN as text, or by default
   * everything that has been committed so far.
   */
  async waitFor(position?: number | string): Promise<void> {
    const { all } = this.#subscriptions;
    const results = [...all].filter((subscription) => subscription instanceof Sync);
    const isBehind = () => results.some((sync) => all.has(sync) && !["live", "stale"].includes(sync.result.status));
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
    const plain = new Plain(new LiveText(query, variables), listener);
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
