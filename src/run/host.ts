import { createAgent } from "../agents/registry.ts";
import { Router } from "../agents/routes.ts";
import type { Host } from "../flow/call/task-group.ts";
import { type Preflight, prober } from "./preflight.ts";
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
  | "taskStub"
>;

/** Wires agents, routes and services for a run's tasks. `stop` ends the services. */
export function makeHost(
  given: Given,
  options: { concurrency?: number; preflight?: Preflight } = {},
): Host & { stop(): Promise<void> } {
  const { config, projectRoot } = given;
  const say = (message: string) => given.emit({ event: "notice", message });
  const router = new Router(config, say);
  let services: Promise<Services> | undefined;
  const host = {
    ...given,
    router,
    concurrency: options.concurrency ?? config.defaults?.concurrency ?? DEFAULT_CONCURRENCY,
    agentFor: (name: string) => given.taskStub?.agent(name) ?? createAgent(name, config),
    async requireServices(names: readonly string[], signal: AbortSignal) {
      if (names.length === 0) return;
      services ??= import("./services.ts").then(({ Services }) => new Services(config, projectRoot, say));
      await (await services).require(names, signal);
    },
    stop: async () => (await services)?.stop(),
  };
  return options.preflight ? { ...host, beforeLaunch: prober(host, options.preflight, say) } : host;
}
