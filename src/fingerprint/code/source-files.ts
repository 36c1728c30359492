import { readFileSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import { now } from "../../core/clock.ts";
import { orNothing } from "../../core/fallible.ts";
import { decodeText } from "../../core/fs/typed-file.ts";
import { callSites, isLibraryFile, scriptPath } from "../../core/load/own-files.ts";

/**
 * A file as it was when its tasks were declared. It is read then, so that an edit during a long run is not taken for
 * the code that ran.
 */
export interface SourceFile {
  path: string;
  text: string;
}

export interface DeclarationSite {
  /** The file that called `task` or `agentTask`, then the user's files that led to that call. */
  files: SourceFile[];
  frames: CallerFrame[];
  /** When the task was declared, in milliseconds since 1970. By then its imports had loaded. */
  at: number;
}

export interface CallerFrame {
  path: string;
  line: number;
  /** The line on which the function around it starts; 1 for a module's own code. */
  within: number;
}

const read = new Map<string, { signature: string; file: SourceFile }>();

/**
 * The stack frames of the user's code that called `callee`, nearest first. The list stops at a frame of a library or of
 * Node.
 */
export function callerFrames(callee: (...args: never[]) => unknown): CallerFrame[] {
  const frames = [];
  for (const site of callSites(callee, 16)) {
    const name = site.getFileName();
    if (!name) continue;
    const path = scriptPath(name);
    const isForeign = isLibraryFile(path) || site.isAsync();
    if (!isAbsolute(path) || (frames.length > 0 && isForeign)) break;
    frames.push({ path, line: site.getLineNumber() ?? 1, within: site.getEnclosingLineNumber?.() ?? 1 });
  }
  return frames;
}

export function declarationSite(declare: (...args: never[]) => unknown): DeclarationSite {
  const frames = callerFrames(declare);
  const paths = new Set(frames.map((frame) => frame.path));
  return { files: [...paths].flatMap((path) => readSource(path) ?? []), frames, at: now() };
}

export function readSource(path: string): SourceFile | undefined {
  return orNothing(() => {
    const { mtimeMs, ctimeMs, size } = statSync(path);
    const signature = `${mtimeMs} ${ctimeMs} ${size}`;
    if (read.get(path)?.signature !== signature) read.set(path, { signature, file: { path, text: readCode(path) } });
    return read.get(path)?.file;
  });
}

export function readCode(path: string): string {
  return decodeText(readFileSync(path)).replaceAll("\r\n", "\n");
}
