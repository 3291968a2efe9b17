/** The SDK's config store, kept by the service. */

import { setTimeout as sleep } from "node:timers/promises";

import { TaskPushNotificationConfig } from "@a2a-js/sdk";
import { A2A_LEGACY_PROTOCOL_VERSION } from "@a2a-js/sdk/compat/v0_3";
import {
  A2AError,
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotFoundError,
} from "@a2a-js/sdk/errors";
import type { PushNotificationStore, ServerCallContext } from "@a2a-js/sdk/server";

import type { Outbox } from "./outbox.js";
import { configsOf, ignore, type Service, ServiceError, type StoredConfig } from "./service.js";

const CATCH_UP_TIMEOUT_MS = 5_000;

export class ConfigStore implements PushNotificationStore {
  constructor(
    private readonly service: Service,
    private readonly outbox: Outbox,
    private readonly ownerOf: (context: ServerCallContext) => string | undefined,
    private readonly legacyCompat: boolean,
  ) {}

  async save(taskId: string, context: ServerCallContext, config: TaskPushNotificationConfig) {
    const wireVersion = context.requestedVersion;
    const fields = TaskPushNotificationConfig.toJSON({ ...config, taskId }) as object;
    const body = JSON.stringify({ ...fields, metadata: { wireVersion } });
    const stored = await this.#as(context, async (owner) => {
      // A new callback should not get events from before it.
      const timeout = sleep(CATCH_UP_TIMEOUT_MS, undefined, { ref: false });
      await Promise.race([this.outbox.catchUp(taskId), timeout]);
      await this.outbox.stateOwner(taskId);
      return this.service.request<StoredConfig>("POST", { path: configsOf(taskId), owner, body });
    });
    // The handler replies with its own object, which must have the id and no secret.
    Object.assign(config, TaskPushNotificationConfig.fromJSON(stored));
    if (wireVersion === A2A_LEGACY_PROTOCOL_VERSION && !this.legacyCompat) {
      console.warn("lasthop: a callback registered in A2A 0.3 will get 1.0. Set legacyCompat");
    }
  }

  async load(taskId: string, context: ServerCallContext): Promise<TaskPushNotificationConfig[]> {
    const configs = await this.#as(context, (owner) => this.service.configs(taskId, owner));
    return configs.map((config) => TaskPushNotificationConfig.fromJSON(config));
  }

  // As in the SDK's own store, no id means the task's.
  async delete(taskId: string, context: ServerCallContext, configId = taskId) {
    if (!configId) return;
    const path = [...configsOf(taskId), configId];
    await this.#as(context, (owner) =>
      this.service.request("DELETE", { path, owner }).catch(ignore("task_not_found")),
    );
  }

  /** Acts for the caller. Logs what is for the operator, and throws only what the caller may see. */
  async #as<Result>(context: ServerCallContext, act: (owner: string) => Promise<Result>) {
    const owner = this.ownerOf(context);
    if (!owner) {
      console.warn("lasthop: a caller has no owner. Authenticate it, or set sharedOwner");
      throw new PushNotificationNotSupportedError(
        "Push notifications need an authenticated caller.",
      );
    }
    try {
      return await act(owner);
    } catch (error) {
      console.warn(`lasthop: a push config request failed: ${error}`);
      throw protocolError(error);
    }
  }
}

function protocolError(error: unknown): A2AError {
  if (error instanceof ServiceError && error.reason) {
    if (error.reason === "task_not_found") return new TaskNotFoundError();
    if ([400, 413].includes(error.status)) return new RequestMalformedError(error.ownerMessage);
  }
  return new A2AError("Push notifications are unavailable. Try again.");
}
