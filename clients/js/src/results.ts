// A client's results: shares them among equal queries, gives each its first rows, and closes those that are left.
import { hasHadUser } from "./identity.js";
import { type Cache, Persistence } from "./persistence.js";
import { LOADING, type Result } from "./result.js";
import { findSnapshot, type Snapshot, type Snapshots } from "./snapshot.js";
import type { Statement } from "./statement.js";
import type { Subscriptions } from "./subscriptions.js";
import { Sync } from "./sync.js";
import type { Row } from "./values.js";
import type { Writes } from "./writes.js";

export interface ResultOptions {
  /** Keeps the last rows for the next visit: `indexedDbCache()` from `lqrouter/cache`. */
  cache?: Cache;
  /** How long a result stays open after its last listener has left, in ms. 5000 by default. */
  linger?: number;
}

export interface StoreOptions {
  /** What `snapshot` gave on the server. The result starts from those rows. */
  snapshot?: Snapshots;
}

export type Listener<T> = (result: Result<T>) => void;

/** A query's result, in the shape of a Svelte store. Nothing is opened until someone subscribes. */
export interface Store<T = Row> {
  /** Equal for equal queries, so that a component can keep its store while it builds its query afresh. */
  key: string;
  get: () => Result<T>;
  /** What a server renders: the snapshot's rows, or none. It does not depend on the client's state. */
  getRendered: () => Result<T>;
  /** Calls the listener now, and after each change. Returns a function that stops that. */
  subscribe: (listener: Listener<T>) => () => void;
}

const MOST_LINGERING = 10;
const MOST_OUTDATED = 1000;

export class Results {
  #subscriptions: Subscriptions;
  #writes: Writes;
  #persistence?: Persistence;
  #linger: number;
  /** By the statement's key. Or by the statement itself, if the application's own code decodes its rows. */
  #shared = new Map<unknown, Sync>();
  /** Those that nobody listens to, oldest first, each with the timer that closes it. */
  #lingering = new Map<Sync, ReturnType<typeof setTimeout>>();
  /** Snapshots that came before the client knew whose it is. */
  #unverified = new WeakMap<Sync, Snapshot>();
  /** The id of the last snapshot that each result was given. */
  #given = new WeakMap<Sync, string>();
  /** The ids of snapshots whose results have moved on and closed. To show one again would be to go back in time. */
  #outdated = new Set<string>();

  constructor(subscriptions: Subscriptions, writes: Writes, { cache, linger = 5000 }: ResultOptions) {
    this.#subscriptions = subscriptions;
    this.#writes = writes;
    this.#persistence = cache && new Persistence(cache);
    this.#linger = linger;
  }

  /** Those that the application has not left. */
  get wanted(): Sync[] {
    return this.#all().filter((sync) => !this.#lingering.has(sync));
  }

  store(statement: Statement, options: StoreOptions = {}): Store<unknown> {
    const key = shareKey(statement);
    const running = () => (this.#shared.get(key)?.hasEnded ? undefined : this.#shared.get(key));
    // A component builds a store each time it renders, and uses few of them.
    const snapshot = once(() => findSnapshot(options.snapshot, statement));
    const getRendered = once(() => resultOf(snapshot()));
    let own: Sync | undefined;
    return {
      key: statement.key,
      getRendered,
      get: () => {
        if (own) return own.result;
        const result = running()?.result ?? LOADING;
        return result.status === "loading" && this.#mayShow(snapshot()) ? getRendered() : result;
      },
      subscribe: (listener) => {
        const shared = running();
        const sync = (own = shared ?? new Sync(statement));
        const entry = { listener };
        this.#shared.set(key, sync);
        this.#stopLingering(sync);
        if (snapshot()) this.#given.set(sync, snapshot()!.id);
        if (sync.real.status === "loading") this.#offer(sync, snapshot());
        sync.listeners.add(entry);
        if (shared) sync.publish();
        else this.#open(sync);
        return () => {
          sync.listeners.delete(entry);
          if (own === sync && !sync.listeners.size) own = undefined;
          // A component that is mounted again at once, as StrictMode does, keeps the subscription.
          queueMicrotask(() => this.#leave(sync));
        };
      },
    };
  }

  /** The client has learnt whose it is, or that has changed. */
  identify(isAnother: boolean): void {
    const { owner } = this.#subscriptions.connection.identity!;
    if (isAnother) this.closeLingering();
    this.#persistence?.open(owner);
    const all = this.#all();
    for (const sync of all) {
      const snapshot = this.#unverified.get(sync);
      this.#unverified.delete(sync);
      if (isAnother || (snapshot && snapshot.owner !== owner)) sync.forget();
      else if (sync.real.status === "loading") this.#offer(sync, snapshot);
      this.#persistence?.attach(sync, owner);
    }
    all.forEach((sync) => sync.publish());
  }

  /** The server has refused the credentials, or taken them back. */
  revoke(): void {
    const { identity } = this.#subscriptions.connection;
    this.closeLingering();
    if (identity) this.#persistence?.open(identity.owner).clear();
  }

  async wipeCache(): Promise<void> {
    await this.#persistence?.wipe();
  }

  closeLingering(): void {
    [...this.#lingering.keys()].forEach((sync) => this.#close(sync));
  }

  #all(): Sync[] {
    return [...this.#subscriptions.all].filter((subscription) => subscription instanceof Sync);
  }

  #open(sync: Sync): void {
    const { connection } = this.#subscriptions;
    if (sync.real.status === "loading") {
      const smaller = this.#all().findLast((other) => sync.query.growsFrom(other.query, other.real.rows.length));
      // Rows that may be someone else's must not get into another result.
      if (smaller && !this.#unverified.has(smaller)) sync.growFrom(smaller);
    }
    this.#writes.cover(sync);
    sync.recognizeWrites();
    if (this.#persistence && !connection.refusal) {
      if (connection.identity) this.#persistence.attach(sync, connection.identity.owner);
      else connection.identifyEarly();
    }
    this.#subscriptions.add(sync);
  }

  /**
   * A token function answers only after the page has hydrated, and the rows are on screen by then. So a snapshot is
   * taken on trust until it does. That ends with the page's first user, since a later client may be another's.
   */
  #mayShow(snapshot?: Snapshot): boolean {
    const { identity, refusal } = this.#subscriptions.connection;
    if (!snapshot || refusal || this.#outdated.has(snapshot.id)) return false;
    return identity ? identity.owner === snapshot.owner : !hasHadUser();
  }

  #offer(sync: Sync, snapshot?: Snapshot): void {
    if (!snapshot) return;
    const { connection } = this.#subscriptions;
    if (this.#mayShow(snapshot)) {
      sync.restore(snapshot.saved, snapshot.decoded);
      if (sync.attempt) {
        // It was asked for with no position.
        sync.interrupt();
        this.#subscriptions.reopen(sync);
      }
    }
    if (connection.identity) return;
    this.#unverified.set(sync, snapshot);
    connection.identifyEarly();
  }

  #leave(sync: Sync): void {
    if (sync.listeners.size || this.#lingering.has(sync)) return;
    const { status } = sync.real;
    const isWorthKeeping = status !== "loading" && status !== "error" && !sync.query.reader?.isCustom;
    if (!this.#linger || !isWorthKeeping || !this.#subscriptions.all.has(sync)) return this.#close(sync);
    const timer = setTimeout(() => this.#close(sync), this.#linger);
    this.#lingering.set(sync, timer);
    const [oldest] = this.#lingering.keys();
    if (this.#lingering.size > MOST_LINGERING) this.#close(oldest!);
  }

  #stopLingering(sync: Sync): void {
    clearTimeout(this.#lingering.get(sync));
    this.#lingering.delete(sync);
  }

  #close(sync: Sync): void {
    const key = shareKey(sync.query);
    this.#stopLingering(sync);
    if (this.#shared.get(key) === sync) this.#shared.delete(key);
    this.#subscriptions.remove(sync);

    const given = this.#given.get(sync);
    if (given && sync.real.status !== "loading" && sync.real.status !== "cached") this.#outdated.add(given);
    const [oldest] = this.#outdated;
    if (this.#outdated.size > MOST_OUTDATED) this.#outdated.delete(oldest!);
  }
}

const shareKey = (statement: Statement) => (statement.reader?.isCustom ? statement : statement.key);

function resultOf(snapshot?: Snapshot): Result<unknown> {
  if (!snapshot) return LOADING;
  const { keys, columns } = snapshot.saved;
  return { rows: snapshot.decoded, keys, ...(columns && { columns }), status: "cached" };
}

function once<T>(work: () => T): () => T {
  let done: { value: T } | undefined;
  return () => (done ??= { value: work() }).value;
}
