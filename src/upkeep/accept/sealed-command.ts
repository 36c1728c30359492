import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { HttpConfig } from "../../core/config/http-config.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { pathWithNodeShim, preloadOption } from "../../http/preload/node-shim.ts";
import { AUTHORITY_FILE, PRELOAD_VARIABLE, type PreloadSettings } from "../../http/preload/settings.ts";
import { REFUSING_PROXY, sealedVariables } from "../../http/seal/environment.ts";

/**
 * The variables that keep a command from spending where no runner of flowtape's is loaded. Node's clients ignore the proxy
 * variables, and dotenv may put a real key back, so a relay's preload leads them to the port that refuses.
 */
export function sealedCommandVariables(http: HttpConfig | undefined, directory: string): Environment {
  const sealed = sealedVariables(process.env, http);
  const { hosts = [], passthrough = [] } = http ?? {};
  const settings: PreloadSettings = {
    port: REFUSING_PROXY.port,
    secret: "none",
    directory,
    hosts,
    passthrough,
    own: {},
    isOnlyOutsideRuns: true,
  };
  writeFileSync(join(directory, AUTHORITY_FILE), "");
  const preload = { [PRELOAD_VARIABLE]: JSON.stringify(settings) };
  const NODE_OPTIONS = `${sealed.NODE_OPTIONS ?? process.env.NODE_OPTIONS ?? ""} ${preloadOption()}`.trim();
  return { ...sealed, ...preload, NODE_OPTIONS, ...pathWithNodeShim(preload, process.env) };
}
