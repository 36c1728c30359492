/**
 * Loads the bundled library from V8's bytecode where a replay has left that. Node's own compile cache needs Node 22, and
 * holds no function that is compiled only at its first call, which is most of them.
 */
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cachedDataVersionTag } from "node:v8";
import { runInThisContext, Script } from "node:vm";
import { cacheDirectory, readCached, writeCached } from "./cache-directory.ts";

const DIGEST_BYTES = 32;

let uncached: { file: string; content(): Buffer } | undefined;

/** Gives the exports of a CommonJS file that is all ASCII, and uses nothing of its scope but `module`. */
export function loadScript(url: URL): unknown {
  const filename = fileURLToPath(url);
  // Bytecode counts no lines for coverage, and would run outside the context that a test runner has made for this module.
  if (process.env.NODE_V8_COVERAGE || runInThisContext("Object") !== Object) return createRequire(url)(filename);
  const source = readFileSync(filename);
  // V8 checks little more than the source's length, and trusts the bytecode.
  const digest = (bytecode: Buffer) => createHash("sha256").update(source).update(bytecode).digest();
  const file = join(cacheDirectory(filename), `library-${cachedDataVersionTag()}.bytecode`);
  const stored = readCached(file);
  const bytecode = stored?.subarray(DIGEST_BYTES);
  const cachedData = bytecode && stored?.subarray(0, DIGEST_BYTES).equals(digest(bytecode)) ? bytecode : undefined;
  const script = new Script(`(module) => {${source.toString("latin1")}}`, { filename, cachedData });
  const content = () => {
    const made = script.createCachedData();
    return Buffer.concat([digest(made), made]);
  };
  if (script.cachedDataRejected !== false) uncached = { file, content };
  const module = { exports: undefined };
  script.runInThisContext()(module);
  return module.exports;
}

/** Keeps what has been compiled so far, unless it came from the cache. Call it after work that most processes do. */
export function keepBytecode(write: (file: string, content: Buffer) => void): void {
  const kept = uncached;
  uncached = undefined;
  if (kept) writeCached(kept.file, () => write(kept.file, kept.content()));
}
