import { connect } from "node:net";
import { resolve } from "node:path";
import { clearRealTimeout, now, realTimeout, sleep } from "../core/clock.ts";
import type { ServiceConfig } from "../core/config/agent-config.ts";
import type { Config } from "../core/config/config.ts";
import { FlowtapeError, messageOf, UsageError } from "../core/errors.ts";
import { pathTo } from "../core/json.ts";
import { suggest } from "../core/nearest.ts";
import { type Child, type Exit, type Program, runProgram, startProgram } from "../core/process/child-process.ts";
import { failureLines } from "../core/process/failure-lines.ts";
import { FLOWTAPE, shellCommand } from "../core/process/shell.ts";
import { whenAborted } from "../core/signals.ts";
import { formatDuration, indent, printable } from "../core/text.ts";

const READY_TIMEOUT_MS = 60_000;
const STOP_GRACE_MS = 5000;
const KEPT_OUTPUT = 64 * 1024;

/** The config's services during one run. Each starts when a task first needs it, and stays up until `stop`. */
export class Services {
  readonly #configs: Map<string, ServiceConfig>;
  readonly #projectRoot: string;
  readonly #say: (line: string) => void;
  readonly #started = new Map<string, Service>();
  #stopped = false;

  constructor(config: Config, projectRoot: string, say: (line: string) => void) {
    this.#configs = new Map(Object.entries(config.services ?? {}));
    this.#projectRoot = projectRoot;
    this.#say = say;
  }

  /** Resolves when all are ready. An abort rejects with the signal's reason, and leaves them starting for others. */
  async require(names: readonly string[], signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await Promise.race([whenAborted(signal), Promise.all(names.map(async (name) => this.#service(name).up()))]);
    signal.throwIfAborted();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.#started.values()].map((service) => service.stop()));
  }

  #service(name: string): Service {
    const config = this.#configs.get(name);
    if (!config) {
      const cause = `the config has no service "${name}"${suggest(name, this.#configs.keys())}`;
      throw new UsageError("unknown_service", cause, `how to add one: ${FLOWTAPE} docs agents`);
    }
    if (this.#stopped) throw new FlowtapeError("service_failed", `the service "${name}" is needed after the run ended`);
    const service = this.#started.get(name) ?? new Service(name, config, this.#projectRoot, this.#say);
    this.#started.set(name, service);
    return service;
  }
}

class Service {
  readonly #name: string;
  readonly #config: ServiceConfig;
  readonly #program: Program;
  readonly #stopping = new AbortController();
  readonly #ready: Promise<void>;
  #child: Child | undefined;
  #exit: Exit | undefined;
  #output = "";
  #logged = false;

  constructor(name: string, config: ServiceConfig, projectRoot: string, say: (line: string) => void) {
    this.#name = name;
    this.#config = config;
    const env = { ...process.env, ...config.env };
    this.#program = { command: config.command, cwd: resolve(projectRoot, config.cwd ?? "."), env };
    const began = now();
    this.#ready = this.#start().then(() => say(`[service] ${name} is ready after ${formatDuration(now() - began)}`));
  }

  async up(): Promise<void> {
    await this.#ready;
    if (this.#exit) throw this.#failure(`${ending(this.#exit)} during the run`);
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#ready.catch(() => {});
    await this.#child?.stop(STOP_GRACE_MS);
  }

  async #start(): Promise<void> {
    const { timeoutMs = READY_TIMEOUT_MS, ready = {} } = this.#config;
    const over = new AbortController();
    const signal = AbortSignal.any([over.signal, this.#stopping.signal]);
    const timer = realTimeout(() => over.abort(), timeoutMs);
    try {
      // Whatever answers there now would pass for the service, and the tasks would run against it.
      if (ready.port !== undefined && (await portIsOpen(ready.port, signal))) throw this.#taken(`port ${ready.port}`);
      if (ready.url !== undefined && (await urlAnswers(ready.url, signal))) throw this.#taken(ready.url);
      const child = await startProgram(this.#program).catch((error) => {
        throw new FlowtapeError("service_failed", `the service "${this.#name}": ${messageOf(error)}`);
      });
      this.#child = child;
      for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", this.#note);
      void child.ended.then((exit) => {
        this.#exit = exit;
        over.abort();
      });
      let awaited = await this.#awaited(signal);
      for (let wait = 20; awaited !== undefined; wait = Math.min(wait * 1.5, 250)) {
        await sleep(wait, signal);
        if (this.#exit) throw this.#failure(`${ending(this.#exit)} before it was ready`);
        if (this.#stopping.signal.aborted) throw this.#failure("was stopped before it was ready");
        if (signal.aborted) throw this.#failure(`was not ready after ${formatDuration(timeoutMs)}: ${awaited}`);
        const next = await this.#awaited(signal);
        if (next === undefined || !signal.aborted) awaited = next;
      }
    } catch (error) {
      await this.#child?.stop();
      throw error;
    } finally {
      clearRealTimeout(timer);
    }
  }

  readonly #note = (chunk: string): void => {
    const log = this.#config.ready?.log;
    const output = this.#output + chunk;
    if (log) this.#logged ||= typeof log === "string" ? output.includes(log) : output.search(log) >= 0;
    this.#output = output.slice(-KEPT_OUTPUT);
  };

  /** The first readiness check that does not pass yet. */
  async #awaited(signal: AbortSignal): Promise<string | undefined> {
    const { log, port, url, command } = this.#config.ready ?? {};
    if (log !== undefined && !this.#logged) return `it has not printed ${typeof log === "string" ? `"${log}"` : log}`;
    if (port !== undefined && !(await portIsOpen(port, signal))) return `nothing listens on port ${port}`;
    if (url !== undefined && !(await urlAnswers(url, signal))) return `${url} gives no status below 400`;
    if (command === undefined || (await runProgram({ ...this.#program, command, signal })).code === 0) return undefined;
    return `${shellCommand(...command)} does not succeed`;
  }

  #taken(address: string): FlowtapeError {
    const cause = `the service "${this.#name}" was not started: something already answers at ${address}`;
    return new FlowtapeError("service_failed", cause, "stop that, or give the service another port");
  }

  #failure(cause: string): FlowtapeError {
    const last = printable(failureLines(this.#output, 15));
    const output = last ? `its last output:\n${indent(last, "    ")}` : "it printed nothing";
    const next = `check ${pathTo("services", this.#name)} in the config, or try it: ${shellCommand(...this.#config.command)}`;
    return new FlowtapeError("service_failed", `the service "${this.#name}" ${cause}\n  ${output}`, next);
  }
}

function ending({ code, signal }: Exit): string {
  return code === null ? `was ended by ${signal}` : `exited with code ${code}`;
}

async function portIsOpen(port: number, signal: AbortSignal): Promise<boolean> {
  const accepts = (host: string) =>
    new Promise<boolean>((answer) => {
      const socket = connect({ host, port, signal: AbortSignal.any([signal]) }).on("error", () => answer(false));
      socket.once("connect", () => {
        socket.destroy();
        answer(true);
      });
    });
  return (await accepts("127.0.0.1")) || accepts("::1");
}

/** A client with a connection of its own, so that a readiness check lands on no task's tape. */
async function urlAnswers(url: string, signal: AbortSignal): Promise<boolean> {
  const { Client } = await import("undici");
  const { origin, pathname, search } = new URL(url);
  const client = new Client(origin, { headersTimeout: 5000 });
  try {
    const { statusCode, body } = await client.request({ method: "GET", path: pathname + search, signal });
    body.on("error", () => {});
    return statusCode < 400;
  } catch {
    return false;
  } finally {
    await client.destroy();
  }
}
