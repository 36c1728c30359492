import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { messageOf } from "../../core/errors.ts";
import { randomUUID } from "../../core/load/crypto.ts";
import { onLines } from "../../core/process/child-process.ts";
import type { Launch } from "./launch.ts";
import { type Fields, fields, parseFields, text } from "./loose-json.ts";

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

type Answer = (input: Fields) => Promise<Fields | undefined>;

/** Starts the server that the agent's stop hook asks whether the agent may stop. `answerOther` serves its other hooks. */
export async function serveStopHook(launch: Launch, answerOther?: Answer): Promise<void> {
  const answer: Answer = async (input) => {
    const { turn, log } = launch;
    try {
      if (answerOther && input.hook_event_name !== "Stop") return await answerOther(input);
      const reason = await turn.beforeStop?.(text(input.last_assistant_message) ?? log.message);
      if (reason === undefined) return undefined;
      log.transcript.push({ type: "prompt", text: reason, round: ++turn.round });
      return { decision: "block", reason };
    } catch (error) {
      log.halt({ stop: "error", reason: messageOf(error) });
      return undefined;
    }
  };

  const token = randomUUID();
  const server = createServer((socket) => {
    launch.onClose(() => socket.destroy());
    socket.on("error", () => {});
    onLines(socket, async (line) => {
      const request = parseFields(line);
      const output = request?.token === token ? await answer(fields(request.input)) : undefined;
      socket.end(JSON.stringify(output) ?? "");
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  launch.onClose(() => server.close());
  launch.env.FLOWTAPE_NODE = process.execPath;
  launch.env.FLOWTAPE_STOP_HOOK = await launch.write("stop.cjs", script((server.address() as AddressInfo).port, token));
}
