import type { ChildProcess } from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { fileURLToPath } from "node:url";
import threads, { type Worker, type WorkerOptions } from "node:worker_threads";
import { codeOf } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { isUsersCall, unobserved } from "../../core/process/activity.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { cwdOf, NodeCall } from "../../core/process/node-call.ts";
import { onStart } from "../../core/process/starts.ts";
import { currentScope, isSealed, processWide } from "../../core/scope.ts";
import { patch } from "../patch.ts";
import { preloadPath } from "../preload/node-shim.ts";
import { PRELOAD_VARIABLE, preloadSettings } from "../preload/settings.ts";
import { relayListener } from "../proxy/listener.ts";
import { configOf } from "../responder.ts";
import { isPlaceholder, proxyVariables, sealedVariables } from "../seal/environment.ts";
import type { OwnerTraffic } from "../traffic.ts";
import { trafficOf } from "../traffic-scope.ts";
import type { Command } from "./command.ts";

/** A worker thread inherits these, even where Jest or a test has put a copy in the place of `process.env`. */
const REAL_VARIABLES = process.env;

/**
 * From now on, a process or a worker thread that the user's code starts under an owner gets that owner's relay, and a
 * child of sealed code gets a sealed environment. This covers a child with an `env` of its own, and keys that the flow set after the seal.
 */
export function watchSpawning(): void {
  processWide("http.spawning", () => {
    onStart("spawn", spawnAsync);
    onStart("spawnSync", spawnSync);
    patch(threads, "Worker", (original) => new Proxy(original, { construct: constructWorker }));
    syncBuiltinESMExports();
    return true;
  });
}

function isAdjusted(): boolean {
  return isSealed() || currentScope()?.childVariables !== undefined;
}

function sealed(given: Environment): Environment {
  const env = { ...given, ...currentScope()?.childVariables?.(given) };
  if (!isSealed()) return env;
  const http = configOf(currentScope());
  // Only variables that the child's environment has are replaced, so a key that the caller left out is not added.
  const held = Object.entries(sealedVariables(env, http)).filter(([name]) => env[name] && !isPlaceholder(env[name]));
  const proxy = proxyVariables(env, http);
  // The command of `exec`, or an agent, has its relay already.
  const isRelayed = relayListener.relays.has(preloadSettings(env)?.secret ?? "");
  const own = isRelayed ? Object.keys(proxy).map((name) => [name, env[name]]) : Object.entries(proxy);
  return { ...env, ...Object.fromEntries([...held, ...own].filter(([, value]) => value !== undefined)) };
}

/** flowtape's own children, such as git and the agents that it launches, get no relay here. */
function ownerOfChild(call: NodeCall): OwnerTraffic | undefined {
  const traffic = trafficOf(currentScope());
  return traffic && isUsersCall(call) ? traffic : undefined;
}

/** `ChildProcess.spawn` takes the environment as `NAME=value` pairs. */
function spawnAsync(call: NodeCall, proceed: () => unknown, child: unknown): unknown {
  const [options] = call.args;
  const traffic = ownerOfChild(call);
  if ((!traffic && !isAdjusted()) || !isObject(options) || !Array.isArray(options.envPairs)) return proceed();
  const pairs = options.envPairs.map((pair: string) => {
    const equals = pair.indexOf("=", 1);
    return [pair.slice(0, equals), pair.slice(equals + 1)];
  });
  const [name, ...args] = (options.args ?? []) as string[];
  const given = { program: String(options.file), args, env: sealed(Object.fromEntries(pairs)), cwd: cwdOf(options) };
  const relayed = traffic?.relayChild(given);
  const { env } = relayed?.command ?? given;
  options.envPairs = Object.entries(env).map((pair) => pair.join("="));
  if (relayed) options.args = [name, ...relayed.command.args];
  const result = proceed();
  relayed?.started(child as ChildProcess);
  return result;
}

function spawnSync(call: NodeCall, proceed: () => unknown): unknown {
  const [program, ...rest] = call.args;
  const traffic = ownerOfChild(call);
  if (!traffic && !isAdjusted()) return proceed();
  const options = rest.find(isObject);
  const args = rest.find(Array.isArray);
  const env = sealed((options?.env as Environment | undefined) ?? { ...process.env });
  const given = { program: String(program), args: args ?? [], env, cwd: cwdOf(options) };
  const run = (command: Command) => {
    call.args = [program, ...(args ? [command.args] : []), { ...options, env: command.env }];
    return proceed();
  };
  return traffic ? traffic.relaySyncChild(given, run) : run(given);
}

function constructWorker(original: typeof Worker, args: unknown[], subclass: NewableFunction): Worker {
  const [script, options] = args as [string | URL, WorkerOptions | undefined];
  const start = (given = options): Worker => Reflect.construct(original, [script, given], subclass);
  const traffic = ownerOfChild(new NodeCall(constructWorker, args));
  if (!traffic) return start();
  const own = typeof options?.env === "object" ? options.env : unobserved(() => ({ ...REAL_VARIABLES }));
  const path = script instanceof URL && script.protocol === "file:" ? fileURLToPath(script) : String(script);
  const given = { program: "worker_threads", args: [path], env: sealed(own), cwd: process.cwd() };
  const relayed = traffic.relayChild(given);
  const { env } = relayed?.command ?? given;
  const worker =
    options?.env === threads.SHARE_ENV ? startSharing(options, env, start) : startWith(options, env, start);
  relayed?.started(worker);
  return worker;
}

type StartWorker = (options: WorkerOptions) => Worker;

function startWith(options: WorkerOptions | undefined, env: Environment, start: StartWorker): Worker {
  const onlyPreload = { ...env, NODE_OPTIONS: env.NODE_OPTIONS?.match(/--require "[^"]*"$/)?.[0] ?? "" };
  return startEither({ ...options, env }, { ...options, env: onlyPreload }, start);
}

/** A thread that shares the process's variables gets the preload as an argument, and its relay's variables as environment data. */
function startSharing(options: WorkerOptions, env: Environment, start: StartWorker): Worker {
  const preload = ["--require", preloadPath()];
  // Node would take up the replay's refusing proxy from the shared variables, before the preload has run.
  if (process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) preload.push("--no-use-env-proxy");
  const execArgv = [...(options.execArgv ?? process.execArgv), ...preload];
  const own = unobserved(() => Object.entries(env).filter(([name, value]) => value !== REAL_VARIABLES[name]));
  threads.setEnvironmentData(PRELOAD_VARIABLE, Object.fromEntries(own));
  try {
    return startEither(
      { ...options, execArgv },
      { ...options, execArgv: [...(options.execArgv ?? []), ...preload] },
      start,
    );
  } finally {
    threads.setEnvironmentData(PRELOAD_VARIABLE);
  }
}

/** A thread refuses the options that are for a whole process. It has those already, so it can do with the `fewer`. */
function startEither(all: WorkerOptions, fewer: WorkerOptions, start: StartWorker): Worker {
  try {
    return start(all);
  } catch (error) {
    if (codeOf(error) !== "ERR_WORKER_INVALID_EXEC_ARGV") throw error;
    return start(fewer);
  }
}
