/** Single requests to the lasthop service. */

import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";

const REQUEST_TIMEOUT_MS = 10_000;
const POOL = { keepAlive: true, maxSockets: 16, timeout: 5_000 };

/** The service refused a request, or gave no answer. Its message is for the operator. */
export class ServiceError extends Error {
  override readonly name = "ServiceError";

  constructor(
    explanation: string,
    /** The HTTP status, or 0 if there was no answer. */
    readonly status = 0,
    /** The service's stable code, such as `task_not_found`. */
    readonly reason = "",
    /** What may be shown to the owner. */
    readonly ownerMessage = "",
  ) {
    super(explanation);
  }

  get retryable(): boolean {
    return [0, 408, 429].includes(this.status) || this.status >= 500;
  }
}

export interface Request {
  path: string[];
  query?: Record<string, string>;
  owner?: string;
  idempotencyKey?: string;
  traceparent?: string;
  body?: string;
}

/** A config as the service shows it. It keeps `metadata` for the adapter. */
export interface StoredConfig {
  id: string;
  metadata?: { wireVersion?: string };
}

/** It avoids `fetch`, whose global dispatcher may be a proxy that must not see the key. */
export class Service {
  readonly #url: URL;
  readonly #key: string;
  readonly #protocol: typeof http | typeof https;
  readonly #agent: http.Agent;

  constructor(options: { url?: string; key?: string; httpAgent?: http.Agent }) {
    const url = (options.url || process.env.LASTHOP_URL || "http://127.0.0.1:4700").trim();
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new Error("LASTHOP_URL must be a URL that starts with http:// or https://");
    }
    this.#key = (options.key || process.env.LASTHOP_KEY || "").trim();
    if (!this.#key) {
      throw new Error("Set LASTHOP_KEY to a key from `lasthop keys create --role agent`");
    }
    this.#url = new URL(url);
    this.#protocol = this.#url.protocol === "https:" ? https : http;
    this.#agent = options.httpAgent ?? new this.#protocol.Agent(POOL);
  }

  /** Gives the reply's JSON, or rejects with a `ServiceError`. */
  async request<Reply>(method: string, request: Request): Promise<Reply> {
    const outgoing = this.#start(method, request);
    let status, body;
    try {
      const [response] = (await once(outgoing, "response")) as [http.IncomingMessage];
      [status, body] = [response.statusCode ?? 0, await text(response)];
      if (status < 300) return JSON.parse(body) as Reply;
    } catch (cause) {
      throw new ServiceError(`no answer from the service: ${String(cause)}`);
    }
    throw refusal(status, body);
  }

  /** The items under `field`, from every page. */
  async list<Item>(field: string, request: Request): Promise<Item[]> {
    const items: Item[] = [];
    const query = { ...request.query };
    do {
      const page = await this.request<Record<string, unknown>>("GET", { ...request, query });
      items.push(...(page[field] as Item[]));
      query.pageToken = String(page.nextPageToken ?? page.next_page_token ?? "");
    } while (query.pageToken);
    return items;
  }

  /** The owner's configs. A task that is unknown, or another's, has none. */
  async configs(taskId: string, owner: string): Promise<StoredConfig[]> {
    const configs = this.list<StoredConfig>("configs", { path: configsOf(taskId), owner });
    return (await configs.catch(ignore("task_not_found"))) ?? [];
  }

  #start(method: string, { path, query, owner, idempotencyKey, traceparent, body }: Request) {
    const prefix = this.#url.pathname.replace(/\/$/, "");
    const route = [prefix, "v1", ...path.map(encodeURIComponent)].join("/");
    const outgoing = this.#protocol.request(this.#url, {
      method,
      // Callers choose config ids, and a `URL` would resolve a `..` against the route.
      path: query ? `${route}?${new URLSearchParams(query)}` : route,
      headers: {
        authorization: `Bearer ${this.#key}`,
        "content-type": "application/json",
        ...(owner && { "lasthop-owner": encodeURIComponent(owner) }),
        ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
        ...(traceparent && { traceparent }),
      },
      agent: this.#agent,
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    // Once the reply has begun, a failure shows in its body. Unheard, it would end the process.
    return outgoing.on("error", () => undefined).end(body);
  }
}

export function configsOf(taskId: string): string[] {
  return ["tasks", taskId, "pushNotificationConfigs"];
}

/** For `catch`: lets refusals with these reasons pass. */
export function ignore(...reasons: string[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ServiceError && reasons.includes(error.reason)) return undefined;
    throw error;
  };
}

function refusal(status: number, body: string): ServiceError {
  try {
    const { message, details } = JSON.parse(body).error;
    const { reason, explanation } = details[0].metadata;
    return new ServiceError(
      `the service answered ${status}: ${explanation}`,
      status,
      reason,
      message,
    );
  } catch {
    return new ServiceError(`something other than lasthop answered ${status}`, status);
  }
}
