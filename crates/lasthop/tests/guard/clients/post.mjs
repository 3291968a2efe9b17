// Node's own fetch, which ignores the proxy variables until it is given this dispatcher.
import process from "node:process";
import { EnvHttpProxyAgent, setGlobalDispatcher } from "undici";

setGlobalDispatcher(new EnvHttpProxyAgent());
const response = await globalThis.fetch(process.argv[2], { method: "POST", body: "{}" });
process.exit(response.ok ? 0 : 1);
