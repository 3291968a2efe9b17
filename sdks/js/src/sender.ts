/** The SDK's sender, which only enqueues. */

import type { StreamResponse, Task } from "@a2a-js/sdk";
import { V03PushNotificationSerializer } from "@a2a-js/sdk/compat/v0_3/server";
import {
  type PushNotificationSender,
  type RequestHeaders,
  type ServerCallContext,
  STATE_HEADERS_KEY,
  V1PushNotificationSerializer,
} from "@a2a-js/sdk/server";

import type { Event, Outbox } from "./outbox.js";

const V1_0 = new V1PushNotificationSerializer();
const V0_3 = new V03PushNotificationSerializer();
// Callers write a traceparent, and it must not spoil the event's request. The service parses it.
const FIT_FOR_A_HEADER = /^[!-~]{1,256}$/;

export class Sender implements PushNotificationSender {
  constructor(
    private readonly outbox: Outbox,
    private readonly ownerOf: (context: ServerCallContext) => string | undefined,
    private readonly legacyCompat: boolean,
  ) {}

  // Nobody awaits this, so it keeps the order only by never awaiting.
  async send(response: StreamResponse, context: ServerCallContext, task?: Task): Promise<void> {
    const { payload } = response;
    const taskId = payload?.$case === "task" ? payload.value.id : payload?.value.taskId;
    if (!taskId) return;
    const owner = this.ownerOf(context);
    // A task begins with this event, before its caller has learned the id.
    if (owner && payload?.$case === "task") this.outbox.noteOwner(taskId, owner);
    const { body } = V1_0.serialize(response);
    const event: Event = { taskId, body, traceparent: traceparentOf(context) };
    if (owner && this.legacyCompat) {
      event.legacy = { owner, body: legacyBody(response, task) };
    }
    this.outbox.enqueue(event);
  }
}

/** The W3C trace context of the A2A call. */
function traceparentOf(context: ServerCallContext): string | undefined {
  const headers = context.state.get(STATE_HEADERS_KEY) as RequestHeaders | undefined;
  return FIT_FOR_A_HEADER.exec(String(headers?.traceparent ?? ""))?.[0];
}

/** What 0.3 cannot express must still reach the other callbacks. */
function legacyBody(response: StreamResponse, task?: Task): string | undefined {
  try {
    return V0_3.serialize(response, task).body;
  } catch {
    return undefined;
  }
}
