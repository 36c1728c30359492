import { join } from "node:path";
import { Readable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { sleep } from "../../../core/clock.ts";
import { codeOf, FlowtapeError, messageOf } from "../../../core/errors.ts";
import { type Child, collectText, onLines, startProgram } from "../../../core/process/child-process.ts";
import { type LaunchedServer, mcpServersOf, promptWithSkills } from "../../launch/extras.ts";
import { classify, exitReason, type Failure } from "../../launch/failure.ts";
import type { Launch, TakeTurn } from "../../launch/launch.ts";
import { type Fields, fields, items, parseFields, text } from "../../launch/loose-json.ts";
import { isGemini } from "../../launch/settings.ts";
import { failureOfStop, outOfTokens, tooManyTurns } from "../../launch/turn-log.ts";
import { prepareGemini } from "./gemini.ts";
import { permit } from "./permissions.ts";
import { acpReader, tokensOf } from "./updates.ts";

const { agent: AGENT, client: CLIENT } = acp.methods;
/** How long an agent has to answer `session/cancel` before it is ended. */
const CANCEL_GRACE_MS = 1500;
const AUTH_REQUIRED = -32000;

/** Any program that speaks the Agent Client Protocol on stdio. One process holds the whole conversation. */
export async function start(launch: Launch): Promise<TakeTurn> {
  const gemini = isGemini(launch.settings.command);
  const args = gemini ? await prepareGemini(launch) : await prepareUnknown(launch);
  const { command, setup, env } = launch;
  const child = await startProgram({ command: [...command, ...launch.args, ...args], cwd: setup.cwd, env });
  // The Gemini CLI is given its model as an argument.
  const model = gemini ? undefined : setup.model;
  const stderr = collectText(child.stderr, 8192);
  let sessionId: string | undefined;
  let reader = acpReader(launch.log);
  const connection = acp
    .client({ name: "flowtape" })
    .onRequest(CLIENT.session.requestPermission, ({ params }) =>
      permit(launch, params, reader.toolCall(params.toolCall)),
    )
    .connect(streamOf(launch, child, (update) => reader.read(update)));
  void child.ended.then(() => connection.close());
  launch.signal.addEventListener("abort", cancel);
  launch.onClose(() => child.stop());

  async function cancel(): Promise<void> {
    if (sessionId !== undefined && launch.log.outcome === undefined) {
      connection.agent.notify(AGENT.session.cancel, { sessionId }).catch(() => {});
      await sleep(CANCEL_GRACE_MS, connection.signal);
    }
    await child.stop();
  }

  return async (log) => {
    const { name } = launch.settings;
    reader = acpReader(log);
    log.process = { pid: child.pid, methods: [] };
    log.halted.addEventListener("abort", cancel);
    try {
      sessionId ??= await openSession(launch, connection, model);
      const prompt = [{ type: "text" as const, text: promptWithSkills(launch) }];
      const response = fields(await connection.agent.request(AGENT.session.prompt, { sessionId, prompt }));
      log.spend(tokensOf(response));
      log.outcome = outcomeOf(response, launch.lastStop());
    } catch (error) {
      const exit = connection.signal.aborted && { ...(await child.stop()), stderr: stderr() };
      log.outcome = exit ? classify(exitReason(`${name} gave no result and`, exit)) : failureOf(error, name);
    }
    if (launch.signal.aborted || log.halted.aborted) await child.stop();
  };
}

async function prepareUnknown(launch: Launch): Promise<string[]> {
  await launch.relay();
  // An unknown agent may keep its login anywhere under its home, so a replay gives it an empty home.
  if (launch.setup.offline) {
    for (const name of Object.keys(launch.env)) if (/^XDG_\w+_HOME$/.test(name)) delete launch.env[name];
    launch.env.HOME = launch.env.USERPROFILE = launch.directoryIn(join(launch.directory, "homes"));
  }
  return [];
}

async function openSession(launch: Launch, { agent }: acp.ClientConnection, model: string | undefined) {
  const { setup, settings, extraDirectories } = launch;
  const { agentCapabilities, agentInfo, protocolVersion } = await agent.request(AGENT.initialize, {
    protocolVersion: acp.PROTOCOL_VERSION,
    clientCapabilities: {},
  });
  if (protocolVersion !== acp.PROTOCOL_VERSION) {
    throw new Error(`it speaks version ${protocolVersion} of ACP, and flowtape speaks ${acp.PROTOCOL_VERSION}`);
  }
  launch.log.version = text(agentInfo?.version);
  const servers = Object.entries(mcpServersOf(launch));
  for (const [name, { type }] of servers) {
    if (type === "stdio" || agentCapabilities?.mcpCapabilities?.[type]) continue;
    const cause = `it takes no MCP server over ${type.toUpperCase()}, which "${name}" needs`;
    throw new FlowtapeError("unsupported", cause, "give that server a command, or route the task to another agent");
  }
  const takesDirectories = fields(agentCapabilities?.sessionCapabilities).additionalDirectories;
  const { sessionId, configOptions } = await agent.request(AGENT.session.new, {
    cwd: setup.cwd,
    mcpServers: servers.map(serverConfig),
    additionalDirectories: takesDirectories ? extraDirectories : undefined,
  });
  const modeId = settings.permissionMode;
  if (modeId) await agent.request(AGENT.session.setMode, { sessionId, modeId });
  if (model === undefined) return sessionId;
  const configId = text(items(configOptions).find(({ category }) => category === "model")?.id);
  if (configId) await agent.request(AGENT.session.setConfigOption, { sessionId, configId, value: model });
  else {
    await agent.request("session/set_model", { sessionId, modelId: model }).catch((error) => {
      throw new Error(`it does not take the model "${model}" (${messageOf(error)})\n  name the model in its command`);
    });
  }
  return sessionId;
}

/**
 * Connects the SDK to the agent's stdio. Only requests and awaited responses are passed on, because the SDK prints to
 * the console about any other message.
 */
function streamOf(launch: Launch, { stdin, stdout }: Child, onUpdate: (update: Fields) => void): acp.Stream {
  const noteMethod = (message: Fields) => {
    const method = text(message.method);
    const methods = launch.log.process?.methods;
    if (method && methods?.at(-1) !== method) methods?.push(method);
    return method;
  };
  const awaited = new Set<unknown>();
  const incoming = new Readable({ objectMode: true, read() {} });
  onLines(stdout, (line) => {
    const message = parseFields(line) ?? {};
    const method = noteMethod(message);
    if (method === CLIENT.session.update) onUpdate(fields(fields(message.params).update));
    else if (message.jsonrpc === "2.0" && (method ? "id" in message : awaited.delete(message.id)))
      incoming.push(message);
  });
  const writable = new WritableStream<Fields>({
    write(message) {
      if (noteMethod(message) && "id" in message) awaited.add(message.id);
      stdin.write(`${JSON.stringify(message)}\n`);
    },
  });
  return { readable: Readable.toWeb(incoming), writable } as acp.Stream;
}

function failureOf(error: unknown, name: string): Failure {
  if (!(error instanceof acp.RequestError)) {
    const code = codeOf(error) === "unsupported" ? "unsupported" : undefined;
    return { stop: "error", code, reason: `${name}: ${messageOf(error)}` };
  }
  const details = text(error.data) ?? text(fields(error.data).details) ?? text(fields(error.data).message);
  // The Gemini CLI passes the HTTP status on as the code, and says 500 where there was none.
  const status = error.code >= 400 && error.code < 500 ? error.code : undefined;
  return classify(
    details ? `${error.message}: ${details}` : error.message,
    error.code === AUTH_REQUIRED ? 401 : status,
  );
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
