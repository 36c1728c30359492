import { existsSync, lstatSync, mkdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, extname, join } from "node:path";
import type { TransformOptions, TransformResult } from "jiti";
import { writeAtomically } from "../fs/atomic-write.ts";
import { sha256 } from "../hash.ts";

type Transform = (options: TransformOptions) => TransformResult;

/**
 * Caches compiled modules by their content. jiti's own cache goes by path, so each scratch copy would compile
 * everything again and add more files. `version` is the compiler's version.
 */
export function cachedTransform(compile: Transform, near: string, version: string, { writes = true } = {}): Transform {
  return (options) => {
    const { filename = "", source, ...settings } = options;
    // The compiler replaces `import.meta` with the file's own path, so such a file is cached by its path too.
    const place = source.includes("import.meta") ? filename : extname(filename);
    const directory = cacheDirectory(near);
    const file = join(directory, `${sha256(JSON.stringify([version, settings, place, source]))}.js`);
    try {
      if (isOwn(directory)) return { code: readFileSync(file, "utf8") };
    } catch {
      // It has not been compiled before.
    }
    const result = compile(options);
    try {
      if (writes && !result.code.includes("__JITI_ERROR__")) {
        mkdirSync(directory, { recursive: true, mode: 0o700 });
        if (isOwn(directory)) writeAtomically(file, result.code, { durable: false });
      }
    } catch {
      // The cache only saves time.
    }
    return result;
  };
}

function cacheDirectory(near: string): string {
  for (let at = dirname(near); at !== dirname(at); at = dirname(at)) {
    if (existsSync(join(at, "node_modules"))) return join(at, "node_modules", ".cache", "flowtape");
  }
  return join(tmpdir(), `flowtape-modules-${process.getuid?.() ?? "user"}`);
}

/**
 * Whether the current user owns the directory. Cached code is never loaded from one that another user could have
 * filled.
 */
function isOwn(directory: string): boolean {
  const stats = lstatSync(directory);
  return process.getuid === undefined || (stats.isDirectory() && stats.uid === process.getuid());
}
