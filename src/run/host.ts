import { createAgent } from "../agents/registry.ts";
import { type Route, Router, routeName } from "../agents/routes.ts";
import type { Host } from "../flow/host.ts";
import type { Stage } from "../replay/stage.ts";
import type { Services } from "./services.ts";

const DEFAULT_CONCURRENCY = 4;

type Given = Pick<
  Host,
  | "config"
  | "workspace"
  | "projectRoot"
  | "sources"
  | "codec"
  | "interrupted"
  | "emit"
  | "warn"
  | "keep"
  | "model"
  | "standIn"
>;

/** Wires agents, routes and services for a run's tasks. `stop` ends the services. */
export function makeHost(
  given: Given,
  options: { concurrency?: number; preflight?: Stage } = {},
): Host & { stop(): Promise<void> } {
  const { config, projectRoot } = given;
  const say = (message: string) => given.emit({ event: "notice", message });
  const router = new Router(config, say);
  let services: Promise<Services> | undefined;
  const host = {
    ...given,
    router,
    concurrency: options.concurrency ?? config.defaults?.concurrency ?? DEFAULT_CONCURRENCY,
    agentFor: (name: string) => given.standIn?.agent(name) ?? createAgent(name, config),
    async requireServices(names: readonly string[], signal: AbortSignal) {
      if (names.length === 0) return;
      services ??= import("./services.ts").then(({ Services }) => new Services(config, projectRoot, say));
      await (await services).require(names, signal);
    },
    stop: async () => (await services)?.stop(),
  };
  return options.preflight ? { ...host, beforeLaunch: prober(host, options.preflight, say) } : host;
}

/** Probes each route once. A kind skips the routes that fail, and with none left the run ends before it has paid for more. */
function prober(host: Host, stage: Stage, say: (line: string) => void): Host["beforeLaunch"] {
  const probes = new Map<string, Promise<string | undefined>>();
  const probe = async (route: Route): Promise<string | undefined> => {
    const { preflight } = await import("../agents/preflight.ts");
    const { projectRoot: cwd, interrupted: signal, agentFor } = host;
    const [result] = await preflight([route], host.config, { cwd, signal, say, agentFor });
    stage.budget.spend(result?.usage);
    if (result?.quota !== undefined) host.router.noteQuota(route, result.quota);
    return result?.ok ? undefined : `${routeName(route)}: ${result?.reason ?? result?.stop}`;
  };
  return async (kind, routes) => {
    if (stage.budget.refusal() !== undefined) return;
    for (const route of routes) if (!probes.has(routeName(route))) probes.set(routeName(route), probe(route));
    const failures = await Promise.all(routes.map((route) => probes.get(routeName(route))));
    if (failures.every(Boolean))
      stage.abort(`preflight found no working route for ${kind}\n  ${failures.join("\n  ")}`);
    else for (const [index, route] of routes.entries()) if (failures[index]) host.router.limited(kind, routes, route);
  };
}
