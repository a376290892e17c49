// What INFO FOR LIVE returns. docs/operations.md explains each field.
import type { Duration, Uuid } from "lqrouter";

export interface Peer {
  identity: string;
  address: string;
  namespace: string;
  database: string;
  outbox: number;
  parked: boolean;
  lag: number;
  lag_time: Duration;
}

export interface Connection extends Peer {
  id: number;
  subscriptions: number;
}

export interface Subscription extends Peer {
  id: Uuid;
  query: string;
  index?: string[];
  reason?: string;
  evaluation_time?: Duration;
  state_bytes?: number;
  shared_by?: number;
}

export interface LiveInfo {
  total_connections: number;
  total_subscriptions: number;
  connections: Connection[];
  subscriptions: Subscription[];
}
