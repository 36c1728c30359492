import { isAbsolute } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import type { KnownAgent, Normalizers, RelayRequest } from "../../core/types/relay.ts";
import type { Call } from "../call.ts";
import { AGENT_NORMALIZERS } from "./agent-normalizers.ts";

/** Tells from a request which agent program sent it, whoever started that program. */

interface Signs {
  userAgent?: RegExp;
  /** For a program that sends its SDK's `user-agent`. */
  body?: RegExp;
  /** By placeholder name: how its requests name a directory that differs between runs. The path is the first group. */
  places: Record<string, RegExp>;
}

/** The rest of a line inside a JSON string. */
const LINE = String.raw`((?:[^"\\]|\\[^n])+)`;

const SIGNS: Record<KnownAgent, Signs> = {
  claude: {
    userAgent: /^claude-(cli|code)\//,
    places: {
      agentCwd: new RegExp(`Primary working directory: ${LINE}`),
      agentMemory: /memory system at `([^`]+?)[\\/]*`/,
    },
  },
  codex: {
    userAgent: /^codex[-_/]|\(codex_\w+;/,
    places: { agentCwd: /<cwd>([^<]+)<\/cwd>/, agentHome: /`([^`]+?)[\\/]+skills[\\/]+\.system`/ },
  },
  opencode: { userAgent: /^opencode\//, places: { agentCwd: new RegExp(`Working directory: ${LINE}`) } },
  gemini: {
    userAgent: /^GeminiCLI/,
    places: { agentCwd: new RegExp(String.raw`Workspace Directories:\*\*\\n +- ${LINE}`) },
  },
  omp: { userAgent: /^omp\//, places: { agentCwd: /current working directory: '([^']+)'/ } },
  pi: {
    body: /operating inside pi, a coding agent/,
    places: { agentCwd: new RegExp(`Current working directory: ${LINE}`) },
  },
};

export function isAgent(userAgent: string): boolean {
  return Object.values(SIGNS).some((signs) => signs.userAgent?.test(userAgent));
}

type Launch = NonNullable<Call["launch"]>;

/** Gives each request through one relay the rules by which it is compared. Equal rules are one object. */
export function agentRecognizer(request: RelayRequest, isHidden: (directory: string) => boolean) {
  const normalizers = request.agent ? normalizersOf(request.agent) : request.normalizers;
  const given: Launch = { agent: request.agent, normalizers, places: request.places };
  const launches = new Map<string, Launch>();
  /** A request on the side, such as one for a title, names no directory. It gets the rules of the one before it. */
  const latest = new Map<KnownAgent, Launch>();

  return (userAgent: string, body: Buffer): Launch => {
    if (given.agent) return given;
    // An agent says who and where it is at the start of its first message, which follows its tools at the latest.
    const text = body.toString("utf8", 0, 2 ** 20);
    const known = Object.entries(SIGNS) as [KnownAgent, Signs][];
    const [agent, signs] = known.find(([, one]) => one.userAgent?.test(userAgent) ?? one.body?.test(text)) ?? [];
    if (!agent || !signs) return given;
    const found = Object.entries(signs.places).flatMap(([name, pattern]) => {
      const path = orNothing((): string => JSON.parse(`"${pattern.exec(text)?.[1] ?? ""}"`));
      return path && isAbsolute(path) ? [[name, path] as const] : [];
    });
    const key = JSON.stringify([agent, found]);
    // The memory's path spells the working directory in another way, so it is hidden even inside the workspace.
    const places = Object.fromEntries(found.filter(([name, path]) => name !== "agentCwd" || !isHidden(path)));
    const launch = (found.length === 0 ? latest.get(agent) : launches.get(key)) ?? {
      agent,
      normalizers: normalizersOf(agent, normalizers),
      places: { ...given.places, ...places },
    };
    launches.set(key, launch);
    latest.set(agent, launch);
    return launch;
  };
}

function normalizersOf(agent: KnownAgent, { replace = [] }: Normalizers = {}): Normalizers {
  const own = AGENT_NORMALIZERS[agent];
  return { ...own, replace: [...replace, ...(own.replace ?? [])], toolTimes: true, anyAddress: true };
}
