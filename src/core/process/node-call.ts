import { isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { optionOf } from "../fs/file-calls.ts";
import { callSites, isInstalled, isOwnFile, isPnpFile, scriptPath } from "../load/own-files.ts";

/** A call of one of Node's functions, as it is about to be made. */
export class NodeCall {
  args: unknown[];
  readonly #callee: (...args: never[]) => unknown;
  #caller: Caller | undefined;
  #hasLooked = false;

  constructor(callee: (...args: never[]) => unknown, args: unknown[]) {
    this.#callee = callee;
    this.args = args;
  }

  /** Reading the stack is slow, so it is done only on demand, and once. */
  get caller(): Caller | undefined {
    if (!this.#hasLooked) this.#caller = callerOf(this.#callee);
    this.#hasLooked = true;
    return this.#caller;
  }

  /** True once `caller` has shown that the call is not the user's. */
  get isKnownAsOwn(): boolean {
    return this.#hasLooked && !this.#caller;
  }
}

/** `proceed` makes the real call on `target`, with `call.args` as they are by then. */
export type Around = (call: NodeCall, proceed: () => unknown, target: unknown) => unknown;

/** Puts `around` in the place of a method, for good. A method that this version of Node lacks is skipped. */
export function wrap(holder: object, name: string, around: Around): void {
  const methods = holder as Record<string, ((...args: unknown[]) => unknown) | undefined>;
  const original = methods[name];
  if (typeof original !== "function") return;
  function wrapper(this: unknown, ...args: unknown[]): unknown {
    const call = new NodeCall(wrapper, args);
    return around(call, () => original?.apply(this, call.args), this);
  }
  // `util.promisify` and others look for properties of the original.
  const { prototype, ...properties } = Object.getOwnPropertyDescriptors(original);
  methods[name] = Object.defineProperties(wrapper, properties);
}

/** The absolute path that an argument names. Undefined for a file descriptor. */
export function pathOf(given: unknown): string | undefined {
  if (given instanceof URL) return given.protocol === "file:" ? fileURLToPath(given) : undefined;
  return typeof given === "string" || Buffer.isBuffer(given) ? resolve(given.toString()) : undefined;
}

export function cwdOf(options: unknown): string {
  return pathOf(optionOf(options, "cwd") || ".") as string;
}

/** Tells from the stack whose code made a call: the project's, a package's, or flowtape's own. */

/** The code behind a call. */
export interface Caller {
  /** The project's files on the stack, nearest first. */
  modules: string[];
  /** The module whose top-level code led to the call, if it was made while that module loaded. */
  loading?: string;
  /** An installed package made the call, and not the project's own code. */
  isPackage: boolean;
}

/** Module loaders read code and probe for it. That is no read of the task's: code is compared as syntax. */
const LOADER =
  /^node:internal\/modules\/|[\\/]node_modules[\\/](jiti|tsx|ts-node|vite|vitest|@vitest|jest-\w+|@jest|source-map-support)[\\/]/;

/** A task's `run` may be a package's function, with none of the project's code on the stack. This frame marks it as the user's. */
export async function callTaskFunction<Context>(
  run: (context: Context) => unknown,
  context: Context,
): Promise<unknown> {
  return await run(context);
}

/** Who is calling `callee`. Undefined for a call that flowtape, a module loader or Node itself made. */
export function callerOf(callee: (...args: never[]) => unknown): Caller | undefined {
  const caller: Caller = { modules: [], isPackage: false };
  let isNearest = true;
  for (const site of callSites(callee, 24)) {
    const path = scriptPath(site.getFileName() ?? "");
    if (LOADER.test(path)) break;
    if (!isAbsolute(path) || isPnpFile(path)) continue;
    if (isOwnFile(path)) {
      // flowtape also calls packages for its own ends.
      if (caller.modules.length === 0 && site.getFunctionName() !== callTaskFunction.name) return undefined;
      break;
    }
    const isPackage = isInstalled(path);
    if (isNearest) caller.isPackage = isPackage;
    isNearest = false;
    if (!isPackage) caller.modules.push(path);
    if (!isPackage && site.getEnclosingLineNumber?.() === 1) caller.loading = path;
  }
  return isNearest ? undefined : caller;
}
