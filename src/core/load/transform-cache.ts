import { extname, join } from "node:path";
import type { TransformOptions, TransformResult } from "jiti";
import { writeAtomically } from "../fs/atomic-write.ts";
import { sha256 } from "../hash.ts";
import { cacheDirectory, readCached, writeCached } from "./cache-directory.ts";

type Transform = (options: TransformOptions) => TransformResult;

/** A file without it was cut short, as by a power cut. */
const END = "\n// end of the compiled module\n";

/**
 * Caches compiled modules by their content. jiti's own cache goes by path, so each scratch copy would compile
 * everything again and add more files. `version` is the compiler's version.
 */
export function cachedTransform(compile: Transform, near: string, version: string, { writes = true } = {}): Transform {
  return (options) => {
    const { filename = "", source, ...settings } = options;
    // The compiler replaces `import.meta` with the file's own path, so such a file is cached by its path too.
    const place = source.includes("import.meta") ? filename : extname(filename);
    const file = join(cacheDirectory(near), `${sha256(JSON.stringify([version, settings, place, source]))}.js`);
    const cached = readCached(file)?.toString();
    if (cached?.endsWith(END)) return { code: cached };
    const result = compile(options);
    if (writes && !result.code.includes("__JITI_ERROR__"))
      writeCached(file, () => writeAtomically(file, result.code + END, { durable: false }));
    return result;
  };
}
