import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { sleep } from "../../../core/clock.ts";
import { FlowtapeError, messageOf } from "../../../core/errors.ts";
import { type Child, collectText, onLines } from "../../../core/process/child-process.ts";
import { DENIED } from "../../../core/types/transcript.ts";
import type { AgentReply, Turn } from "../../agent.ts";
import { type LaunchedServer, mcpServersOf, promptWithSkills } from "../../launch/extras.ts";
import { classify, type Failure } from "../../launch/failure.ts";
import { exitReason, type Launch } from "../../launch/launch.ts";
import { type Fields, fields, items, parseFields, text } from "../../launch/loose-json.ts";
import { failureOfStop, outOfTokens, TurnLog, tooManyTurns, usageIncrements } from "../../launch/turn-log.ts";
import { answer, isPermitted } from "./permissions.ts";
import { AcpUpdates, tokensOf } from "./updates.ts";

const { agent: AGENT, client: CLIENT } = acp.methods;
/** How long an agent has to answer `session/cancel` before it is ended. */
const CANCEL_GRACE_MS = 1500;
const AUTH_REQUIRED = -32000;

/** A running ACP agent process, and the one session that flowtape opens in it. */
export class AcpSession {
  readonly #launch: Launch;
  readonly #child: Child;
  readonly #stderr: () => string;
  readonly #connection: acp.ClientConnection;
  readonly #model: string | undefined;
  #sessionId: string | undefined;
  #log = new TurnLog();
  #updates = new AcpUpdates(this.#log);
  #methods: string[] = [];
  readonly #increment = usageIncrements();

  /** `model`, if given, is selected by an ACP request once the session opens. */
  constructor(launch: Launch, child: Child, model: string | undefined) {
    this.#launch = launch;
    this.#child = child;
    this.#model = model;
    this.#stderr = collectText(child.stderr, 8192);
    this.#connection = acp
      .client({ name: "flowtape" })
      .onRequest(CLIENT.session.requestPermission, ({ params }) => this.#permit(params))
      .connect(this.#stream());
    void child.ended.then(() => this.#connection.close());
    launch.signal.addEventListener("abort", () => this.#cancel());
    launch.onClose(() => child.stop());
  }

  async takeTurn(turn: Turn): Promise<AgentReply> {
    const log = new TurnLog(this.#launch.setup);
    this.#log = log;
    this.#updates = new AcpUpdates(log);
    this.#methods = [];
    log.halted.addEventListener("abort", () => this.#cancel());
    try {
      this.#sessionId ??= await this.#openSession();
      const prompt = [{ type: "text" as const, text: promptWithSkills(this.#launch, turn) }];
      const response = await this.#connection.agent.request(AGENT.session.prompt, {
        sessionId: this.#sessionId,
        prompt,
      });
      log.spend(tokensOf(fields(response)));
      log.outcome = outcomeOf(fields(response), this.#launch.lastStop());
    } catch (error) {
      log.outcome = await this.#failure(error);
    }
    const { totalCostUsd } = this.#updates;
    if (totalCostUsd) log.spend(this.#increment({ costUsd: totalCostUsd }) ?? {});
    if (this.#launch.signal.aborted || log.halted.aborted) await this.#child.stop();
    const reply = log.reply(() => ({ stop: "error", reason: "the agent gave no result" }));
    return { ...reply, process: { pid: this.#child.pid, methods: this.#methods } };
  }

  async #openSession(): Promise<string> {
    const { setup, settings, extraDirectories } = this.#launch;
    const { agent } = this.#connection;
    const { agentCapabilities, agentInfo, protocolVersion } = await agent.request(AGENT.initialize, {
      protocolVersion: acp.PROTOCOL_VERSION,
      clientCapabilities: {},
    });
    if (protocolVersion !== acp.PROTOCOL_VERSION) {
      throw new Error(`it speaks version ${protocolVersion} of ACP, and flowtape speaks ${acp.PROTOCOL_VERSION}`);
    }
    this.#launch.version = text(agentInfo?.version);
    const servers = Object.entries(mcpServersOf(this.#launch));
    for (const [name, { type }] of servers) {
      if (type === "stdio" || agentCapabilities?.mcpCapabilities?.[type]) continue;
      const cause = `it takes no MCP server over ${type.toUpperCase()}, which "${name}" needs`;
      throw new FlowtapeError("unsupported", cause, "give that server a command, or route the task to another agent");
    }
    const takesDirectories = fields(agentCapabilities?.sessionCapabilities).additionalDirectories;
    const { sessionId, configOptions } = await agent.request(AGENT.session.new, {
      cwd: setup.cwd,
      mcpServers: servers.map(serverConfig),
      ...(takesDirectories ? { additionalDirectories: extraDirectories } : {}),
    });
    if (settings.permissionMode)
      await agent.request(AGENT.session.setMode, { sessionId, modeId: settings.permissionMode });
    const value = this.#model;
    const configId = text(items(configOptions).find(({ category }) => category === "model")?.id);
    if (value !== undefined && configId)
      await agent.request(AGENT.session.setConfigOption, { sessionId, configId, value });
    else if (value !== undefined) {
      await agent.request("session/set_model", { sessionId, modelId: value }).catch((error) => {
        throw new Error(`it does not take the model "${value}" (${messageOf(error)})\n  name the model in its command`);
      });
    }
    return sessionId;
  }

  /**
   * Connects the SDK to the agent's stdio. Only requests and awaited responses are passed on, because the SDK prints to
   * the console about any other message.
   */
  #stream(): acp.Stream {
    const { stdin, stdout } = this.#child;
    const awaited = new Set<unknown>();
    const incoming = new Readable({ objectMode: true, read() {} });
    onLines(stdout, (line) => {
      const message = parseFields(line) ?? {};
      const method = text(message.method);
      if (method) this.#noteMethod(method);
      if (method === CLIENT.session.update) this.#updates.read(fields(fields(message.params).update));
      else if (message.jsonrpc === "2.0" && (method ? "id" in message : awaited.delete(message.id)))
        incoming.push(message);
    });
    const outgoing = new Writable({
      objectMode: true,
      write: (message: Fields, _, done) => {
        const method = text(message.method);
        if (method) this.#noteMethod(method);
        if (method && "id" in message) awaited.add(message.id);
        stdin.write(`${JSON.stringify(message)}\n`, () => done());
      },
    });
    return { readable: Readable.toWeb(incoming), writable: Writable.toWeb(outgoing) } as acp.Stream;
  }

  #noteMethod(method: string): void {
    if (this.#methods.at(-1) !== method) this.#methods.push(method);
  }

  #permit(request: acp.RequestPermissionRequest): acp.RequestPermissionResponse {
    const { setup, settings, outputDirectory, signal } = this.#launch;
    const call = { ...this.#updates.toolCall(request.toolCall), toolCallId: request.toolCall.toolCallId };
    if (signal.aborted || this.#log.halted.aborted) return { outcome: { outcome: "cancelled" } };
    const allowed = isPermitted(call, {
      cwd: setup.cwd,
      writable: [outputDirectory],
      readable: setup.plugin ? [setup.plugin] : [],
      kinds: settings.allowedTools ?? [],
      mcpServers: Object.keys(setup.mcpServers ?? {}),
    });
    const kind = request.toolCall.kind ?? "other";
    if (!allowed) this.#log.note("notice", `a call of the kind "${kind}" ${DENIED}`);
    return answer(request, allowed);
  }

  async #cancel(): Promise<void> {
    const sessionId = this.#sessionId;
    if (sessionId !== undefined && this.#log.outcome === undefined) {
      this.#connection.agent.notify(AGENT.session.cancel, { sessionId }).catch(() => {});
      await sleep(CANCEL_GRACE_MS, this.#connection.signal);
    }
    await this.#child.stop();
  }

  async #failure(error: unknown): Promise<Failure> {
    const { name } = this.#launch.settings;
    if (this.#connection.signal.aborted) {
      return classify(
        exitReason(`${name} gave no result and`, { ...(await this.#child.stop()), stderr: this.#stderr() }),
      );
    }
    if (error instanceof FlowtapeError && error.code === "unsupported") {
      return { stop: "error", code: "unsupported", reason: `${name}: ${error.message}` };
    }
    if (!(error instanceof acp.RequestError)) return { stop: "error", reason: `${name}: ${messageOf(error)}` };
    const details = text(error.data) ?? text(fields(error.data).details) ?? text(fields(error.data).message);
    // The Gemini CLI passes the HTTP status on as the code, and says 500 where there was none.
    const status = error.code === AUTH_REQUIRED ? 401 : error.code >= 400 && error.code < 500 ? error.code : undefined;
    return classify(details ? `${error.message}: ${details}` : error.message, status);
  }
}

/** `modelStop` counts because the Gemini CLI says `end_turn` also when the model's reply was cut off or blocked. */
function outcomeOf({ stopReason }: Fields, modelStop: string | undefined): "completed" | Failure {
  if (stopReason === "end_turn") return (modelStop && failureOfStop(modelStop)) || "completed";
  if (stopReason === "max_tokens") return outOfTokens();
  if (stopReason === "max_turn_requests") return tooManyTurns(undefined);
  return { stop: "error", reason: `the agent ended its turn with "${text(stopReason) ?? "no stop reason"}"` };
}

function serverConfig([name, server]: [string, LaunchedServer]): acp.McpServer {
  const pairs = (table: Record<string, string>) => Object.entries(table).map(([name, value]) => ({ name, value }));
  if (server.type !== "stdio") return { name, ...server, headers: pairs(server.headers) };
  return { name, command: server.command, args: server.args, env: pairs(server.env) };
}
