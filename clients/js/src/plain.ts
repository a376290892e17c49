// A plain live query: a notification for each write. It cannot resume, so it says when it may have missed some.
import { type LqrouterError, tell } from "./errors.js";
import type { Frame } from "./socket.js";
import { Subscription } from "./subscriptions.js";
import type { PlainQuery } from "./text.js";
import type { RecordId, Row } from "./values.js";

export type Notification<T = Row> =
  | { action: "CREATE" | "UPDATE" | "DELETE"; record: RecordId; result: T; versionstamp: number }
  /** Every write from here on is reported. */
  | { action: "READY" }
  /** Writes are missed from here until the next READY. */
  | { action: "INTERRUPTED"; error: LqrouterError }
  /** Nothing follows. */
  | { action: "KILLED"; error: LqrouterError };

export class Plain<T> extends Subscription {
  listener?: (notification: Notification<T>) => void;
  #news: Notification<T>[] = [];
  #isInterrupted = false;

  constructor(text: PlainQuery, listener: (notification: Notification<T>) => void) {
    super(text);
    this.listener = listener;
  }

  override opened(): void {
    this.#isInterrupted = false;
    this.#news.push({ action: "READY" });
  }

  receive(frame: Frame): void {
    this.#news.push(frame as Notification<T>);
  }

  interrupt(error: LqrouterError): void {
    if (!this.#isInterrupted) this.#news.push({ action: "INTERRUPTED", error });
    this.#isInterrupted = true;
  }

  fail(error: LqrouterError, isFinal: boolean): void {
    if (isFinal) this.#news.push({ action: "KILLED", error });
    else this.interrupt(error);
  }

  publish(): void {
    for (let next; (next = this.#news.shift());) if (this.listener) tell(this.listener, next);
  }
}
