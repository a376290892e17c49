// Keeps subscriptions of every kind open on whatever socket there is, and hands each its frames.
import { tick } from "./clock.js";
import { Connection, type ConnectionEvents, type ConnectionOptions } from "./connection.js";
import { LqrouterError } from "./errors.js";
import { Signal } from "./signal.js";
import type { Frame, Reply, Socket } from "./socket.js";
import type { Uuid } from "./values.js";

export interface Checkpoint extends Frame {
  versionstamp: number;
  cursor: string;
  stale: boolean;
  /** When it came, by `tick`. */
  at: number;
}

export interface SubscriptionEvents extends Pick<ConnectionEvents, "state" | "identity"> {
  /** Before any result has applied it. */
  checkpoint(checkpoint: Checkpoint): void;
}

/** A query in either language, with its values. */
export interface LiveQuery {
  /** Asks the server to open it, and replies with the subscription's id. */
  subscribe(socket: Socket, since: unknown, reply: Reply<Uuid>): void;
}

/** Its methods only change its state, and `publish` tells the application: so results change together. */
export abstract class Subscription<Query extends LiveQuery = LiveQuery> {
  /** The server's id, while it is open. */
  id?: Uuid;
  /** Stands for the request that is opening it, so that the reply to an earlier one is not taken for it. */
  attempt?: object;

  /** It can be revoked by itself, while the session goes on. */
  needsGrants = false;

  constructor(readonly query: Query) {}

  /** The operand of SINCE that leads on from what it has. */
  resumesFrom?(): unknown;
  /** Work to do on the socket before it is opened. */
  prepare?(socket: Socket): Promise<void> | undefined;
  opened?(): void;
  /** Work that must be done before a checkpoint can be applied. If it fails, the subscription ends. */
  beforeCheckpoint?(): Promise<void> | undefined;
  checkpoint?(checkpoint: Checkpoint): void;
  abstract receive(frame: Frame, size: number): void;
  /** Frames have stopped, and it will be opened again. */
  abstract interrupt(error: LqrouterError): void;
  /** Frames have stopped. Unless it is final, other credentials may yet be accepted. */
  abstract fail(error: LqrouterError, isFinal: boolean): void;
  abstract publish(): void;
}

export class Subscriptions {
  readonly all = new Set<Subscription>();
  readonly connection: Connection;
  /** Raised by each checkpoint, removal and change of state. */
  readonly news = new Signal();
  /** The last one. */
  checkpoint?: Checkpoint;
  #events: SubscriptionEvents;
  #open = new Map<string | undefined, Subscription>();

  constructor(options: ConnectionOptions, events: SubscriptionEvents) {
    this.#events = events;
    this.connection = new Connection(options, {
      state: (state) => {
        const all = [...this.all];
        all.forEach((subscription) => this.#align(subscription));
        this.#publish(all);
        // A listener may have closed the client meanwhile.
        if (state === this.connection.state) events.state(state);
      },
      identity: (isAnother) => events.identity(isAnother),
      frame: (frame, size) => this.#route(frame, size),
    });
  }

  add(subscription: Subscription): void {
    this.connection.start();
    this.all.add(subscription);
    this.#align(subscription);
    subscription.publish();
  }

  remove(subscription: Subscription): void {
    this.all.delete(subscription);
    this.#detach(subscription);
    this.news.raise();
  }

  /** Opens it again, from where it stands now. */
  reopen(subscription: Subscription): void {
    this.#detach(subscription);
    void this.#attach(subscription);
  }

  #publish(subscriptions: Subscription[]): void {
    subscriptions.forEach((subscription) => subscription.publish());
    this.news.raise();
  }

  /** Brings a subscription in line with the state of the connection. */
  #align(subscription: Subscription): void {
    const { state, refusal, canRecover } = this.connection;
    if (!state.error) return void this.#attach(subscription);
    this.#detach(subscription);
    if (!refusal) return subscription.interrupt(state.error);
    if (!canRecover) this.all.delete(subscription);
    subscription.fail(refusal, !canRecover);
  }

  #detach(subscription: Subscription): void {
    if (this.#open.delete(subscription.id?.text)) this.connection.kill(subscription.id);
    subscription.id = subscription.attempt = undefined;
  }

  async #attach(subscription: Subscription, failures = 0): Promise<void> {
    const { socket } = this.connection;
    if (!socket || !this.all.has(subscription)) return;
    const attempt = (subscription.attempt = {});
    const isWanted = () => subscription.attempt === attempt;
    const refused = (error: LqrouterError) => {
      if (!isWanted()) return;
      if (error.kind === "expired") return this.connection.expired(error);
      if (!error.retryable) return this.#end(subscription, error);
      setTimeout(
        () => isWanted() && void this.#attach(subscription, failures + 1),
        this.connection.retryDelay(failures),
      );
      subscription.interrupt(error);
      subscription.publish();
    };
    const preparing = subscription.prepare?.(socket);
    try {
      if (preparing) await preparing;
    } catch (error) {
      return refused(error as LqrouterError);
    }
    if (!isWanted()) return;
    subscription.query.subscribe(socket, subscription.resumesFrom?.(), (error, id) => {
      if (error) return refused(error);
      if (!isWanted()) return socket.kill(id);
      subscription.id = id!;
      this.#open.set(subscription.id.text, subscription);
      subscription.opened?.();
      subscription.publish();
    });
  }

  #end(subscription: Subscription, error: LqrouterError): void {
    this.remove(subscription);
    subscription.fail(error, true);
    subscription.publish();
  }

  /** All results move together, so those that are ready wait for those that are not. */
  #checkpoint(checkpoint: Checkpoint): Promise<void> | void {
    const open = [...this.#open];
    const isOpen = ([id]: [string | undefined, Subscription]) => this.#open.has(id);
    const apply = () => {
      const subscriptions = open.filter(isOpen).map(([, subscription]) => subscription);
      subscriptions.forEach((subscription) => subscription.checkpoint?.(checkpoint));
      this.#publish(subscriptions);
    };
    this.checkpoint = checkpoint;
    this.#events.checkpoint(checkpoint);
    const pending = open.flatMap((entry) => {
      const [, subscription] = entry;
      const fail = (error: LqrouterError) => isOpen(entry) && this.#end(subscription, error);
      return subscription.beforeCheckpoint?.()?.catch(fail) ?? [];
    });
    return pending.length ? Promise.all(pending).then(apply) : apply();
  }

  #route(frame: Frame, size: number): Promise<void> | void {
    if (frame.action === "CHECKPOINT") return this.#checkpoint({ ...(frame as Checkpoint), at: tick() });
    const subscription = this.#open.get(frame.id?.text);
    if (!subscription) return;
    if (frame.action !== "KILLED") {
      subscription.receive(frame, size);
      return subscription.publish();
    }
    this.#open.delete(frame.id?.text);
    const { reason, sqlstate, message = "" } = frame;
    const error = Object.assign(new LqrouterError(reason === "TRUNCATED" ? "truncated" : "ended", message), { reason });
    if (sqlstate) error.sqlstate = sqlstate;
    if (reason === "REVOKED" && subscription.needsGrants) {
      // Asking again tells a lost grant, which ends this result alone, from a lost session.
      subscription.fail(error, false);
      subscription.publish();
      return this.reopen(subscription);
    }
    if (reason === "BUSY") {
      const attempt = (subscription.attempt = {});
      setTimeout(() => subscription.attempt === attempt && this.reopen(subscription), this.connection.retryDelay(3));
      subscription.interrupt(Object.assign(new LqrouterError("unavailable", message), { reason }));
      return subscription.publish();
    }
    if (reason === "EXPIRED" || reason === "REVOKED") return this.connection.expired(error);
    // What can resume is ended only when it cannot. A plain query can but start again, and say so.
    const hasGap = !subscription.resumesFrom && (reason === "LAGGED" || reason === "TRUNCATED");
    // CHANGED says that a named query's file was edited.
    if (!hasGap && reason !== "CHANGED") return this.#end(subscription, error);
    subscription.interrupt(error);
    subscription.publish();
    this.reopen(subscription);
  }
}
