import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { messageOf } from "../../core/errors.ts";
import { randomUUID } from "../../core/load/crypto.ts";
import { onLines } from "../../core/process/child-process.ts";
import type { Turn } from "../agent.ts";
import type { Launch } from "./launch.ts";
import { type Fields, fields, parseFields, text } from "./loose-json.ts";
import type { TurnLog } from "./turn-log.ts";

/**
 * The hook's command is shown to the model. Its paths are in variables, so that requests are the same at every launch.
 */
const COMMAND = '"$FLOWTAPE_NODE" "$FLOWTAPE_STOP_HOOK"';
/** In effect no limit: the hook runs the validators, and the attempt's own timeout already bounds them. */
const TIMEOUT_SECONDS = 86_400;

/** The settings of one event's hook, in the format that both Claude Code and Codex read. `matcher` names its tools. */
export function hookSettings(matcher?: string) {
  return [{ ...(matcher && { matcher }), hooks: [{ type: "command", command: COMMAND, timeout: TIMEOUT_SECONDS }] }];
}

export const STOP_HOOKS = { Stop: hookSettings() };

const script = (port: number, token: string) => `
const input = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const socket = require("node:net").connect(${port}, "127.0.0.1");
socket.write(JSON.stringify({ token: "${token}", input }) + "\\n");
socket.pipe(process.stdout);
`;

/**
 * Starts the server that the agent's stop hook asks whether the agent may stop. Call the returned function at the start
 * of each turn. `answerOther` serves the hooks of other events.
 */
export async function serveStopHook(
  launch: Launch,
  answerOther?: (input: Fields) => Promise<Fields | undefined>,
): Promise<(turn: Turn, log: TurnLog) => void> {
  const token = randomUUID();
  const sockets = new Set<Socket>();
  let decide = async (_input: Fields): Promise<Fields | undefined> => undefined;
  const server = createServer((socket) => {
    sockets.add(socket.on("error", () => {}));
    onLines(socket, async (line) => {
      const request = parseFields(line);
      const answer = request?.token === token ? await decide(fields(request.input)) : undefined;
      socket.end(answer === undefined ? "" : JSON.stringify(answer));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  launch.onClose(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  launch.env.FLOWTAPE_NODE = process.execPath;
  launch.env.FLOWTAPE_STOP_HOOK = await launch.write("stop.cjs", script((server.address() as AddressInfo).port, token));

  return (turn, log) => {
    let { round } = turn;
    decide = async (input) => {
      try {
        if (answerOther && input.hook_event_name !== "Stop") return await answerOther(input);
        const reason = await turn.beforeStop?.(text(input.last_assistant_message) ?? log.message);
        if (reason === undefined) return undefined;
        log.transcript.push({ type: "prompt", text: reason, round: ++round });
        return { decision: "block", reason };
      } catch (error) {
        log.halt({ stop: "error", reason: messageOf(error) });
        return undefined;
      }
    };
  };
}
