import type { HttpConfig } from "../../../../core/config/http-config.ts";
import { FlowtapeError } from "../../../../core/errors.ts";
import { orError } from "../../../../core/fallible.ts";
import type { OwnerTraffic } from "../../../../http/traffic.ts";
import type { RunScope } from "../../../run-scope.ts";

/** The patches read these on every call of `fs` or `spawn`. They have no effect in a replay until a task has been played. */
const UNSET_AT_FIRST = new Set(["activity", "guards", "childVariables", "programDirectory", "writesNothing"]);

/**
 * The scope of a replay that has not been started. `start` is called once, when code first needs more than the seal and
 * `http`: for a task, a taped request, or a child process. From then on this stands for the scope that `start` gave.
 * If `start` throws, that code gets the error and may catch it, so `onFailure` gets it too.
 */
export function dormantScope(
  http: HttpConfig | undefined,
  start: () => RunScope,
  onFailure: (error: FlowtapeError) => void,
): RunScope {
  let real: RunScope | undefined;
  const started = () => {
    const scope = real ?? orError(start);
    if (scope instanceof FlowtapeError) {
      onFailure(scope);
      throw scope;
    }
    real = scope;
    return scope;
  };
  const traffic = new Proxy({} as OwnerTraffic, {
    get(_, name) {
      if (name === "http") return http;
      const owner = started().traffic;
      const value = owner && Reflect.get(owner, name);
      return typeof value === "function" ? value.bind(owner) : value;
    },
  });
  return new Proxy({} as RunScope, {
    get(_, name: keyof RunScope) {
      if (real) return real[name];
      if (name === "sealed") return true;
      if (name === "traffic") return traffic;
      return UNSET_AT_FIRST.has(name) ? undefined : started()[name];
    },
    ownKeys: () => Reflect.ownKeys(started()),
    getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(started(), name),
  });
}
