import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { messageOf } from "../../core/errors.ts";
import { onLines } from "../../core/process/child-process.ts";
import type { Turn } from "../agent.ts";
import type { Launch } from "./launch.ts";
import { parseFields, text } from "./loose-json.ts";
import type { TurnLog } from "./turn-log.ts";

/** The command's text reaches the model, so it names nothing that differs between launches. */
const COMMAND = '"$FLOWTAPE_NODE" "$FLOWTAPE_STOP_HOOK"';
/** The attempt's own timeout bounds the validators. */
const TIMEOUT_SECONDS = 86_400;

/** In the shape that Claude Code and Codex share. */
export const STOP_HOOKS = { Stop: [{ hooks: [{ type: "command", command: COMMAND, timeout: TIMEOUT_SECONDS }] }] };

const script = (port: number, token: string) => `
const input = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const socket = require("node:net").connect(${port}, "127.0.0.1");
socket.write(JSON.stringify({ token: "${token}", message: input.last_assistant_message }) + "\\n");
socket.pipe(process.stdout);
`;

/** Lets the agent's stop hook ask this process whether it may stop. The function returned names the current turn. */
export async function serveStopHook(launch: Launch): Promise<(turn: Turn, log: TurnLog) => void> {
  const token = randomUUID();
  const sockets = new Set<Socket>();
  let decide = async (_message: string | undefined): Promise<string | undefined> => undefined;
  const server = createServer((socket) => {
    sockets.add(socket.on("error", () => {}));
    onLines(socket, async (line) => {
      const request = parseFields(line);
      const reason = request?.token === token ? await decide(text(request.message)) : undefined;
      socket.end(reason === undefined ? "" : JSON.stringify({ decision: "block", reason }));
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
    decide = async (message) => {
      try {
        const correction = await turn.beforeStop?.(message ?? log.message);
        if (correction !== undefined) log.transcript.push({ type: "prompt", text: correction, round: ++round });
        return correction;
      } catch (error) {
        log.halt({ stop: "error", reason: messageOf(error) });
        return undefined;
      }
    };
  };
}
