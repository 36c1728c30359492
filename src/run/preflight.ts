import { type Route, routeName, routesFor } from "../agents/routes.ts";
import type { Stage } from "../context/run-context.ts";
import { FlowtapeError } from "../core/errors.ts";
import { agentSpecOf } from "../flow/call/prepare.ts";
import type { Host } from "../flow/call/task-group.ts";
import type { Definition } from "../flow/declare/definition.ts";

export interface Preflight {
  stage: Stage;
  /** The kinds that the flow's modules have declared. */
  declared(): Definition[];
}

/**
 * Before the run's first launch, probes the routes of every kind that is known by then, each once. A kind skips the
 * routes that fail, and if one has none left the run ends before it has paid for anything else.
 */
export function prober(host: Host, { stage, declared }: Preflight, say: (line: string) => void): Host["beforeLaunch"] {
  const probes = new Map<string, Promise<string | undefined>>();
  const probe = async (route: Route): Promise<string | undefined> => {
    const { preflight } = await import("../agents/preflight.ts");
    const { projectRoot: cwd, interrupted: signal, agentFor } = host;
    const [result] = await preflight([route], host.config, { cwd, signal, say, agentFor });
    stage.budget.spend(result?.usage);
    if (result?.quota !== undefined) host.router.noteQuota(route, result.quota);
    return result?.ok ? undefined : `${routeName(route)}: ${result?.reason ?? result?.stop}`;
  };
  const probeKind = async (kind: string, routes: Route[]): Promise<void> => {
    for (const route of routes) if (!probes.has(routeName(route))) probes.set(routeName(route), probe(route));
    const failures = await Promise.all(routes.map((route) => probes.get(routeName(route))));
    if (failures.every(Boolean))
      stage.abort(`preflight found no working route for ${kind}\n  ${failures.join("\n  ")}`);
    else for (const [index, route] of routes.entries()) if (failures[index]) host.router.limited(kind, routes, route);
  };
  let others: Promise<unknown> | undefined;
  return async (kind, routes) => {
    if (stage.budget.refusal() !== undefined) return;
    const own = probeKind(kind, routes);
    others ??= Promise.all(
      [...knownRoutes(host, declared())]
        .filter(([other]) => other !== kind)
        .map(([other, its]) => probeKind(other, its)),
    );
    await Promise.all([own, others]);
  };
}

function knownRoutes(host: Host, declared: Definition[]): Map<string, Route[]> {
  const routed = Object.entries(host.config.tasks ?? {}).filter(([, { agent }]) => agent !== undefined);
  const known = new Map<string, Route[]>(routed.map(([kind]) => [kind, routesFor(kind, {}, host.config)]));
  for (const definition of declared) {
    try {
      if (definition.type === "agent") known.set(definition.kind, agentSpecOf(definition, host).routes);
    } catch (error) {
      // A role that cannot be read fails its own task.
      if (!(error instanceof FlowtapeError)) throw error;
    }
  }
  return known;
}
