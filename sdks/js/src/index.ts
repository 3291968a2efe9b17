/** Safe, accountable push notifications for an agent built on the A2A SDK. */

import type { Agent } from "node:http";

import type {
  PushNotificationSender,
  PushNotificationStore,
  ServerCallContext,
} from "@a2a-js/sdk/server";

import { type Loss, Outbox } from "./outbox.js";
import { Sender } from "./sender.js";
import { Service, ServiceError } from "./service.js";
import { ConfigStore } from "./store.js";

export { type Loss, ServiceError };

export interface LasthopOptions {
  /** The service. Defaults to `LASTHOP_URL`, then `http://127.0.0.1:4700`. */
  url?: string;
  /** An agent key. Defaults to `LASTHOP_KEY`. */
  key?: string;
  /**
   * Names a caller. Defaults to the authenticated user's name. It must not use
   * `context.tenant`, which clients write.
   */
  owner?: (context: ServerCallContext) => string | undefined;
  /** The owner of callers who have none. Without it they are refused. */
  sharedOwner?: string;
  /**
   * Sends A2A 0.3 bodies to callbacks that were registered in 0.3, as the SDK's
   * `createLegacyAwarePushNotificationSender` does. Set it if the transports have it.
   */
  legacyCompat?: boolean;
  /** How long an event is offered to the service. Defaults to a minute. */
  retryForMs?: number;
  /** How much may wait for the service. Events past it are lost. Defaults to 64 MiB. */
  maxQueuedBytes?: number;
  /** Called for each lost event. The loss is also logged. */
  onLoss?: (loss: Loss) => unknown;
  /** How to reach the service, as with a private certificate authority. */
  httpAgent?: Agent;
}

/** One event on its way to one callback. It is for the agent, not for the owner. */
export interface Delivery {
  id: string;
  state: "pending" | "delivered" | "denied" | "dead" | "canceled";
  /** Why it ended undelivered. */
  reason: string | null;
  owner: string;
  config_id: string;
  event_id: string;
  destination: string;
  /** A receipt for each attempt. */
  attempts: Record<string, unknown>[];
}

/** A config store and a sender for `DefaultRequestHandler`. */
export class Lasthop {
  readonly store: PushNotificationStore;
  /** It never waits for the service or a receiver. */
  readonly sender: PushNotificationSender;
  readonly #service: Service;
  readonly #outbox: Outbox;

  constructor(options: LasthopOptions = {}) {
    const { owner = authenticatedUser, sharedOwner, legacyCompat = false } = options;
    const { retryForMs = 60_000, maxQueuedBytes = 64 << 20, onLoss } = options;
    const ownerOf = (context: ServerCallContext) => owner(context) || sharedOwner;
    this.#service = new Service(options);
    this.#outbox = new Outbox(this.#service, { retryForMs, maxQueuedBytes, onLoss });
    this.store = new ConfigStore(this.#service, this.#outbox, ownerOf, legacyCompat);
    this.sender = new Sender(this.#outbox, ownerOf, legacyCompat);
  }

  /**
   * What became of the task's pushes, oldest first. It first waits for the task's queued
   * events. Rejects with a `ServiceError`.
   */
  async deliveries(taskId: string): Promise<Delivery[]> {
    await this.#outbox.catchUp(taskId);
    const request = { path: ["deliveries"], query: { task: taskId } };
    return (await this.#service.list<Delivery>("deliveries", request)).reverse();
  }

  /** Waits until each queued event is with the service, or is reported lost. */
  async close(): Promise<void> {
    await this.#outbox.close();
  }
}

function authenticatedUser({ user }: ServerCallContext): string | undefined {
  return user?.isAuthenticated ? user.userName : undefined;
}
