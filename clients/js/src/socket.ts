// One WebSocket: pairs requests with replies, and notices when the other side has gone silent.
import WebSocket from "#websocket";
import { decode, encode } from "./codec.js";
import { type Failure, LqrouterError, serverError } from "./errors.js";
import type { Uuid } from "./values.js";

/** A notification. Its other fields depend on `action`: see docs/subscriptions.md. */
export interface Frame {
  action: string;
  id?: Uuid;
  reason?: string;
  message?: string;
}

interface Message {
  id?: number;
  result?: unknown;
  error?: Failure & { message: string };
}

/** Called as the reply is read. A promise would settle only after the frames behind it had been handled. */
type Reply<T> = (error: LqrouterError | undefined, result: T) => void;

export interface SocketEvents {
  open(): void;
  frame(frame: Frame, size: number): void;
  close(error: LqrouterError): void;
}

export class Socket {
  isClosed = false;
  #socket: InstanceType<typeof WebSocket> & { terminate?(): void };
  #events: SocketEvents;
  #pending = new Map<number | undefined, { reply: Reply<never>; size: number }>();
  #lastId = 0;
  #silentBeats = 0;
  #watchdog?: ReturnType<typeof setInterval>;

  constructor(url: string, events: SocketEvents) {
    this.#events = events;
    const socket = (this.#socket = new WebSocket(url, "cbor"));
    const lost = (why?: string) =>
      this.close(new LqrouterError("offline", `No connection to ${url}${why ? `: ${why}` : ""}`));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => events.open();
    socket.onerror = (event) => lost((event as ErrorEvent).message);
    socket.onclose = (event) => lost(event.reason);
    socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
      try {
        if (!this.isClosed) this.#read(decode(new Uint8Array(data)) as Message, data.byteLength);
      } catch (error) {
        // Going on past a frame that was not handled would be a silent gap.
        lost(String(error));
      }
    };
  }

  #read({ id, result, error }: Message, size: number): void {
    this.#silentBeats = 0;
    if (!id && !error) return this.#events.frame(result as Frame, size);
    // The server cannot read the id of a message that is too large, and closes the socket after saying so.
    const answered = id ?? [...this.#pending].sort(([, a], [, b]) => b.size - a.size)[0]?.[0];
    const request = this.#pending.get(answered);
    this.#pending.delete(answered);
    request?.reply(error && serverError(error, error.message), result as never);
    if (!id) this.close(new LqrouterError("offline", error!.message));
  }

  send<T>(method: string, params: unknown[], reply: Reply<T> = () => {}): void {
    if (this.isClosed) return reply(new LqrouterError("offline", "The connection was lost"), undefined as T);
    const bytes = encode({ id: ++this.#lastId, method, params });
    this.#pending.set(this.#lastId, { reply, size: bytes.length });
    this.#socket.send(bytes);
  }

  call<T>(method: string, ...params: unknown[]): Promise<T> {
    return new Promise((resolve, reject) =>
      this.send<T>(method, params, (error, result) => (error ? reject(error) : resolve(result))),
    );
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
      if (this.#silentBeats > 2) this.close(new LqrouterError("offline", "The server has gone silent"));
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
    for (const { reply } of this.#pending.values()) {
      reply(new LqrouterError("outcome-unknown", unknown, error), undefined as never);
    }
  }
}
