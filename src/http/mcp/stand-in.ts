import type { ChildProcess } from "node:child_process";
import { request } from "node:http";
import type { Readable } from "node:stream";
import { spawnFor } from "../../core/process/child-process.ts";
import { withoutRelay } from "../preload/settings.ts";
import { serverCode } from "./server-code.ts";
import { format2Identity } from "./server-identity.ts";
import {
  CLIENT,
  CLIENT_END,
  END,
  OPENING,
  type Opening,
  onMessageLines,
  SERVER,
  type ServerSettings,
  STDIO_PATH,
} from "./stand-in-protocol.ts";

/** How long a server has to end by itself once its input is closed. */
const GRACE_MS = 1500;

/** Serves this process's stdio in place of an MCP server, through the relay at `address`. It ends the process. */
export function standIn(address: string, settings: ServerSettings, [program = "", ...args]: readonly string[]): void {
  const relay = request(address + STDIO_PATH, { method: "POST", agent: false });
  const tell = (tag: string, line: string) => relay.write(`${tag}${line}\n`);
  let server: ChildProcess | undefined;
  let isEnding = false;

  const end = (problem?: string) => {
    if (isEnding) return;
    isEnding = true;
    if (problem) process.stderr.write(`flowtape: ${problem}\n`);
    const exit = () => process.stdout.write("", () => process.exit(problem ? 1 : 0));
    if (!server?.pid || server.exitCode !== null || server.signalCode !== null) exit();
    else {
      server.once("exit", exit).stdin?.end();
      setTimeout(() => server?.kill("SIGTERM"), problem ? 0 : GRACE_MS);
      setTimeout(() => server?.kill("SIGKILL"), 2 * GRACE_MS);
    }
  };

  const start = (): ChildProcess => {
    // A replay does not start the server, so its own requests do not belong on the tape.
    const env = withoutRelay(process.env);
    const child = spawnFor(program, process.cwd())(program, args, { env, stdio: ["pipe", "pipe", "inherit"] });
    child.stdin?.on("error", () => {});
    onMessageLines(child.stdout as Readable, (line) => tell(SERVER, line));
    child.on("error", (error) => tell(END, `could not be started (${error.message})`));
    child.on("close", (code, signal) => {
      // A server that the client has ended is not at fault.
      if (!isEnding) tell(END, code === null ? `was ended by ${signal}` : `exited with code ${code}`);
    });
    return child;
  };

  relay.on("error", (error) => end(`the task or test that this MCP server belongs to has ended (${error.message})`));
  relay.on("response", (response) => {
    if (response.statusCode !== 200) end("the task or test that this MCP server belongs to has ended");
    response.on("error", () => end()).on("close", () => end());
    onMessageLines(response, (line) => {
      const tag = line[0];
      const message = line.slice(1);
      if (tag === CLIENT) process.stdout.write(`${message}\n`);
      else if (tag === END) end(JSON.parse(message));
      else if (tag === SERVER) {
        server ??= start();
        server.stdin?.write(`${message}\n`);
      }
    });
  });
  relay.setNoDelay();
  tell(OPENING, JSON.stringify(openingFor(settings, [program, ...args])));
  onMessageLines(process.stdin, (line) => tell(CLIENT, line));
  process.stdin.on("error", () => {}).on("end", () => tell(CLIENT_END, "closed"));
  process.stdout.on("error", () => end());
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) {
    process.on(signal, () => {
      server?.kill(signal);
      end();
    });
  }
}

function openingFor(settings: ServerSettings, command: readonly string[]): Opening {
  const opening = { ...settings, environment: withoutRelay(process.env) };
  if (settings.isObserved) return opening;
  const server = {
    command,
    cwd: process.cwd(),
    code: serverCode(command),
    format2Identity: format2Identity(command, settings.variables ?? []),
  };
  return { ...opening, server };
}
