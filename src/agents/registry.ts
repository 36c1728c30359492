import type { AgentType } from "../core/agent-config.ts";
import type { Config } from "../core/config.ts";
import { FlowtapeError } from "../core/errors.ts";
import { orError } from "../core/fallible.ts";
import type { Agent, Conversation, ConversationSetup } from "./agent.ts";
import { type AgentSettings, agentSettings, locateCommand } from "./settings.ts";

type Adapter = { open(settings: AgentSettings, setup: ConversationSetup): Promise<Conversation> };

const ADAPTERS: Record<AgentType, () => Promise<Adapter>> = {
  claude: () => import("./claude/adapter.ts"),
  codex: () => import("./codex/adapter.ts"),
  opencode: () => import("./opencode/adapter.ts"),
  pi: () => import("./pi/adapter.ts"),
  acp: () => import("./acp/adapter.ts"),
  command: () => import("./command.ts"),
};

/** Throws a `UsageError` for an agent that is unknown or misconfigured. Its program is looked for at `open`. */
export function createAgent(name: string, config: Config): Agent {
  const settings = agentSettings(name, config);
  return {
    needsOutputInstructions: settings.type !== "command",
    open: async (setup) => (await ADAPTERS[settings.type]()).open(settings, setup),
  };
}

/** Why the agent could not start. It starts nothing. */
export function agentProblem(name: string, config: Config, projectRoot: string): string | undefined {
  const located = orError(() => locateCommand(agentSettings(name, config), projectRoot, projectRoot));
  return located instanceof FlowtapeError ? located.message : undefined;
}
