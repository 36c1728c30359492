import type { HttpConfig } from "../../core/config/http-config.ts";
import { processState, processWide } from "../../core/scope.ts";
import { watchSpawning } from "../children/spawning.ts";
import { intercept } from "../intercept/intercept.ts";
import { interceptHttp2 } from "../intercept/via-http2.ts";
import { once, type Undo } from "../patch.ts";
import { configOf, sealConfigs } from "../responder.ts";
import { trafficScope } from "../traffic-scope.ts";
import { type ReplayEnvironment, sealVariables, splitEnvironment } from "./environment.ts";
import { guardSockets } from "./sockets.ts";

const undos = processWide<Undo[]>("http.seal", () => []);
const recordings = processWide("http.seal.recordings", () => new Map<object, ReplayEnvironment | undefined>());

/**
 * Keeps sealed code from spending until the undo of every caller has run: provider keys become placeholders, sockets to
 * taped hosts are refused, and child processes get a proxy that refuses. A scope with `sealed: false` is left alone.
 * With `recorded`, the keys and the base URLs are those of that recording.
 */
export function seal(http?: HttpConfig, recorded?: ReplayEnvironment): Undo {
  const own = { http };
  recordings.set(own, recorded);
  processState.seals++;
  installGuards();
  if (sealConfigs.push(own) === 1) undos.push(splitEnvironment());
  sealVariables(configOf(undefined), [...recordings.values()]);
  return once(() => {
    processState.seals--;
    sealConfigs.splice(sealConfigs.indexOf(own), 1);
    recordings.delete(own);
    if (sealConfigs.length > 0) sealVariables(configOf(undefined), [...recordings.values()]);
    else for (const undo of undos.splice(0)) undo();
  });
}

/**
 * Runs `work` with its HTTP calls, sockets and children sealed. It is for loading a config, so no host passes yet, and the
 * variables keep their values, since the config may copy them.
 */
export async function whileSealed<T>(work: () => Promise<T>): Promise<T> {
  const stopIntercepting = intercept();
  processState.seals++;
  try {
    return await trafficScope.with({ sealed: true, traffic: undefined }, work);
  } finally {
    processState.seals--;
    stopIntercepting();
  }
}

/**
 * Installs the socket and child guards. They affect only sealed code, and are never removed, since work that a replay
 * started may outlive it.
 */
function installGuards(): void {
  guardSockets();
  interceptHttp2();
  watchSpawning();
}
