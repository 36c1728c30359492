import { mkdir, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { McpServer } from "../../core/config/agent-config.ts";
import { codeOf, FlowtapeError, messageOf, writeFailure } from "../../core/errors.ts";
import { prettyJson } from "../../core/json.ts";
import { type Environment, runProgram } from "../../core/process/child-process.ts";
import { behindRelay, isTapedServer, mcpUpstreams } from "../../core/process/taped-servers.ts";
import { type KnownAgent, RELAY_VARIABLE, type Relay } from "../../core/types/relay.ts";
import type { AgentReply, Conversation, ConversationSetup, Turn } from "../agent.ts";
import { locatedServers } from "./extras.ts";
import { hideFromShell } from "./out-of-sight.ts";
import { privateDirectory, removeDirectory } from "./private-directory.ts";
import { type AgentSettings, locateArgument, locateCommand } from "./settings.ts";
import { TurnLog, usageIncrements } from "./turn-log.ts";
import { installedVersion, versionInUserAgent } from "./version.ts";

export const PLACEHOLDER_KEY = "flowtape-replay-placeholder";
const PROVIDER_KEYS = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];
const LOGIN_VARIABLE = /_API_KEY$|^(ANTHROPIC|CLAUDE|CODEX|OPENAI|GEMINI|AWS_BEARER)\w*_TOKEN(_BEDROCK)?$/;

/** Runs `launch.turn`, and notes in `log` what the program says and how the turn ends. */
export type TakeTurn = (log: TurnLog) => Promise<void>;

/** What each adapter exports as `start`: it sets up its program, and returns the function that runs one turn. */
export type StartProgram = (launch: Launch) => Promise<TakeTurn>;

/**
 * The resources of one conversation with any agent program: a private directory, an environment, a relay and processes.
 */
export class Launch implements Conversation {
  readonly settings: AgentSettings;
  readonly setup: ConversationSetup;
  /** The program, and the user's `args`, which each adapter puts where its program takes options. */
  readonly command: string[];
  readonly args: string[];
  readonly env: Environment;
  /**
   * A directory that only this user can read. The agent may write only in `outputDirectory`, so it cannot edit its own
   * settings.
   */
  readonly directory: string;
  readonly outputDirectory: string;
  readonly outputPath: string;
  /** What the agent needs outside its workspace: `outputDirectory`, and the task's plugin. */
  readonly extraDirectories: string[];
  readonly places: Record<string, string>;
  readonly signal: AbortSignal;
  /** The id by which the program resumes the conversation, once a turn has told it. */
  session: string | undefined;
  /** A script for the agent's shell to read once it has defined its own functions. */
  shellSetup: string | undefined;
  /** The task's MCP servers, as the program is given them. */
  mcpServers: Record<string, McpServer> = {};
  /** The turn that is under way, or else the latest one. */
  turn: Turn = { prompt: "", round: 0 };
  log = new TurnLog();
  #takeTurn: TakeTurn | undefined;
  readonly #increment = usageIncrements();
  readonly #closing = new AbortController();
  readonly #cleanups: (() => unknown)[] = [];
  #relay: Relay | undefined;
  /** The program's version, from its events or its requests. */
  #version: string | undefined;
  #closed: Promise<void> | undefined;

  /** Opens a conversation. If `start` throws, all that it set up is undone. */
  static async open(settings: AgentSettings, setup: ConversationSetup, start: StartProgram): Promise<Conversation> {
    const launch = new Launch(settings, setup);
    try {
      await mkdir(launch.outputDirectory);
      launch.shellSetup = await hideFromShell(launch);
      await launch.#tapeMcpServers();
      launch.#takeTurn = await start(launch);
      return launch;
    } catch (error) {
      await launch.close();
      throw error;
    }
  }

  private constructor(settings: AgentSettings, setup: ConversationSetup) {
    this.settings = settings;
    this.setup = setup;
    this.command = locateCommand(settings, setup.cwd, setup.projectRoot);
    if (setup.offline && !setup.relay) throw notRelayed(settings, "it has no recorded traffic");
    this.args = (settings.args ?? []).map((arg) => locateArgument(arg, setup.cwd, setup.projectRoot));
    this.directory = privateDirectory();
    this.outputDirectory = join(this.directory, "output");
    this.outputPath = join(this.outputDirectory, setup.outputSchema === null ? "output.txt" : "output.json");
    this.extraDirectories = [this.outputDirectory, setup.plugin ?? []].flat();
    this.places = { launch: this.directory, ...(setup.plugin && { plugin: setup.plugin }) };
    this.signal = AbortSignal.any([setup.signal, this.#closing.signal]);
    this.env = { ...process.env, ...settings.env };
    if (setup.offline) {
      for (const name of Object.keys(this.env)) if (LOGIN_VARIABLE.test(name)) this.env[name] = PLACEHOLDER_KEY;
      for (const name of PROVIDER_KEYS) this.env[name] = PLACEHOLDER_KEY;
    }
  }

  get environments(): Environment[] {
    const servers = Object.values(this.mcpServers).filter((server) => "command" in server);
    return [this.env, ...servers.map((server) => server.env ?? {})];
  }

  /** Starts the relay and leads the program to it, where its traffic is taped. Returns the variables that this set. */
  async relay(agent?: KnownAgent, upstreams: Record<string, string> = {}): Promise<Record<string, string>> {
    if (!this.setup.relay) return {};
    this.#relay = await this.setup.relay({
      upstreams,
      env: { ...this.env },
      tapes: "models",
      agent,
      normalizers: { toolTimes: true },
      places: this.places,
      onUserAgent: (userAgent) => {
        this.#version ??= versionInUserAgent(userAgent);
      },
    });
    this.onClose(() => this.#relay?.close());
    Object.assign(this.env, this.#relay.variables);
    return this.#relay.variables;
  }

  /** In a replay, the URLs on the tape. They show how the program was logged in while recording. */
  tapedUrls(): string[] {
    return this.setup.offline ? (this.setup.relay?.tapedUrls?.() ?? []) : [];
  }

  async #tapeMcpServers(): Promise<void> {
    const servers = locatedServers(this);
    const { relay: open, offline: sealed } = this.setup;
    const isTaped = open && Object.values(servers).some(isTapedServer) && open.tapesMcp?.() !== false;
    const relay = isTaped ? await open({ ...mcpUpstreams(servers, { sealed }), places: this.places }) : undefined;
    if (relay) this.onClose(() => relay.close());
    this.mcpServers = behindRelay(servers, relay?.urls, {
      env: relay && { [RELAY_VARIABLE]: relay.address },
      isObserved: true,
    });
  }

  /** Why the model ended its latest reply, where the traffic is relayed. */
  lastStop(): string | undefined {
    return this.#relay?.lastStop?.();
  }

  /** Runs the agent's program in the workspace. */
  async run(args: string[], options: Omit<Parameters<typeof runProgram>[0], "command" | "cwd">) {
    const signal = AbortSignal.any([this.signal, options.signal ?? this.signal]);
    const command = [...this.command, ...args];
    const result = await runProgram({ ...options, command, cwd: this.setup.cwd, env: this.env, signal });
    if (result.pid !== undefined) this.log.process ??= { pid: result.pid };
    return result;
  }

  /** Writes an owner-only file under `directory`, as JSON unless it is text, and returns its path. */
  async write(name: string, content: unknown): Promise<string> {
    const path = resolve(this.directory, name);
    try {
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, typeof content === "string" ? content : prettyJson(content), { mode: 0o600 });
      return path;
    } catch (error) {
      throw writeFailure(path, error);
    }
  }

  /** Makes another owner-only directory, which is removed when the conversation closes. */
  directoryIn(parent: string): string {
    const directory = privateDirectory(parent);
    this.onClose(() => removeDirectory(directory));
    return directory;
  }

  /** A path in the user's home directory, as the program would see it. */
  inHome(...names: string[]): string {
    return join(this.env.HOME || homedir(), ...names);
  }

  /** Registers a cleanup for when the conversation closes. Cleanups run in reverse order. */
  onClose(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
  }

  async send(turn: Turn): Promise<AgentReply> {
    const log = new TurnLog(this.setup);
    this.log = log;
    this.turn = { ...turn };
    const running = this.#run(log);
    this.onClose(() => running);
    await running;
    if (log.total) log.spend(this.#increment(log.total));
    this.session = log.session ?? this.session;
    this.#version = log.version ?? this.#version;
    const reply = { ...log.reply(), version: this.#version ?? installedVersion(this.command) };
    return this.signal.aborted ? { ...reply, stop: "cancelled", reason: "cancelled", code: undefined } : reply;
  }

  async #run(log: TurnLog): Promise<void> {
    try {
      if (!this.signal.aborted) await this.#takeTurn?.(log);
    } catch (error) {
      const code = codeOf(error) === "missing_program" ? "missing_program" : undefined;
      log.outcome = { stop: "error", reason: messageOf(error), code };
    }
  }

  close(): Promise<void> {
    this.#closing.abort();
    this.#closed ??= (async () => {
      while (this.#cleanups.length > 0) {
        // A cleanup that fails must neither keep the others from running nor fail a task that has been paid for.
        await Promise.resolve()
          .then(this.#cleanups.pop())
          .catch(() => {});
      }
      removeDirectory(this.directory);
    })();
    return this.#closed;
  }
}

export function notRelayed({ name }: AgentSettings, reason: string): FlowtapeError {
  return new FlowtapeError(
    "not_relayed",
    `the agent "${name}" cannot run against recorded traffic: ${reason}`,
    "leave its kind out of --execute to play its tape",
  );
}
