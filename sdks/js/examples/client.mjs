// Gives an agent a task with a callback, and prints the task's id and state.
//
//     AGENT_TOKEN=token-a CALLBACK_TOKEN=... node examples/client.mjs AGENT_URL CALLBACK_URL TEXT

import console from "node:console";
import { randomUUID } from "node:crypto";
import process from "node:process";

import { SendMessageRequest, taskStateToJSON } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";

const [agentUrl, callbackUrl, text] = process.argv.slice(2);
if (!agentUrl || !callbackUrl || !text)
  throw new Error("usage: client.mjs AGENT_URL CALLBACK_URL TEXT");

const client = await new ClientFactory().createFromUrl(agentUrl);
const request = SendMessageRequest.fromJSON({
  message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] },
  configuration: {
    taskPushNotificationConfig: { url: callbackUrl, token: process.env.CALLBACK_TOKEN },
  },
});
const reply = await client.sendMessage(request, {
  serviceParameters: { Authorization: `Bearer ${process.env.AGENT_TOKEN}` },
});
if ("id" in reply && reply.status) console.log(reply.id, taskStateToJSON(reply.status.state));
