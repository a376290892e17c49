// Moves results into and out of the application's cache, if it gave one. cache.ts is the one for browsers.
import { decode, encode } from "./codec.js";
import type { Saved, Sync } from "./sync.js";

/** Holds the results of one owner at a time. It never fails: what it cannot do, it leaves undone. */
export interface Cache {
  /**
   * Wipes what any other owner left, and ends that owner's access in every tab. `since` is when the client became
   * this owner's, by `Date.now`. After a later sign-out or change of owner, it is this owner who has no access.
   */
  open(owner: string, since: number): OwnCache;
  /** Wipes everything, and ends every owner's access in every tab. */
  wipe(): Promise<void>;
}

export interface OwnCache {
  load(key: string): Promise<Uint8Array | undefined>;
  /** It calls `read` soon, or a later one for the same key. If that gives nothing, what is stored stays. */
  save(key: string, read: () => Uint8Array | undefined): void;
  remove(key: string): void;
  /** Removes every result. */
  clear(): void;
}

/** Storage can hang, and the server must be asked all the same. In ms. */
const LONGEST_LOAD = 1000;
/** Rows that do not change are saved this often, so that their cursor stays within the server's retention. */
const SAVE_AGAIN_AFTER = 60_000;

export class Persistence {
  #cache: Cache;
  #owner?: string;
  #own?: OwnCache;
  /** A client may be first used long after it was given its credentials. */
  #since = Date.now();

  constructor(cache: Cache) {
    this.#cache = cache;
  }

  open(owner: string): OwnCache {
    if (this.#owner && owner !== this.#owner) {
      this.#own = undefined;
      this.#since = Date.now();
    }
    this.#owner = owner;
    return (this.#own ??= this.#cache.open(owner, this.#since));
  }

  /** Shows the result's cached rows if it has no others, and saves it from now on. */
  attach(sync: Sync, owner: string): void {
    const own = this.open(owner);
    this.#track(sync, own);
    // A window that is growing has a position already.
    if (sync.real.status !== "loading" || sync.resumesFrom() || sync.attempt) return;
    const restoring: Promise<void> = new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, LONGEST_LOAD);
      const isWanted = () => sync.restoring === restoring && own === this.#own && sync.real.status === "loading";
      this.#restore(sync, own, isWanted)
        .catch(() => own.remove(sync.query.key))
        .finally(() => (clearTimeout(timer), resolve()));
    }).then(() => {
      if (sync.restoring === restoring) sync.restoring = undefined;
    });
    sync.restoring = restoring;
  }

  wipe(): Promise<void> {
    this.#own = this.#owner = undefined;
    return this.#cache.wipe();
  }

  async #restore(sync: Sync, own: OwnCache, isWanted: () => boolean): Promise<void> {
    const bytes = await own.load(sync.query.key);
    if (!bytes) return;
    const saved = decode(bytes) as Saved;
    const decoded = await sync.query.read(saved.rows, saved.columns);
    if (!isWanted()) return;
    sync.restore(saved, decoded);
    sync.publish();
  }

  #track(sync: Sync, own: OwnCache): void {
    const { key } = sync.query;
    let last: { rows: unknown; time: number } | undefined;
    const read = () => {
      // By now the rows may be another user's.
      const saved = own === this.#own ? sync.save() : undefined;
      return saved && encode(saved);
    };
    sync.observer = () => {
      const { rows, error } = sync.real;
      if (error) {
        last = undefined;
        if (error.reason === "REVOKED" || error.kind === "forbidden") own.clear();
        else if (error.kind !== "closed") own.remove(key);
      } else if (rows !== last?.rows || Date.now() - last.time > SAVE_AGAIN_AFTER) {
        last = { rows, time: Date.now() };
        own.save(key, read);
      }
    };
  }
}
