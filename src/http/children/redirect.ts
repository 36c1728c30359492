/** Points a child at a relay: by the providers' variables, and by the arguments of the agents that need more. */

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { parseEnv } from "node:util";
import type { HttpConfig } from "../../core/config/http-config.ts";
import { orNothing } from "../../core/fallible.ts";
import { ownEntry } from "../../core/json.ts";
import { unobserved } from "../../core/process/activity.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { behindRelay, isTapedServer, mcpUpstreams } from "../../core/process/taped-servers.ts";
import type { Relay, RelayRequest } from "../../core/types/relay.ts";
import { PROVIDER_URLS, RELAY_VARIABLE } from "../../core/types/relay.ts";
import { addressOf, isListed, isLoopback, isTaped, parseUrl, RELAYED_VARIABLE, reconnected } from "../hosts.ts";
import { BASE_URL_VARIABLES } from "../models/providers.ts";
import { serversInArguments } from "./claude-servers.ts";

export interface Command {
  program: string;
  args: string[];
  env: Environment;
  cwd: string;
}

export interface Redirection {
  request: RelayRequest;
  /** The MCP servers that the child will reach for real. */
  untaped: string[];
  to(relay: Pick<Relay, "urls" | "address">): Command;
}

/** Bedrock's requests are signed with their host, so they cannot go to another. */
const RELAYED = BASE_URL_VARIABLES.filter((name) => name !== "ANTHROPIC_BEDROCK_BASE_URL");
/** Clients that prefer the first variable fall back on these. */
const OLDER_NAMES: Record<string, string> = {
  OPENAI_BASE_URL: "OPENAI_API_BASE",
  ANTHROPIC_BASE_URL: "ANTHROPIC_API_URL",
  GOOGLE_GEMINI_BASE_URL: "GEMINI_BASE_URL",
};

interface Circumstances {
  sealed: boolean;
  http: HttpConfig | undefined;
  tapesMcp(): boolean;
}

export function redirection(command: Command, { sealed, http, tapesMcp }: Circumstances): Redirection {
  const { env } = command;
  const codex = codexRedirection(command, sealed);
  const providers = {
    ...providerUpstreams(command, http),
    ...(codex?.upstream && { OPENAI_BASE_URL: codex.upstream }),
  };
  const config = serversInArguments(command.args);
  const isTaping = config !== undefined && tapesMcp();
  const servers = mcpUpstreams(isTaping ? config.servers : {}, { sealed });
  const untaped = Object.entries(config?.servers ?? {}).filter(([, server]) => !isTaping || !isTapedServer(server));
  return {
    request: { upstreams: { ...providers, ...servers.upstreams }, mcp: servers.mcp },
    untaped: untaped.map(([name]) => name),
    to({ urls, address }) {
      const args = config?.replace(behindRelay(config.servers, isTaping ? urls : undefined)) ?? command.args;
      const own = Object.keys(providers).map((name) => [name, urls[name] as string]);
      const variables = {
        ...Object.fromEntries(own),
        [RELAY_VARIABLE]: address,
        [RELAYED_VARIABLE]: JSON.stringify(
          Object.fromEntries(Object.entries(providers).map(([name, url]) => [urls[name], withoutLogin(url)])),
        ),
        ...unproxied(env),
        // The feature flags that Claude Code would fetch change its requests, and a replay cannot fetch them.
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC ?? "1",
      };
      const moved = { ...command, args, env: { ...env, ...variables } };
      return codex && urls.OPENAI_BASE_URL ? codex.to(moved, urls.OPENAI_BASE_URL) : moved;
    },
  };
}

/** Otherwise a company's proxy would be asked for flowtape's. */
export function unproxied(env: Environment): Record<string, string> {
  const direct = [...new Set([...(env.no_proxy || env.NO_PROXY || "").split(","), "127.0.0.1"])].filter(Boolean).join();
  return direct.startsWith("*,") ? {} : { NO_PROXY: direct, no_proxy: direct };
}

function withoutLogin(url: string): string {
  return url.replace(/^(https?:\/\/)[^/@]*@/, "$1").replace(/\/*(\?.*)?$/, "");
}

function providerUpstreams({ env, cwd }: Command, http: HttpConfig | undefined): Record<string, string> {
  // A child that loads `.env` keeps the variables that are set already, so the relay must lead where that file says.
  const file = orNothing(() => parseEnv(unobserved(() => readFileSync(join(cwd, ".env"), "utf8")))) as
    | Environment
    | undefined;
  const entries = RELAYED.flatMap((name) => {
    const older = OLDER_NAMES[name] ?? name;
    const fallback = ownEntry(PROVIDER_URLS, name);
    const given = env[name] || (fallback && (file?.[name] || env[older] || file?.[older] || fallback));
    const url = given && /^https?:/.test(given) ? parseUrl(reconnected(given)) : undefined;
    return given && url && !isListed(http?.passthrough, addressOf(url), url.pathname)
      ? [[name, reconnected(given)]]
      : [];
  });
  return Object.fromEntries([...entries, ...ownUpstreams(env, http)]);
}

/** The user's own variables that lead to a model on this machine. No proxy variable would tell of a call to one. */
function ownUpstreams(env: Environment, http: HttpConfig | undefined): string[][] {
  return Object.entries(env).flatMap(([name, value = ""]) => {
    const isOwn = /^https?:/.test(value) && /^\w+$/.test(name) && !/^FLOWTAPE_|_PROXY$/i.test(name);
    const url = isOwn && !BASE_URL_VARIABLES.includes(name) ? parseUrl(reconnected(value)) : undefined;
    const isModel = url && isLoopback(addressOf(url).host) && isTaped(addressOf(url), url.pathname, http);
    return isModel ? [[name, reconnected(value)]] : [];
  });
}

const CODEX_URL = /^((?:-c|--config=)?openai_base_url=)["']?(.*?)["']?$/;

/** Codex takes its address from its config alone. Under a ChatGPT login it has another API, which is left untaped. */
export function codexRedirection({ program, args, env }: Command, sealed: boolean) {
  if (!/^codex(\.(exe|cmd|js))?$/.test(basename(program))) return undefined;
  const read = (name: string) =>
    orNothing(() =>
      unobserved(() => readFileSync(join(env.CODEX_HOME || join(env.HOME || homedir(), ".codex"), name), "utf8")),
    );
  const at = args.findLastIndex((arg) => CODEX_URL.test(arg));
  const given =
    CODEX_URL.exec(args[at] ?? "")?.[2] ?? /^openai_base_url *= *["'](.*)["']/m.exec(read("config.toml") ?? "")?.[1];
  if (!sealed && !given && !env.CODEX_API_KEY && /"auth_mode": *"chatgpt"|"tokens": *\{/i.test(read("auth.json") ?? ""))
    return undefined;
  return {
    upstream: given && reconnected(given),
    to: (command: Command, url: string): Command => ({
      ...command,
      args:
        at < 0
          ? ["--config", `openai_base_url="${url}"`, ...command.args]
          : command.args.with(at, (args[at] as string).replace(CODEX_URL, `$1"${url}"`)),
      env: sealed ? { ...command.env, CODEX_API_KEY: "flowtape-replay-placeholder" } : command.env,
    }),
  };
}
