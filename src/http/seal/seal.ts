import type { HttpConfig } from "../../core/config/http-config.ts";
import { processState, processWide } from "../../core/scope.ts";
import { watchSpawning } from "../children/spawning.ts";
import { intercept } from "../intercept/intercept.ts";
import { interceptHttp2 } from "../intercept/via-http2.ts";
import { once, type Undo } from "../patch.ts";
import { configOf, type Seal, seals } from "../responder.ts";
import { trafficScope } from "../traffic-scope.ts";
import { sealVariables, splitEnvironment } from "./environment.ts";
import { guardSockets } from "./sockets.ts";

const undos = processWide<Undo[]>("http.seal", () => []);

/**
 * Keeps sealed code from spending until the undo of every caller has run: provider keys become placeholders, sockets to
 * taped hosts are refused, and child processes get a proxy that refuses. A scope with `sealed: false` is left alone.
 */
export function seal(http?: HttpConfig, more?: Omit<Seal, "http">): Undo {
  const own = { http, ...more };
  processState.seals++;
  installGuards();
  if (seals.push(own) === 1) undos.push(splitEnvironment());
  writeVariables();
  return once(() => {
    processState.seals--;
    seals.splice(seals.indexOf(own), 1);
    if (seals.length > 0) writeVariables();
    else for (const undo of undos.splice(0)) undo();
  });
}

function writeVariables(): void {
  const recordings = seals.map(({ recorded }) => recorded);
  sealVariables(configOf(undefined), recordings);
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
