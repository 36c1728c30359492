import { rm } from "node:fs/promises";
import { clearRealTimeout, realTimeout } from "../core/clock.ts";
import type { Config } from "../core/config/config.ts";
import { FlowtapeError } from "../core/errors.ts";
import { makeTemporaryDirectory } from "../core/fs/temporary-directory.ts";
import { isSealed } from "../core/scope.ts";
import type { Stop, Usage } from "../core/types/task-result.ts";
import type { Agent } from "./agent.ts";
import { createAgent } from "./registry.ts";
import { type Route, routeName, sameRoute } from "./routes.ts";

interface Probe {
  route: Route;
  ok: boolean;
  reason?: string;
  stop: Stop;
  usage?: Usage;
  quota?: number;
}

interface PreflightOptions {
  /** The project's root. The probe itself runs in an empty temporary directory, so it changes nothing here. */
  cwd: string;
  signal: AbortSignal;
  say: (line: string) => void;
  /** Supplies agents to use in place of the configured ones. */
  agentFor?: (name: string) => Agent;
}

const PROMPT = "This is a connection check. Use no tool, and reply with the one word: ok";
const TIMEOUT_MS = 120_000;

/** Sends one short prompt along each distinct route. */
export async function preflight(routes: readonly Route[], config: Config, options: PreflightOptions): Promise<Probe[]> {
  const distinct = routes.filter((route, index) => routes.findIndex((other) => sameRoute(other, route)) === index);
  const probes = await Promise.all(distinct.map((route) => probe(route, config, options)));
  for (const { route, ok, stop, reason } of probes) {
    options.say(`[route] preflight ${routeName(route)}: ${ok ? "ok" : `${stop}: ${reason}`}`);
  }
  return probes;
}

async function probe(route: Route, config: Config, options: PreflightOptions): Promise<Probe> {
  if (isSealed() && !options.agentFor) return { route, ok: false, stop: "error", reason: "a replay launches no agent" };
  const cwd = makeTemporaryDirectory("preflight");
  const timeoutMs = Math.min(config.defaults?.timeoutMs ?? TIMEOUT_MS, TIMEOUT_MS);
  const late = new AbortController();
  const timer = realTimeout(() => late.abort(), timeoutMs);
  try {
    const conversation = await (options.agentFor?.(route.agent) ?? createAgent(route.agent, config)).open({
      call: { key: "preflight", kind: "preflight", unit: null, attempt: 1, params: null },
      cwd,
      projectRoot: options.cwd,
      model: route.model,
      outputSchema: null,
      signal: AbortSignal.any([options.signal, late.signal]),
      offline: false,
    });
    const { stop, reason, usage, quota } = await conversation
      .send({ prompt: PROMPT, round: 0 })
      .finally(() => conversation.close());
    if (stop === "cancelled" && late.signal.aborted) {
      return { route, ok: false, stop: "timeout", reason: `no answer in ${timeoutMs / 1000} s`, usage };
    }
    return { route, ok: stop === "completed", stop, reason, usage, quota };
  } catch (error) {
    if (!(error instanceof FlowtapeError)) throw error;
    return { route, ok: false, stop: "error", reason: error.message };
  } finally {
    clearRealTimeout(timer);
    await rm(cwd, { recursive: true, force: true });
  }
}
