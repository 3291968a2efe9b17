// Signs the request in argv with jose and standardwebhooks, under a new key.

import { argv, stdout } from "node:process";

import { SignJWT, UnsecuredJWT, exportJWK, generateKeyPair } from "jose";
import { Webhook } from "standardwebhooks";

const { claims, secret, id, timestamp, body } = JSON.parse(argv[2]);
const { publicKey, privateKey } = await generateKeyPair("ES256");
const sign = (payload, kid) =>
  new SignJWT(payload).setProtectedHeader({ alg: "ES256", kid }).sign(privateKey);

stdout.write(
  JSON.stringify({
    jwks: { keys: [{ ...(await exportJWK(publicKey)), kid: "k1" }] },
    tokens: await Promise.all(claims.map((payload) => sign(payload, "k1"))),
    unknown_key: await sign(claims[0], "k2"),
    unsigned: new UnsecuredJWT(claims[0]).encode(),
    signature: new Webhook(secret).sign(id, new Date(timestamp * 1000), body),
  }),
);
