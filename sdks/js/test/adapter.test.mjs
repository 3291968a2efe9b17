// These need a service that grants 127.0.0.1, in LASTHOP_URL and LASTHOP_KEY.
// `cargo test -p lasthop --test adapters js` starts one and runs them.

import assert from "node:assert/strict";
import console from "node:console";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import {
  AgentCard,
  SendMessageRequest,
  Task,
  TaskPushNotificationConfig,
  TaskStatusUpdateEvent,
} from "@a2a-js/sdk";
import { PushNotificationNotSupportedError, TaskNotFoundError } from "@a2a-js/sdk/errors";
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  ServerCallContext,
} from "@a2a-js/sdk/server";
import { Lasthop } from "lasthop";

const as = (userName, requestedVersion = "1.0") =>
  new ServerCallContext({
    user: { userName, isAuthenticated: !!userName },
    tenant: "bob",
    requestedVersion,
  });
const [ALICE, BOB, ANONYMOUS] = [as("alicé/1"), as("bob"), as("")];

const neverAnswers = net
  .createServer((socket) => socket.unref())
  .listen(0, "127.0.0.1")
  .unref();
await once(neverAnswers, "listening");
const url = `http://127.0.0.1:${neverAnswers.address().port}/`;

class Link extends http.Agent {
  isDown = false;

  createConnection(options, callback) {
    return this.isDown ? callback(new Error("down")) : super.createConnection(options, callback);
  }
}

/** Its task store lets every caller see every task. It is its own executor. */
class Agent {
  link = new Link();
  losses = [];

  constructor(options) {
    this.push = new Lasthop({
      httpAgent: this.link,
      onLoss: (loss) => this.losses.push(loss),
      ...options,
    });
    const card = AgentCard.fromJSON({ capabilities: { pushNotifications: true } });
    const tasks = new InMemoryTaskStore(() => "everyone");
    this.handler = new DefaultRequestHandler(
      card,
      tasks,
      this,
      undefined,
      this.push.store,
      this.push.sender,
    );
  }

  /** Enters the states that the message names. */
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const status = (state) => ({ state: `TASK_STATE_${state}` });
    bus.publish(
      AgentEvent.task(
        task ?? Task.fromJSON({ id: taskId, contextId, status: status("SUBMITTED") }),
      ),
    );
    for (const state of userMessage.parts[0].content.value.split(" ")) {
      bus.publish(
        AgentEvent.statusUpdate(
          TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: status(state) }),
        ),
      );
    }
  }

  async send(caller, text = "INPUT_REQUIRED", taskId = "", moreParts = []) {
    const message = {
      messageId: randomUUID(),
      role: "ROLE_USER",
      taskId,
      parts: [{ text }, ...moreParts],
    };
    return (await this.handler.sendMessage(SendMessageRequest.fromJSON({ message }), caller)).id;
  }

  create(caller, taskId, id) {
    return this.handler.createTaskPushNotificationConfig(
      TaskPushNotificationConfig.fromJSON({ taskId, id, url }),
      caller,
    );
  }

  async lost(count) {
    for (let tries = 0; this.losses.length < count && tries < 6000; tries++) await sleep(10);
    return this.losses.map(({ body }) =>
      Object.values(JSON.parse(body))[0].status.state.replace("TASK_STATE_", ""),
    );
  }
}

for (const outage of [false, true]) {
  test(`the first callback does not claim a task${outage ? ", even after an outage" : ""}`, async () => {
    const agent = new Agent({ retryForMs: 0 });
    agent.link.isDown = outage;
    const task = await agent.send(ALICE);
    await agent.lost(outage ? 2 : 0);
    agent.link.isDown = false;
    await agent.send(BOB, "INPUT_REQUIRED", task);
    await assert.rejects(agent.create(BOB, task), TaskNotFoundError);
    const created = await agent.create(ALICE, task);
    assert.deepEqual(await agent.push.store.load(task, BOB), []);
    await agent.push.store.delete(task, BOB, created.id);
    assert.deepEqual(await agent.push.store.load(task, ALICE), [created]);
  });
}

test("an anonymous caller needs a shared owner", async () => {
  let agent = new Agent();
  await assert.rejects(
    agent.create(ANONYMOUS, await agent.send(ANONYMOUS)),
    PushNotificationNotSupportedError,
  );
  agent = new Agent({ sharedOwner: "public" });
  const task = await agent.send(ANONYMOUS);
  await agent.create(ANONYMOUS, task);
  await agent.send(ANONYMOUS, "COMPLETED", task);
  assert.deepEqual(
    (await agent.push.deliveries(task)).map((it) => it.owner),
    ["public", "public"],
  );
});

test("deliveries are oldest first across pages", async () => {
  const agent = new Agent();
  const task = await agent.send(ALICE);
  for (const id of "abcde") await agent.create(ALICE, task, id);
  await agent.send(ALICE, `${"WORKING ".repeat(19)}COMPLETED`, task);
  const deliveries = await agent.push.deliveries(task);
  const ids = deliveries.map((it) => it.id);
  assert.equal(ids.length, 105);
  assert.deepEqual(ids, [...new Set(ids)].sort());
  assert.ok(deliveries.every((it) => it.state === "pending" && it.owner === "alicé/1"));
});

test("a loss is logged and reported", async (t) => {
  const log = t.mock.method(console, "error", () => {});
  const agent = new Agent({ retryForMs: 300 });
  agent.link.isDown = true;
  await agent.send(ALICE, "COMPLETED");
  assert.deepEqual(await agent.lost(2), ["SUBMITTED", "COMPLETED"]);
  assert.equal(log.mock.callCount(), 2);
});

test("a hook that fails stops nothing", async () => {
  let calls = 0;
  const agent = new Agent({
    key: "wrong",
    onLoss: () => Promise.reject(new Error(`call ${++calls}`)),
  });
  await agent.send(ALICE);
  await agent.push.close();
  assert.equal(calls, 2);
});

test("a wrong key is not retried", async () => {
  const agent = new Agent({ key: "wrong", retryForMs: 3_600_000 });
  await agent.send(ALICE);
  await agent.push.close();
  assert.deepEqual(
    agent.losses.map((loss) => loss.cause.reason),
    ["invalid_key", "invalid_key"],
  );
});

test("the queue is bounded", async () => {
  const agent = new Agent({ maxQueuedBytes: 2000 });
  agent.link.isDown = true;
  await agent.send(ALICE, "COMPLETED");
  agent.link.isDown = false;
  await agent.push.close();
  assert.deepEqual(await agent.lost(1), ["COMPLETED"]);
});

test("an event that 0.3 cannot express is lost for its callbacks alone", async () => {
  const agent = new Agent({ legacyCompat: true });
  const task = await agent.send(ALICE);
  await agent.create(ALICE, task, "new");
  await agent.create(as("alicé/1", "0.3"), task, "old");
  const partWithNoContent = {};
  await agent.send(ALICE, "COMPLETED", task, [partWithNoContent]);
  assert.deepEqual(
    (await agent.push.deliveries(task)).map((it) => it.config_id),
    ["new", "new"],
  );
  assert.equal(agent.losses.length, 2);
});

test("settings are checked", () => {
  assert.throws(() => new Lasthop({ url: "127.0.0.1:4700" }), /LASTHOP_URL/);
  assert.throws(() => new Lasthop({ key: " " }), /LASTHOP_KEY/);
});
