import type { ChildProcess } from "node:child_process";
import type { Worker } from "node:worker_threads";
import { FlowtapeError } from "../../core/errors.ts";
import { ProcessTree } from "../../core/process/process-tree.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { OWN_VARIABLES } from "../../core/process/taped-servers.ts";
import { type Call, type Reply, refusal } from "../call.ts";
import { serverNameOf } from "../mcp/server-name.ts";
import { patch } from "../patch.ts";
import { relayPort } from "../proxy/listener.ts";
import { openRelay } from "../proxy/proxy.ts";
import type { OwnerTraffic } from "../traffic.ts";
import { ChildWatch } from "./child-watch.ts";
import type { Command } from "./command.ts";

type Stdin = { write(...args: unknown[]): boolean };

/** Gives a process or a worker thread that is about to start a relay, whose exchanges belong to `traffic`. */
export function relayChild(
  given: Command,
  traffic: OwnerTraffic,
): { command: Command; started(child: ChildProcess | Worker): void } | undefined {
  const port = relayPort();
  if (port === undefined) return undefined;
  const watch = new ChildWatch(given, traffic);
  let child: ChildProcess | Worker | undefined;

  const answer = async (call: Call): Promise<Reply> => {
    if (traffic.hasEnded && !call.sealed) {
      if (!traffic.recordsForDeck) return call.send(call.headers(), call.signal ?? new AbortController().signal);
      const problem = `${watch.name} outlived it, and made a request that can go on no tape\n  end the process first, or start it in the flow or in a hook of the test file`;
      return refusal(traffic.refuse(problem));
    }
    const reply = await traffic.answer(call);
    if (reply.refused !== undefined && !traffic.hasEnded) {
      if (child) kill(child, relay.secret, reply.refused);
      traffic.endOwner();
    }
    return reply;
  };
  const relay = openRelay(port, watch.request, { ...traffic.asRelayOwner(), answer }, watch.sealed);
  traffic.beforeClose(() => {
    if (!child || !isRunning(child)) return relay.close();
    child.once("exit", () => void relay.close());
    return relay.settle();
  });
  const command = watch.commandFor(relay);
  if (isStandIn(given)) command.env[OWN_VARIABLES] = ownVariables(given).join();
  return {
    command,
    started(started) {
      child = started;
      const stdin = !isThread(started) && (started.stdin as Stdin | null);
      if (!stdin) return;
      if (given.args.some((arg) => arg.endsWith("stream-json"))) {
        patch(stdin, "write", (write) => (line, ...rest) => {
          const message = typeof line === "string" ? watch.messageFor(port, relay, line) : line;
          return write.call(stdin, message, ...rest);
        });
      }
      if (!isStandIn(given))
        onMcpHandshake(stdin, () => watch.reachesMcpServer(serverNameOf([given.program, ...given.args]), TAPE_IT));
    },
  };
}

function isThread(child: ChildProcess | Worker): child is Worker {
  return "threadId" in child;
}

function isRunning(child: ChildProcess | Worker): boolean {
  if (isThread(child)) return child.threadId !== -1;
  return child.pid !== undefined && child.exitCode === null && child.signalCode === null;
}

function kill(child: ChildProcess | Worker, secret: string, reason: string): void {
  if (isThread(child)) {
    void child.terminate();
    // Most code waits for a thread's message or its error, and `terminate` gives neither.
    if (child.listenerCount("error") > 0) child.emit("error", new FlowtapeError("http_miss", reason));
  } else if (child.pid !== undefined) {
    new ProcessTree(child.pid, secret, { hasEnded: !isRunning(child) }).signal("SIGKILL");
  }
}

const TAPE_IT = `to tape it, start it as: ${FLOWTAPE} mcp -- COMMAND`;

function isStandIn({ program, args }: Command): boolean {
  const words = [program, ...args];
  return words.some(
    (word, at) =>
      word.endsWith("stand-in-program.js") || (word === "mcp" && /flowtape|main\.js$/.test(words[at - 1] ?? "")),
  );
}

/** The variables that a child does not merely inherit, less those that flowtape sets. */
function ownVariables({ env }: Command): string[] {
  const isOurs = (name: string) => /^(FLOWTAPE_|GIT_|NODE_|PATH$)|_PROXY$/i.test(name);
  return Object.keys(env).filter((name) => env[name] !== process.env[name] && !isOurs(name));
}

/** A child is an MCP server if the first thing that it is sent opens an MCP session. */
function onMcpHandshake(stdin: Stdin, notice: () => void): void {
  const undo = patch(stdin, "write", (write) => (...args) => {
    undo();
    const first = typeof args[0] === "string" || Buffer.isBuffer(args[0]) ? args[0].toString().slice(0, 2000) : "";
    const isOpening = /"method": ?"(initialize|server\/discover)"/.test(first);
    if (isOpening && /"protocolVersion": ?"\d{4}-|modelcontextprotocol/.test(first)) notice();
    return write.apply(stdin, args);
  });
}
