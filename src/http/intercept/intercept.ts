import { processWide } from "../../core/scope.ts";
import { watchSpawning } from "../children/spawning.ts";
import { once, patch, type Undo } from "../patch.ts";
import { guardSockets } from "../seal/sockets.ts";
import { isFetchMocked } from "./user-mocks.ts";
import { interceptDispatcher } from "./via-dispatcher.ts";
import { reconnectingFetch, tapedFetch } from "./via-fetch.ts";
import { interceptHttp2 } from "./via-http2.ts";
import { interceptNodeHttp } from "./via-node.ts";
import { interceptPools } from "./via-pools.ts";

const state = processWide("http.intercept", () => ({ users: 0, undos: [] as Undo[] }));

/**
 * Routes this process's HTTP calls to the `Traffic` of the scope that makes them, until every caller has run its undo.
 * A client that saved the patched `fetch` keeps working: untaped between runs, and taped in a later run.
 */
export function intercept(): Undo {
  watchSpawning();
  guardSockets();
  interceptPools();
  interceptHttp2();
  if (state.users++ === 0) {
    // A mock's `fetch` must come first. What it lets through is caught at the dispatcher.
    const viaFetch = patch(globalThis, "fetch", isFetchMocked() ? reconnectingFetch : tapedFetch);
    state.undos = [viaFetch, interceptDispatcher(), interceptNodeHttp()];
  }
  return once(() => {
    if (--state.users === 0) for (const undo of state.undos.splice(0)) undo();
  });
}
