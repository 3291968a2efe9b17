/** Hands events to the service in the background, in order within each task. */

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { A2A_LEGACY_PROTOCOL_VERSION } from "@a2a-js/sdk/compat/v0_3";

import { ignore, type Request, type Service, ServiceError, type StoredConfig } from "./service.js";

const MAX_UNSTATED_OWNERS = 100_000;
const EVENT_OVERHEAD = 1024;

/** An event that the service did not confirm, and that will not be tried again. */
export interface Loss {
  taskId: string;
  /** What was to be posted to `/v1/events`, in A2A 1.0. */
  body: string;
  /** Post the body under this key, and it is queued once even if an attempt did arrive. */
  idempotencyKey: string;
  cause: unknown;
}

export interface Event {
  taskId: string;
  body: string;
  traceparent?: string;
  /** What this owner's A2A 0.3 callbacks get instead, if 0.3 can express it. */
  legacy?: { owner: string; body: string | undefined };
}

interface Queued extends Event {
  key: string;
  deadline: number;
}

interface Limits {
  retryForMs: number;
  maxQueuedBytes: number;
  onLoss: ((loss: Loss) => unknown) | undefined;
}

export class Outbox {
  /** For each task, its last event's end: the outage that lost it, if one did. */
  readonly #lanes = new Map<string, Promise<ServiceError | undefined>>();
  readonly #unstatedOwners = new Map<string, string>();
  #queuedBytes = 0;
  #closed = false;

  constructor(
    private readonly service: Service,
    private readonly limits: Limits,
  ) {}

  /** The service is told before it gets any event or callback of this task. */
  noteOwner(taskId: string, owner: string): void {
    if (!this.#unstatedOwners.has(taskId)) this.#unstatedOwners.set(taskId, owner);
    if (this.#unstatedOwners.size > MAX_UNSTATED_OWNERS) {
      const [oldest = taskId] = this.#unstatedOwners.keys();
      this.#unstatedOwners.delete(oldest);
    }
  }

  async stateOwner(taskId: string): Promise<void> {
    const owner = this.#unstatedOwners.get(taskId);
    if (owner === undefined) return;
    // In the owner's name, so that it cannot replace an earlier statement.
    const statement = { path: ["tasks", taskId], owner, body: JSON.stringify({ owners: [owner] }) };
    await this.service.request("PUT", statement).catch(ignore("task_not_found", "other_owners"));
    this.#unstatedOwners.delete(taskId);
  }

  enqueue(event: Event): void {
    const deadline = performance.now() + this.limits.retryForMs;
    const queued = { ...event, key: randomUUID(), deadline };
    const size =
      Buffer.byteLength(event.body) + Buffer.byteLength(event.legacy?.body ?? "") + EVENT_OVERHEAD;
    if (this.#closed) return this.#lose(queued, new Error("the adapter is closed"));
    if (this.#queuedBytes + size > this.limits.maxQueuedBytes) {
      return this.#lose(queued, new Error("maxQueuedBytes is used up"));
    }
    this.#queuedBytes += size;
    const previous = this.#lanes.get(event.taskId);
    const settled = this.#settle(queued, previous).finally(() => {
      this.#queuedBytes -= size;
      if (this.#lanes.get(event.taskId) === settled) this.#lanes.delete(event.taskId);
    });
    this.#lanes.set(event.taskId, settled);
  }

  /** Waits until the task's events so far are with the service, or lost. */
  async catchUp(taskId: string): Promise<void> {
    await this.#lanes.get(taskId);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#lanes.values());
  }

  async #settle(event: Queued, previous?: Promise<ServiceError | undefined>) {
    try {
      const outage = await previous;
      // An event that is overdue behind a failure has waited out the same outage.
      if (outage && event.deadline <= performance.now()) throw outage;
      await retry(event.deadline, () => this.stateOwner(event.taskId));
      const posts = await retry(event.deadline, () => this.#posts(event));
      for (const post of posts.filter(({ body }) => body)) {
        await retry(event.deadline, () => this.service.request("POST", post));
      }
      if (posts.some(({ body }) => !body)) throw new Error("A2A 0.3 cannot express this event");
    } catch (cause) {
      this.#lose(event, cause);
      if (cause instanceof ServiceError && cause.retryable) return cause;
    }
    return undefined;
  }

  /** One post for all callbacks, unless they need different bodies. */
  async #posts({ taskId, body, legacy, key, traceparent }: Queued): Promise<Request[]> {
    const configs = legacy ? await this.service.configs(taskId, legacy.owner) : [];
    if (!legacy || !configs.some(isLegacy))
      return [{ path: ["events"], body, idempotencyKey: key, traceparent }];
    return configs.map((config, index) => ({
      path: ["events"],
      query: { config: config.id },
      owner: legacy.owner,
      body: isLegacy(config) ? legacy.body : body,
      idempotencyKey: `${key}-${index}`,
      traceparent,
    }));
  }

  #lose({ taskId, body, key }: Queued, cause: unknown): void {
    console.error(
      `lasthop: a push notification of task ${JSON.stringify(taskId)} is lost: ${cause}`,
    );
    const report = async () => this.limits.onLoss?.({ taskId, body, idempotencyKey: key, cause });
    report().catch((error: unknown) => console.error("lasthop: onLoss failed:", error));
  }
}

function isLegacy({ metadata }: StoredConfig): boolean {
  return metadata?.wireVersion === A2A_LEGACY_PROTOCOL_VERSION;
}

async function retry<Result>(deadline: number, attempt: () => Promise<Result>): Promise<Result> {
  for (let pause = 100; ; pause = Math.min(2 * pause, 2_000)) {
    try {
      return await attempt();
    } catch (error) {
      const timeLeft = deadline - performance.now();
      if (!(error instanceof ServiceError && error.retryable) || timeLeft <= 0) throw error;
      await sleep(Math.min((pause * (1 + Math.random())) / 2, timeLeft));
    }
  }
}
