// Receives signed A2A pushes. docs/receiving.md lists its environment variables.

import console from "node:console";
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { env } from "node:process";
import { buffer } from "node:stream/consumers";
import { URL } from "node:url";

import { createRemoteJWKSet, errors, jwtVerify } from "jose";
import { Webhook } from "standardwebhooks";

const MAX_BODY = 16 * 1024 * 1024;

const webhook = env.WEBHOOK_SECRET && new Webhook(env.WEBHOOK_SECRET);
const keys = env.JWKS_URL && createRemoteJWKSet(new URL(env.JWKS_URL));
if (!webhook && !keys) throw new Error("set WEBHOOK_SECRET or JWKS_URL");
// jose skips the check of an issuer or audience that is undefined.
for (const name of keys ? ["TASK", "ISSUER", "AUDIENCE", "AGENT", "OWNER"] : ["TASK"]) {
  if (!env[name]) throw new Error(`set ${name}`);
}

/**
 * Throws unless the push is authentic, fresh, for us and about our task.
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body
 */
async function verify(headers, body) {
  if (webhook) webhook.verify(body, headers);
  if (keys) {
    const token = (headers.authorization ?? "").replace(/^Bearer /, "");
    const { payload } = await jwtVerify(token, findKey, {
      algorithms: ["ES256"],
      issuer: env.ISSUER,
      audience: env.AUDIENCE,
      clockTolerance: 60,
      maxTokenAge: 300,
      requiredClaims: ["exp"],
    });
    const expected = {
      agent: env.AGENT,
      owner: env.OWNER,
      taskId: env.TASK,
      bodySha256: createHash("sha256").update(body).digest("base64url"),
    };
    for (const [name, value] of Object.entries(expected)) {
      if (payload[name] !== value) throw new Error(`wrong ${name}`);
    }
  }
  if (taskOf(body) !== env.TASK) throw new Error("unexpected task");
}

/**
 * Marks a failure to fetch the keys, which the sender should retry.
 * @type {import("jose").JWTVerifyGetKey}
 */
async function findKey(header, token) {
  return keys(header, token).catch((error) => {
    throw Object.assign(error, { retry: !(error instanceof errors.JWKSNoMatchingKey) });
  });
}

/**
 * A2A 1.0 wraps the payload in an object named for its kind; 0.3 does not.
 * @param {Buffer} body
 * @returns {unknown}
 */
function taskOf(body) {
  const event = JSON.parse(body.toString());
  const task = event.kind === "task" ? event : event.task;
  return task?.id ?? (event.statusUpdate ?? event.artifactUpdate ?? event.message ?? event).taskId;
}

/**
 * @param {import("node:http").IncomingMessage} request
 * @returns {Promise<number>}
 */
async function receive(request) {
  if (!(Number(request.headers["content-length"]) <= MAX_BODY)) return 413;
  try {
    await verify(request.headers, await buffer(request));
  } catch (error) {
    console.error("refused:", JSON.stringify(error.message));
    return error.retry ? 503 : 401;
  }
  console.log("accepted");
  return 204;
}

const server = createServer({ requestTimeout: 15_000 }, async (request, response) => {
  response.writeHead(await receive(request)).end();
});
server.listen(Number(env.PORT ?? 4800), "127.0.0.1", () => {
  console.error(`listening on http://127.0.0.1:${server.address().port}`);
});
