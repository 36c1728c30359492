import type { HttpConfig } from "../../../../core/config/http-config.ts";
import type { OwnerTraffic } from "../../../../http/traffic.ts";
import type { RunScope } from "../../../run-scope.ts";

/** The patches read these on every call of `fs` or `spawn`. They have no effect in a replay until a task has been played. */
const UNSET_AT_FIRST = new Set(["activity", "guards", "childVariables", "programDirectory", "writesNothing"]);

/**
 * The scope of a replay that has not been started. `start` is called once, when code first needs more than the seal and
 * `http`: for a task, a taped request, or a child process. From then on this stands for the scope that `start` gave.
 */
export function dormantScope(http: HttpConfig | undefined, start: () => RunScope): RunScope {
  let real: RunScope | undefined;
  const started = () => (real ??= start());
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
