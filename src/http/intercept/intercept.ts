import { processWide } from "../../core/scope.ts";
import { watchSpawning } from "../children/spawning.ts";
import { once, patch, type Undo } from "../patch.ts";
import { interceptDispatcher } from "./via-dispatcher.ts";
import { tapedFetch } from "./via-fetch.ts";
import { interceptNodeHttp } from "./via-node.ts";

const state = processWide("http.intercept", () => ({ users: 0, undos: [] as Undo[] }));

/**
 * Routes this process's HTTP calls to the `Traffic` of the scope that makes them, until every caller has run its undo.
 * A client that saved the patched `fetch` keeps working: untaped between runs, and taped in a later run.
 */
export function intercept(): Undo {
  watchSpawning();
  if (state.users++ === 0)
    state.undos = [patch(globalThis, "fetch", tapedFetch), interceptDispatcher(), interceptNodeHttp()];
  return once(() => {
    if (--state.users === 0) for (const undo of state.undos.splice(0)) undo();
  });
}
