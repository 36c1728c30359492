import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { isObject } from "../../core/json.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { currentScope, isSealed } from "../../core/scope.ts";
import { patch } from "../patch.ts";
import { configOf } from "../route.ts";
import { proxyVariables, sealedVariables } from "./environment.ts";

type Spawn = (this: unknown, ...args: unknown[]) => unknown;

/**
 * Seals the environment of each child that sealed code starts. This covers a child with an `env` of its own, and keys
 * that the flow set after the seal.
 */
export function guardChildren(): void {
  const { prototype } = childProcess.ChildProcess as unknown as { prototype: { spawn: Spawn } };
  patch(prototype, "spawn", sealingPairs);
  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    patch(childProcess as unknown as Record<typeof name, Spawn>, name, sealingOptions);
  }
  syncBuiltinESMExports();
}

function sealed(env: Environment): Environment {
  const http = configOf(currentScope());
  // Only variables that the child's environment has are replaced, so a key that the caller left out is not added.
  const held = Object.entries(sealedVariables(env, http)).filter(([name]) => env[name]);
  return { ...env, ...Object.fromEntries(held), ...proxyVariables(env, http) };
}

/** Every asynchronous way to start a process ends in this method, with the environment as `NAME=value` pairs. */
function sealingPairs(spawn: Spawn): Spawn {
  return function (options, ...rest) {
    if (!isSealed() || !isObject(options) || !Array.isArray(options.envPairs))
      return spawn.call(this, options, ...rest);
    const given = options.envPairs.map((pair: string) => {
      const equals = pair.indexOf("=", 1);
      return [pair.slice(0, equals), pair.slice(equals + 1)];
    });
    options.envPairs = Object.entries(sealed(Object.fromEntries(given))).map((pair) => pair.join("="));
    return spawn.call(this, options, ...rest);
  };
}

function sealingOptions(spawn: Spawn): Spawn {
  return function (command, ...rest) {
    if (!isSealed()) return spawn.call(this, command, ...rest);
    const options = rest.find(isObject);
    const env = sealed((options?.env as Environment | undefined) ?? process.env);
    return spawn.call(this, command, ...rest.filter(Array.isArray), { ...options, env });
  };
}
