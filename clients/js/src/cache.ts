// `lqrouter/cache`: the last rows of each result, in IndexedDB.
//
// One object store has a record for each result, and a catalog. The catalog names the owner, and has a lease that is
// new at each change of owner. Every transaction checks the lease first. So after a sign-out or a change of user in one
// tab, another tab that still has the old user can neither read nor write. Nor can a client from before then
// take a new lease.
import type { Cache, OwnCache } from "./persistence.js";

export interface CacheOptions {
  /** Of the IndexedDB database. Give each server its own, if a site uses several. `lqrouter` by default. */
  name?: string;
  /** Past either, the results that were saved longest ago go. 100 results and 10 MB by default. */
  maxResults?: number;
  maxBytes?: number;
  /** An older result is not shown, and is removed. In ms, and 7 days by default. */
  maxAge?: number;
}

interface Catalog {
  owner: string;
  lease: number;
  /** When it became this owner's. After a sign-out it is nobody's. */
  since: number;
  /** By key, oldest first. */
  results: Map<string, { size: number; time: number }>;
}

const STORE = "results";
/** The keys of results are text. */
const CATALOG = 0;
/** The shortest time between two saves, in ms. */
const PACE = 1000;

const newCatalog = (owner: string, since: number): Catalog => ({
  owner,
  lease: Math.random(),
  since,
  results: new Map(),
});

const answerTo = <T>(request: IDBRequest<T>) =>
  new Promise<T>((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error!);
  });

/** Give it to `createClient` as `cache`. Where there is no IndexedDB, as on a server, it keeps nothing. */
export function indexedDbCache(options: CacheOptions = {}): Cache {
  const database = new Database(options.name ?? "lqrouter");
  const { maxResults = 100, maxBytes = 10e6, maxAge = 7 * 864e5 } = options;
  return {
    open: (owner, since) => new Lease(database, owner, since, { maxResults, maxBytes, maxAge }),
    wipe() {
      const catalog = newCatalog("", Date.now());
      return database.transact((store) => {
        store.clear();
        store.put(catalog, CATALOG);
      });
    },
  };
}

class Database {
  #name: string;
  #opened?: Promise<IDBDatabase>;

  constructor(name: string) {
    this.#name = name;
  }

  /** Transactions run in the order of the calls. One that fails, as on a full disk, gives nothing. */
  async transact<T>(work: (store: IDBObjectStore, catalog?: Catalog) => T | Promise<T>): Promise<T | undefined> {
    try {
      const transaction = (await (this.#opened ??= this.#open())).transaction(STORE, "readwrite");
      const ended = new Promise((resolve) => (transaction.oncomplete = transaction.onabort = resolve));
      const store = transaction.objectStore(STORE);
      const result = await work(store, (await answerTo(store.get(CATALOG))) as Catalog | undefined);
      await ended;
      return result;
    } catch {
      return undefined;
    }
  }

  async #open(): Promise<IDBDatabase> {
    const request = indexedDB.open(this.#name, 1);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    const database = await answerTo(request);
    // The database is being deleted, or the browser has dropped the connection.
    database.onversionchange = database.onclose = () => {
      database.close();
      this.#opened = undefined;
    };
    return database;
  }
}

type Limits = Required<Omit<CacheOptions, "name">>;

class Lease implements OwnCache {
  #database: Database;
  #limits: Limits;
  #lease?: number;
  #unsaved = new Map<string, () => Uint8Array | undefined>();
  #timer?: ReturnType<typeof setTimeout>;
  #lastSave = 0;

  constructor(database: Database, owner: string, since: number, limits: Limits) {
    this.#database = database;
    this.#limits = limits;
    void database.transact((store, catalog) => {
      if (catalog?.owner !== owner) {
        // A time in the future means that the clock was set back.
        if (catalog && catalog.since > since && catalog.since <= Date.now()) return;
        store.clear();
        catalog = newCatalog(owner, since);
      }
      this.#lease = catalog.lease;
      this.#trim(store, catalog);
    });
  }

  load(key: string): Promise<Uint8Array | undefined> {
    return this.#transact((store, { results }) => {
      const isFresh = Date.now() - (results.get(key)?.time ?? -Infinity) <= this.#limits.maxAge;
      return isFresh ? answerTo(store.get(key) as IDBRequest<Uint8Array>) : undefined;
    });
  }

  save(key: string, read: () => Uint8Array | undefined): void {
    if (typeof indexedDB === "undefined") return;
    this.#unsaved.set(key, read);
    // A browser wraps a delay that is far out of range, and the clock may have been set back.
    const delay = Math.min(Math.max(this.#lastSave + PACE - Date.now(), 0), PACE);
    this.#timer ??= setTimeout(this.#flush, delay);
    // A tab that is hidden may be closed with no further notice.
    globalThis.document?.addEventListener("visibilitychange", this.#flush);
  }

  remove(key: string): void {
    this.#unsaved.delete(key);
    void this.#transact((store, catalog) => {
      catalog.results.delete(key);
      store.delete(key);
      store.put(catalog, CATALOG);
    });
  }

  clear(): void {
    this.#unsaved.clear();
    void this.#transact((store, catalog) => {
      catalog.results.clear();
      store.clear();
      store.put(catalog, CATALOG);
    });
  }

  #flush = (): void => {
    clearTimeout(this.#timer);
    globalThis.document?.removeEventListener("visibilitychange", this.#flush);
    this.#timer = undefined;
    this.#lastSave = Date.now();
    const unsaved = [...this.#unsaved];
    this.#unsaved.clear();
    void this.#transact((store, catalog) => {
      for (const [key, read] of unsaved) {
        const bytes = read();
        if (!bytes) continue;
        catalog.results.delete(key);
        store.delete(key);
        const size = bytes.length + key.length;
        // One result that is too large must not push out all the others.
        if (size > this.#limits.maxBytes) continue;
        catalog.results.set(key, { size, time: Date.now() });
        store.put(bytes, key);
      }
      this.#trim(store, catalog);
    });
  };

  /** Removes what is past the limits, and stores the catalog. */
  #trim(store: IDBObjectStore, catalog: Catalog): void {
    const { maxResults, maxBytes, maxAge } = this.#limits;
    const { results } = catalog;
    let total = [...results.values()].reduce((sum, { size }) => sum + size, 0);
    for (const [key, { size, time }] of results) {
      if (results.size <= maxResults && total <= maxBytes && Date.now() - time <= maxAge) break;
      results.delete(key);
      store.delete(key);
      total -= size;
    }
    store.put(catalog, CATALOG);
  }

  #transact<T>(work: (store: IDBObjectStore, catalog: Catalog) => T | Promise<T>): Promise<T | undefined> {
    return this.#database.transact((store, catalog) =>
      catalog && catalog.lease === this.#lease ? work(store, catalog) : undefined,
    );
  }
}
