import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { extname, join } from "node:path";
import type { Jiti, TransformOptions, TransformResult } from "jiti";
import { codeOf, FlowtapeError, messageOf, UsageError } from "../errors.ts";
import { writeAtomically } from "../fs/atomic-write.ts";
import { shownPath } from "../fs/paths.ts";
import { readTypedFile } from "../fs/typed-file.ts";
import { sha256 } from "../hash.ts";
import { currentScope } from "../scope.ts";
import { indent } from "../text.ts";
import { cacheDirectory, readCached, writeCached } from "./cache-directory.ts";
import { onDemand } from "./on-demand.ts";
import { userFrame } from "./own-files.ts";

const jitiPackage = onDemand<typeof import("jiti")>("jiti");
const zod = onDemand<typeof import("zod")>("zod");
const jitiManifest = onDemand<{ version: string }>("jiti/package.json");

const SETTINGS = { interopDefault: false, moduleCache: true, sourceMaps: false, fsCache: false };
/** A cached module without it was cut short, as by a power cut. */
const END = "\n// end of the compiled module\n";

type Exports = Record<string, unknown>;

/** Modules that a user's file gets from this process, whatever its own `node_modules` holds. */
const provided: Record<string, unknown> = {};

const lastTexts = new Map<string, string>();

export function providedModules(): Record<string, unknown> {
  return { ...provided };
}

export function provideModule(name: string, exports: unknown): void {
  provided[name] = exports;
}

/** Loads a user's TypeScript or JavaScript file. `what` says what it is for, as in "the flow". */
export async function loadModule(path: string, what: string): Promise<Exports> {
  try {
    const jiti = loaderFor(path);
    const text = readTypedFile(path, what, shownPath(path));
    const isEdited = (lastTexts.get(path) ?? text) !== text;
    lastTexts.set(path, text);
    // jiti's `import` reads only UTF-8 and caches by path, so a UTF-16 or edited file is evaluated from its text.
    const loaded =
      isUtf16(path) || isEdited
        ? await jiti.evalModule(text, { filename: path, ext: extname(path), async: true, forceTranspile: true })
        : await jiti.import(path);
    return loaded as Exports;
  } catch (error) {
    if (error instanceof FlowtapeError) throw error;
    const cause = messageOf(error).replace(/\nRequire stack:.*/s, "");
    const next = /MODULE_NOT_FOUND/.test(codeOf(error) ?? "")
      ? "install it, or correct the import"
      : "correct it, then run again";
    const line = lineIn(error, path);
    const thrownAt = userFrame(error);
    const place = thrownAt === undefined || thrownAt.startsWith(`${shownPath(path)}:`) ? "" : ` (${thrownAt})`;
    const problem = `cannot load ${what} ${shownPath(path)}${line}\n${indent(cause)}${place}`;
    throw new UsageError("unloadable_module", problem, next, { cause: error });
  }
}

function loaderFor(path: string): Jiti {
  const virtualModules = providedModules();
  try {
    createRequire(path).resolve("zod");
  } catch {
    Object.defineProperty(virtualModules, "zod", { get: zod, enumerable: true });
  }
  return jitiPackage().createJiti(path, {
    ...SETTINGS,
    virtualModules,
    transform: cachedTransform(path),
    tsconfigPaths: true,
  });
}

/**
 * Caches compiled modules by their content. jiti's own cache goes by path, so each scratch copy would compile
 * everything again and add more files.
 */
function cachedTransform(entry: string): (options: TransformOptions) => TransformResult {
  const writes = !currentScope()?.writesNothing;
  const { version } = jitiManifest();
  return (options) => {
    const { filename = "", source, ...settings } = options;
    // The compiler replaces `import.meta` with the file's own path, so such a file is cached by its path too.
    const place = source.includes("import.meta") ? filename : extname(filename);
    const file = join(cacheDirectory(entry), `${sha256(JSON.stringify([version, settings, place, source]))}.js`);
    const cached = readCached(file)?.toString();
    if (cached?.endsWith(END)) return { code: cached };
    const code = jitiPackage().createJiti(entry, SETTINGS).transform(options);
    if (writes && !code.includes("__JITI_ERROR__"))
      writeCached(file, () => writeAtomically(file, code + END, { durable: false }));
    return { code };
  };
}

function isUtf16(path: string): boolean {
  return readFileSync(path).subarray(0, 4).includes(0);
}

function lineIn(error: unknown, path: string): string {
  const after = (error instanceof Error ? (error.stack ?? "") : "").split(`${path}:`)[1];
  const line = Number.parseInt(after ?? "", 10);
  return Number.isNaN(line) ? "" : `:${line}`;
}
