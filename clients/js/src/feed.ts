// LIVE CHANGES as an async iterator of whole commits.
import { LqrouterError } from "./errors.js";
import { Signal } from "./signal.js";
import type { Frame, Socket } from "./socket.js";
import { Subscription, type Subscriptions } from "./subscriptions.js";
import { TextQuery } from "./text.js";
import { type Datetime, quoteName, type RecordId, type Row, type Variables } from "./values.js";

export interface ChangesOptions {
  /** Left out: the whole database. */
  tables?: string[];
  /** A condition in the query language. Put values in `variables`. */
  where?: string;
  variables?: Variables;
  /** This consumer's share of the rows, from 0. `by` lists the field paths to hash instead of the id. */
  partition?: { index: number; of: number; by?: string[] };
  /** The name of a position that the server keeps, and that `commit.ack()` moves. */
  cursor?: string;
  /** Instead of a name: the `cursor` of the last commit that was handled. */
  since?: string;
}

export interface Change<T = Row> {
  action: "CREATE" | "UPDATE" | "DELETE";
  record: RecordId;
  before?: T;
  after?: T;
  set: string[];
  removed: string[];
}

export interface Commit<T = Row> {
  versionstamp: number;
  timestamp: Datetime;
  /** The source's own position, if the commit has one. */
  sequence?: number | bigint;
  suspect: boolean;
  cursor: string;
  /** Tables whose rows went with no change for each: removed, truncated or copied afresh. */
  reset: string[];
  /** Empty in the commit that each heartbeat brings, so that an idle consumer's cursor moves. */
  changes: Change<T>[];
  /** Moves the named cursor past this commit, durably. */
  ack(): Promise<void>;
}

export interface Changes<T = Row> extends AsyncIterable<Commit<T>> {
  /** Resolves once the feed is open: it has every commit from then on. */
  ready(): Promise<void>;
  /** Ends the loop. Leaving the loop does this too. */
  close(): void;
}

/** Past this many bytes of commits that the loop has not taken, the rest are fetched again later. */
const MOST_QUEUED = 16 << 20;

/** `CURSOR name` is a statement's last clause. Only a semicolon and comments can follow it. */
const ENDS_IN_CURSOR = /\sCURSOR\s+(\w+|`([^`\\]|\\.)*`)([\s;]|(--|\/\/|#).*(\n|$)|\/\*([^*]|\*(?!\/))*\*\/)*$/i;

function statement({ tables, where, partition, cursor }: ChangesOptions): string {
  const by = partition?.by?.map((path) => path.split(".").map(quoteName).join("."));
  return [
    `LIVE CHANGES FOR ${tables ? `TABLE ${tables.map(quoteName).join()}` : "DATABASE"}`,
    where && `WHERE ${where}`,
    partition && `PARTITION ${+partition.index} OF ${+partition.of}`,
    by && `BY ${by.join()}`,
    cursor !== undefined && `CURSOR ${quoteName(cursor)}`,
  ]
    .filter(Boolean)
    .join("\n");
}

export class Feed<T> extends Subscription<TextQuery> implements Changes<T> {
  #subscriptions: Subscriptions;
  #isNamed: boolean;
  /** Of the last commit that was queued. */
  #cursor?: string;
  /** A named feed starts again at its last ack. On one socket, commits up to this one are known to be repeats. */
  #versionstamp = -1;
  #pieces = { reset: [] as string[], changes: [] as Change<T>[][], size: 0 };
  #queue: [Commit<T>, size: number][] = [];
  #queued = 0;
  #isDropping = false;
  #error?: LqrouterError;
  #isClosed = false;
  #news = new Signal();

  constructor(subscriptions: Subscriptions, what: string | ChangesOptions, variables?: Variables) {
    const [text, options] = typeof what === "string" ? [what, { variables }] : [statement(what), what];
    super(new TextQuery(text, options.variables));
    this.#subscriptions = subscriptions;
    this.#cursor = options.since;
    // Given both, the server says what is wrong.
    this.#isNamed = !this.#cursor && ENDS_IN_CURSOR.test(text);
  }

  /** A feed's own first cursor comes with its first commit, and the connection may be lost before that. */
  override prepare(socket: Socket): Promise<void> | undefined {
    if (this.#isNamed || this.#cursor) return;
    return socket.call("wait").then(() => void (this.#cursor ??= this.#subscriptions.checkpoint?.cursor));
  }

  override resumesFrom(): unknown {
    return this.#isNamed ? undefined : this.#cursor;
  }

  override opened(): void {
    this.#pieces = { reset: [], changes: [], size: 0 };
    this.#isDropping = false;
  }

  receive(frame: Frame & Partial<Commit<T>> & { table?: string }, size: number): void {
    if (this.#isDropping) return;
    const pieces = this.#pieces;
    pieces.size += size;
    if (frame.action === "RESET") pieces.reset.push(String(frame.table));
    if (frame.changes) pieces.changes.push(frame.changes);
    if (!frame.cursor) return;
    this.opened();
    const { versionstamp, timestamp, sequence, suspect, cursor } = frame as Commit<T>;
    const changes = pieces.changes.flat();
    const isHeartbeat = !changes.length && !pieces.reset.length;
    if (this.#isNamed && versionstamp < this.#versionstamp + (isHeartbeat ? 0 : 1)) return;
    const ack = () => this.#ack(cursor);
    this.#queue.push([
      { versionstamp, timestamp, sequence, suspect, cursor, reset: pieces.reset, changes, ack },
      pieces.size,
    ]);
    [this.#cursor, this.#versionstamp] = [cursor, versionstamp];
    // A WebSocket cannot be paused, and acks need the subscription to stay open.
    this.#isDropping = (this.#queued += pieces.size) > MOST_QUEUED;
  }

  interrupt(): void {
    this.#versionstamp = -1;
    if (this.#isNamed) [this.#queue, this.#queued] = [[], 0];
  }

  fail(error: LqrouterError): void {
    if (error.kind === "closed") return this.close();
    this.#error = error;
    this.#subscriptions.remove(this);
    this.interrupt();
  }

  publish(): void {
    this.#news.raise();
  }

  async ready(): Promise<void> {
    while (!this.id) {
      if (this.#error) throw this.#error;
      if (this.#isClosed) throw new LqrouterError("closed", "The feed was closed");
      await this.#news.next();
    }
  }

  /** An ack can be repeated safely, so it outlasts a lost connection. */
  async #ack(cursor: string): Promise<void> {
    if (!this.#isNamed) throw new LqrouterError("invalid", "Only a feed with a named `cursor` can ack");
    for (;;) {
      await this.ready();
      const { id } = this;
      const { connection } = this.#subscriptions;
      try {
        if (id) return await connection.socket!.call("ack", id, cursor);
      } catch (error) {
        if ((error as LqrouterError).kind === "expired") connection.expired(error as LqrouterError);
        if (id === this.id) throw error;
      }
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#subscriptions.remove(this);
    this.publish();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Commit<T>> {
    try {
      while (!this.#isClosed) {
        const next = this.#queue.shift();
        if (next) {
          this.#queued -= next[1];
          yield next[0];
          continue;
        }
        if (this.#error) throw this.#error;
        if (this.#isDropping && this.id) this.#subscriptions.reopen(this);
        await this.#news.next();
      }
    } finally {
      this.close();
    }
  }
}
