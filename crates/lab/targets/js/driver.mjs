// Drives the official JavaScript SDK's push sender for `lasthop audit`.

import process from "node:process";
import { createInterface } from "node:readline";

import { StreamResponse, Task, TaskPushNotificationConfig } from "@a2a-js/sdk";
import {
  DefaultPushNotificationSender,
  DefaultRequestHandler,
  InMemoryPushNotificationStore,
  InMemoryTaskStore,
  ServerCallContext,
} from "@a2a-js/sdk/server";

if (process.env.USE_ENV_HTTP_PROXY_AGENT) {
  const { EnvHttpProxyAgent, setGlobalDispatcher } = await import("undici");
  setGlobalDispatcher(new EnvHttpProxyAgent());
}

const tasks = new InMemoryTaskStore();
const configs = new InMemoryPushNotificationStore();
const sender = new DefaultPushNotificationSender(configs);
const card = { capabilities: { pushNotifications: true } };
const handler = new DefaultRequestHandler(card, tasks, undefined, undefined, configs, sender);

function as(userName) {
  const user = { userName, isAuthenticated: true };
  return new ServerCallContext({ user, requestedVersion: "1.0" });
}

async function push({ owner, caller, config, event }) {
  await tasks.save(Task.fromJSON({ id: config.taskId, contextId: "lab" }), as(owner));
  try {
    const wanted = TaskPushNotificationConfig.fromJSON(config);
    await handler.createTaskPushNotificationConfig(wanted, as(caller));
  } catch (error) {
    return { result: "refused", detail: String(error) };
  }
  try {
    const returned = await sender.send(StreamResponse.fromJSON(event), as(owner));
    return { result: "ok", detail: `send resolved to ${returned}` };
  } catch (error) {
    return { result: "error", detail: String(error) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  process.stdout.write(`${JSON.stringify(await push(JSON.parse(line)))}\n`);
}
process.exit();
