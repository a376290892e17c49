// One WebSocket: pairs requests with replies, and notices when the other side has gone silent.
import WebSocket from "#websocket";
import { decode, encode } from "./codec.js";
import { type Failure, LqrouterError, offline, serverError } from "./errors.js";
import type { Uuid } from "./values.js";

/** A notification. Its other fields depend on `action`: see docs/subscriptions.md. */
export interface Frame {
  action: string;
  id?: Uuid;
  reason?: string;
  message?: string;
  sqlstate?: string;
}

interface Message {
  id?: number;
  result?: unknown;
  error?: Failure & { message: string };
}

/** Called as the reply is read. A promise would settle only after the frames behind it had been handled. */
export type Reply<T> = (error?: LqrouterError, result?: T) => void;

export interface SocketEvents {
  open(): void;
  /** If it gives a promise, nothing more is read until that has settled. */
  frame(frame: Frame, size: number): Promise<void> | void;
  close(error: LqrouterError): void;
}

export class Socket {
  isClosed = false;
  #socket: InstanceType<typeof WebSocket> & { terminate?(): void };
  #events: SocketEvents;
  #pending = new Map<number | undefined, { reply: Reply<never>; size: number }>();
  #lastId = 0;
  #held?: ArrayBuffer[];
  #aheadId = 0;
  /** What has arrived during a pause. That does not count as a sign of life, so the watchdog bounds it. */
  #backlog: ArrayBuffer[] = [];
  #isPaused = false;
  #silentBeats = 0;
  #watchdog?: ReturnType<typeof setInterval>;

  constructor(url: string, events: SocketEvents) {
    this.#events = events;
    const socket = (this.#socket = new WebSocket(url, "cbor"));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => events.open();
    socket.onerror = (event) => this.#lose((event as ErrorEvent).message);
    socket.onclose = (event) => this.#lose(event.reason);
    socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => this.#receive(data);
  }

  #lose(why?: string): void {
    this.close(offline(`No connection to ${this.#socket.url}${why ? `: ${why}` : ""}`));
  }

  #receive(data: ArrayBuffer): void {
    if (this.isClosed) return;
    if (this.#isPaused) return void this.#backlog.push(data);
    this.#silentBeats = 0;
    try {
      const message = decode(new Uint8Array(data)) as Message;
      if (this.#held && message.id !== this.#aheadId) this.#held.push(data);
      else this.#read(message, data.byteLength);
    } catch (error) {
      // Going on past a frame that was not handled would be a silent gap.
      this.#lose(String(error));
    }
  }

  #pauseFor(work: Promise<void> | void): void {
    if (!work) return;
    this.#isPaused = true;
    const resume = () => {
      this.#isPaused = false;
      while (!this.#isPaused && this.#backlog.length) this.#receive(this.#backlog.shift()!);
    };
    work.then(resume, (error) => this.#lose(String(error)));
  }

  #read({ id, result, error }: Message, size: number): void {
    if (!id && !error) return this.#pauseFor(this.#events.frame(result as Frame, size));
    // The server cannot read the id of a message that is too large, and closes the socket after saying so.
    const answered = id ?? [...this.#pending].sort(([, a], [, b]) => b.size - a.size)[0]?.[0];
    const request = this.#pending.get(answered);
    this.#pending.delete(answered);
    request?.reply(error && serverError(error, error.message), result as never);
    if (!id) this.close(offline(error!.message));
  }

  send<T>(method: string, params: unknown[], reply: Reply<T> = () => {}): void {
    if (this.isClosed) return reply(offline("The connection was lost"));
    const bytes = encode({ id: ++this.#lastId, method, params });
    this.#pending.set(this.#lastId, { reply, size: bytes.length });
    this.#socket.send(bytes);
  }

  call<T>(method: string, ...params: unknown[]): Promise<T> {
    return new Promise((resolve, reject) =>
      this.send<T>(method, params, (error, result) => (error ? reject(error) : resolve(result!))),
    );
  }

  get isHeld(): boolean {
    return this.#held !== undefined;
  }

  /** Keeps back what arrives, in order, until `release`. Closing the socket drops it. */
  hold(): void {
    this.#held = [];
  }

  release(): void {
    const held = this.#held;
    this.#held = undefined;
    held?.forEach((data) => this.#receive(data));
  }

  /** A call whose reply is not held. One at a time. */
  callAhead<T>(method: string, ...params: unknown[]): Promise<T> {
    this.#aheadId = this.#lastId + 1;
    return this.call(method, ...params);
  }

  /** Ends a subscription. A session that has expired, or a node that is far behind, refuses that for a while. */
  kill(id: unknown): void {
    this.send("kill", [id], (error) => {
      if (error?.kind === "expired" || error?.kind === "unavailable") setTimeout(() => this.kill(id), 1000);
    });
  }

  /** Counts beats rather than reading the clock, so that a frozen tab or a busy thread is not taken for silence. */
  expectHeartbeats(interval: number): void {
    if (this.isClosed) return;
    this.#watchdog = setInterval(() => {
      if (++this.#silentBeats === 2) this.send("ping", []);
      if (this.#silentBeats > 2) this.close(offline("The server has gone silent"));
    }, interval);
  }

  close(error: LqrouterError): void {
    if (this.isClosed) return;
    this.isClosed = true;
    clearInterval(this.#watchdog);
    // `ws` would wait half a minute for a silent server to answer a close.
    if (this.#socket.terminate) this.#socket.terminate();
    else this.#socket.close();
    this.#events.close(error);
    const unknown = "The connection was lost. The request may or may not have run";
    this.#pending.forEach(({ reply }) => reply(new LqrouterError("outcome-unknown", unknown, error)));
  }
}
