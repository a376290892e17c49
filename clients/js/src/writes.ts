// Sends writes one after another, shows them meanwhile, and finds the checkpoint that holds each. See overlay.ts.
import type { OptimisticChange } from "./change.js";
import { tick } from "./clock.js";
import { LqrouterError, offline } from "./errors.js";
import type { Progress } from "./overlay.js";
import type { Answer, Statement } from "./statement.js";
import type { Checkpoint, Subscriptions } from "./subscriptions.js";
import { Sync } from "./sync.js";
import { format, hex, type Row } from "./values.js";

export interface WriteOptions {
  /** How the write changes the rows, made with `change`. Results show that until they show the write itself. */
  optimistic?: readonly OptimisticChange[];
  /** The `id` of the row that it creates, if you choose that id. A result that gains the row then never waits. */
  creates?: unknown;
  /** Writes to lqrouter's tables with one key run once. It is random by default. */
  key?: string;
  /** How long it may take once its turn has come, in ms. 30 000 by default. */
  timeout?: number;
}

export interface Written<T = Row> {
  /** The result of the last statement. */
  rows: T[];
  /** How many rows were saved, apart from changes to rows that the user may not see. It is at least 1. */
  written: number;
  versionstamp?: number;
}

/** The platform's, if the project has the types of the DOM or of Node. */
type Signal = typeof globalThis extends { AbortSignal: { prototype: infer Own } } ? Own : unknown;

/** A write through the application's own API. The signal says that the client has stopped waiting for it. */
export type Send<T> = (signal: Signal) => T | PromiseLike<T>;

interface Write extends Progress {
  changes: readonly OptimisticChange[];
  /** Its commit, once that is known. */
  versionstamp?: number;
  /** An attempt has begun, and has not been answered. */
  mayHaveRun?: boolean;
  /** Its reason is the error to give. */
  stop: AbortController;
}

const MOST_PENDING = 1000;
/** The longest that a write waits for the one before it to show, in ms. */
const LONGEST_GAP = 1000;

const unknown = (why: string, cause?: unknown) =>
  new LqrouterError("outcome-unknown", `${why}. The write may or may not have been saved`, cause);
const pause = (delay: number) => new Promise<void>((resolve) => setTimeout(resolve, delay));

/** Waits for `work`, but no longer than `delay`. */
function atMost(delay: number, work: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, delay);
    void work.then(() => (clearTimeout(timer), resolve()));
  });
}

export class Writes {
  #subscriptions: Subscriptions;
  /** Until each is confirmed or has failed. */
  #pending = new Set<Write>();
  /** Resolves when the next write may be sent. */
  #turn = Promise.resolve();

  constructor(subscriptions: Subscriptions) {
    this.#subscriptions = subscriptions;
  }

  /** To lqrouter's own tables. Its key makes it safe to send again. */
  toServer(statement: Statement, options: WriteOptions = {}): Promise<Written<unknown>> {
    const key = options.key ?? hex(crypto.getRandomValues(new Uint8Array(16)));
    return this.#enqueue(options, async (write) => {
      const { rows = [], written = 0, versionstamp } = await this.#deliver(write, statement, key);
      if (written) return { rows, written, versionstamp };
      const why = "the permissions refused it, no row matched, or it changed only rows that are hidden from you";
      throw new LqrouterError("refused", `No row that you can see was saved: ${why}`);
    });
  }

  /** Through a function of the application's, which is called once. */
  toApi<T>(send: Send<T>, options: WriteOptions = {}): Promise<T> {
    return this.#enqueue(options, async (write) => {
      write.sentAt = tick();
      write.mayHaveRun = true;
      const value = await send(write.stop.signal);
      if (!(value instanceof Response) || value.ok) return value;
      const message = (await value.text()) || `The API answered with status ${value.status}`;
      throw new LqrouterError(value.status < 500 ? "refused" : "outcome-unknown", message, value);
    });
  }

  /** Lays the pending writes over a result that has just been opened. */
  cover(sync: Sync): void {
    for (const write of this.#pending) this.#cover(sync, write);
  }

  checkpoint({ versionstamp, at }: Checkpoint): void {
    for (const write of this.#pending) {
      if (write.versionstamp !== undefined && versionstamp >= write.versionstamp) write.heldFrom ??= at;
    }
  }

  /** Takes back every write. None that waits is sent. */
  cancel(error: LqrouterError): void {
    for (const write of this.#pending) {
      write.hasFailed = true;
      write.stop.abort(write.mayHaveRun ? unknown(error.message, error) : error);
    }
    this.#pending.clear();
  }

  #cover(sync: Sync, write: Write): void {
    for (const change of write.changes) {
      if (change.matches(sync.query)) sync.overlay.add(write, (rows) => change.update(rows, sync.query.values));
    }
  }

  #results(): Sync[] {
    return [...this.#subscriptions.all].filter((subscription) => subscription instanceof Sync);
  }

  #publish(): void {
    this.#results().forEach((sync) => sync.publish());
  }

  async #enqueue<T>(options: WriteOptions, send: (write: Write) => Promise<T>): Promise<T> {
    const { optimistic: changes = [], creates, timeout = 30_000 } = options;
    const { connection } = this.#subscriptions;
    if (connection.state.status === "closed") throw connection.refusal!;
    if (this.#pending.size >= MOST_PENDING) throw offline("Too many writes are pending, so nothing was sent");
    const id = creates === undefined ? undefined : format(creates);
    const write: Write = { changes, creates: id, stop: new AbortController() };
    const turn = this.#turn;
    let passTurn = () => {};
    this.#turn = new Promise((resolve) => (passTurn = resolve));
    this.#pending.add(write);
    for (const sync of this.#results()) {
      this.#cover(sync, write);
      sync.recognizeWrites();
    }
    this.#publish();

    await turn;
    try {
      const value = await this.#within(timeout, write, send);
      const shown = this.#confirm(write, value);
      // With no other write in doubt, results can move on to the checkpoint that holds this one.
      if (changes.length) await atMost(LONGEST_GAP, shown);
      passTurn();
      await shown;
      return value;
    } catch (error) {
      // If it was saved after all, its real rows should be here before the optimistic ones go.
      const isUnsure = write.mayHaveRun && (error as LqrouterError | undefined)?.kind !== "refused";
      if (isUnsure && changes.length) await atMost(LONGEST_GAP, this.#confirm(write));
      write.hasFailed = true;
      this.#pending.delete(write);
      this.#publish();
      passTurn();
      throw error;
    }
  }

  /** Sends it, unless it is cancelled or takes too long. */
  #within<T>(timeout: number, write: Write, send: (write: Write) => Promise<T>): Promise<T> {
    const { stop } = write;
    stop.signal.throwIfAborted();
    const giveUp = () =>
      stop.abort(write.mayHaveRun ? unknown("No answer came in time") : this.#subscriptions.connection.absence());
    // A longer delay overflows, and the timer fires at once.
    const timer = setTimeout(giveUp, Math.min(timeout, 2 ** 31 - 1));
    return new Promise<T>((resolve, reject) => {
      stop.signal.addEventListener("abort", () => reject(stop.signal.reason as Error));
      send(write).then(resolve, reject);
    }).finally(() => clearTimeout(timer));
  }

  /** Sends a statement until the server says what became of it. */
  async #deliver(write: Write, statement: Statement, key: string): Promise<Answer> {
    const { connection } = this.#subscriptions;
    for (let failures = 0; ; failures++) {
      const socket = await connection.ready().catch((error: LqrouterError) => {
        if (!error.retryable) throw write.mayHaveRun ? unknown(error.message, error) : error;
      });
      write.stop.signal.throwIfAborted();
      // While the user may be changing, it could run as the next one.
      if (socket && !socket.isHeld && !connection.sessionChanges) {
        const wasUnsure = write.mayHaveRun;
        write.sentAt ??= tick();
        write.mayHaveRun = true;
        try {
          return statement.answer(await socket.call(statement.method, ...statement.params({ key })));
        } catch (failure) {
          const error = failure as LqrouterError;
          if (error.kind !== "outcome-unknown") write.mayHaveRun = wasUnsure;
          if (error.kind === "expired") connection.expired(error);
          else if (!error.retryable && error.kind !== "outcome-unknown") {
            // A repeat can fail before the server looks for the first reply, so that says nothing of the first.
            throw wasUnsure ? unknown(error.message, error) : error;
          }
        }
      }
      await pause(connection.retryDelay(failures));
    }
  }

  /**
   * Finds the checkpoint that holds a write, however long that takes. Resolves when it has, or as soon as the server
   * cannot say. `reply` may have the write's position.
   */
  #confirm(write: Write, reply?: unknown): Promise<void> {
    const { connection, news, checkpoint } = this.#subscriptions;
    const { lsn, versionstamp } = (reply ?? {}) as Row;
    if (typeof versionstamp === "number") write.versionstamp = versionstamp;
    if (checkpoint && connection.socket) this.checkpoint(checkpoint);
    this.#publish();

    const seek = async (release: () => void) => {
      let position = typeof lsn === "string" ? lsn : write.versionstamp;
      for (let failures = 0; this.#pending.has(write) && write.heldFrom === undefined;) {
        if (!connection.socket) {
          // A client that has not connected has no rows, and no reason to connect for this.
          if (connection.state.status === "idle") write.hasFailed = true;
          if (write.hasFailed) break;
          release();
          await news.next();
        } else if (!(await this.#wait(write, position))) {
          // The position itself may be at fault.
          position = undefined;
          release();
          await pause(connection.retryDelay(failures++));
        }
      }
      this.#pending.delete(write);
      this.#publish();
    };
    return new Promise((resolve) => void seek(resolve).then(resolve));
  }

  /** The reply to `wait` follows a checkpoint at or past the position. */
  #wait(write: Write, position?: string | number): Promise<boolean> {
    const { connection } = this.#subscriptions;
    return new Promise((resolve) =>
      connection.socket!.send("wait", [position], (error) => {
        if (!error) write.heldFrom ??= this.#subscriptions.checkpoint?.at ?? tick();
        if (error?.kind === "expired") connection.expired(error);
        resolve(!error);
      }),
    );
  }
}
