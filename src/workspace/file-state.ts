import { closeSync, openSync, readFileSync, readlinkSync, readSync, type Stats } from "node:fs";
import { readFailure } from "../core/fs/access.ts";
import { sha256 } from "../core/hash.ts";
import { createHash } from "../core/load/crypto.ts";
import { unobserved } from "../core/process/activity.ts";
import type { FileState } from "../tape/format.ts";
import { lookAt } from "./disk.ts";

const CHUNK = 8 << 20;

interface Digest {
  hash: string;
  /** For text that holds CRLF: its hash with LF. */
  lfHash?: string;
}

/** Text, as git judges it, has no NUL in its first 8,000 bytes. */
export function isText(content: Buffer): boolean {
  return !content.subarray(0, 8000).includes(0);
}

function withLf(content: Buffer): Buffer {
  return Buffer.from(content.toString("latin1").replaceAll("\r\n", "\n"), "latin1");
}

export function digestOf(content: Buffer): Digest {
  const hash = sha256(content);
  return isText(content) && content.includes("\r\n") ? { hash, lfHash: sha256(withLf(content)) } : { hash };
}

export function digestFile(path: string, size: number): Digest {
  try {
    // Finding out that a read is flowtape's own would cost more than the read.
    return size <= CHUNK ? digestOf(unobserved(() => readFileSync(path))) : digestInPieces(path);
  } catch (error) {
    throw readFailure(path, error);
  }
}

function digestInPieces(path: string): Digest {
  const [exact, lf] = [createHash("sha256"), createHash("sha256")];
  const buffer = Buffer.allocUnsafe(CHUNK);
  const file = openSync(path, "r");
  let text: boolean | undefined;
  try {
    for (let position = 0, read = 1; read > 0; ) {
      read = readSync(file, buffer, 0, CHUNK, position);
      // A final CR may be half of a CRLF, so it goes with the next piece.
      const piece = buffer.subarray(0, read === CHUNK && buffer[read - 1] === 0x0d ? read - 1 : read);
      text ??= isText(piece);
      exact.update(piece);
      if (text) lf.update(withLf(piece));
      position += piece.length;
    }
  } finally {
    closeSync(file);
  }
  const [hash, lfHash] = [exact.digest("hex"), lf.digest("hex")];
  return text && lfHash !== hash ? { hash, lfHash } : { hash };
}

/** What is at `path` now. A socket or a device counts as absent. */
export function stateAt(path: string, stats = lookAt(path), digest?: Digest): FileState | null {
  if (stats?.isDirectory()) return { type: "directory", ...unusualMode(stats) };
  if (stats?.isSymbolicLink()) return { type: "symlink", target: readlinkSync(path) };
  if (!stats?.isFile()) return null;
  const executable = stats.mode & 0o100 ? { executable: true as const } : {};
  return {
    type: "file",
    ...(digest ?? digestFile(path, stats.size)),
    size: stats.size,
    ...executable,
    ...unusualMode(stats),
  };
}

const ORDINARY_MODES = [0o644, 0o664, 0o666, 0o755, 0o775, 0o777];

/** The permissions, if something other than a umask chose them. So a tape does not depend on who recorded it. */
function unusualMode(stats: Stats): { mode?: string } {
  const mode = stats.mode & 0o777;
  if (ORDINARY_MODES.includes(mode) || process.platform === "win32") return {};
  return mode === ((mode & 0o100 ? 0o777 : 0o666) & ~process.umask()) ? {} : { mode: modeOf(stats) };
}

export function modeOf(stats: Stats): string {
  return (stats.mode & 0o777).toString(8).padStart(3, "0");
}

/**
 * Identifies a state's content. It ignores line ends and the execute bit, in which two checkouts of one commit may
 * differ.
 */
export function contentKey(state: FileState | null): string {
  if (state?.type === "file") return state.lfHash ?? state.hash;
  return state?.type === "symlink" ? `symlink ${state.target}` : (state?.type ?? "absent");
}

export function sameState(a: FileState | null, b: FileState | null): boolean {
  if (a?.type === "file" && b?.type === "file") return a.hash === b.hash && a.executable === b.executable;
  return contentKey(a) === contentKey(b);
}

/** What is at a path, with the bytes of a file where they are known. */
export interface FileContent {
  state: FileState | null;
  content?: Buffer;
}

/**
 * A recorded file with the line ends of the one that it replaces, where git has converted those in only one of the two
 * checkouts: `current` is the recorded `before` or `after` but for its line ends. Otherwise the recorded file as it is.
 */
export function withCheckoutLineEnds(
  current: FileState | null,
  before: FileState | null,
  after: FileContent,
): FileContent {
  if (current?.type !== "file") return after;
  const recorded = [before, after.state].filter((one) => one?.type === "file");
  if (before?.type === "file" && before.hash === current.hash) return after;
  if (current.lfHash !== undefined)
    return recorded.some(({ hash }) => hash === current.lfHash) ? withCrlf(after) : after;
  const wasCrlf = before?.type === "file" && before.lfHash !== undefined;
  return wasCrlf && recorded.some(({ lfHash }) => lfHash === current.hash) ? withoutCrlf(after) : after;
}

/** A text file as git stores it under `core.autocrlf`. */
export function withoutCrlf(file: FileContent): FileContent {
  const { state, content } = file;
  if (state?.type !== "file" || !content || state.lfHash === undefined) return file;
  const { lfHash: hash, ...rest } = state;
  const converted = withLf(content);
  return { state: { ...rest, hash, size: converted.length }, content: converted };
}

/** A text file as git checks it out under `core.autocrlf`. Like git, it leaves one alone that has a CRLF already. */
export function withCrlf(file: FileContent): FileContent {
  const { state, content } = file;
  if (state?.type !== "file" || !content || !isText(content) || state.lfHash) return file;
  const converted = Buffer.from(content.toString("latin1").replaceAll("\n", "\r\n"), "latin1");
  return { state: { ...state, ...digestOf(converted), size: converted.length }, content: converted };
}

/** Passes a symlink's target through `change`, which hides or restores the workspace's path. */
export function withTarget(state: FileState | null, change: (target: string) => string): FileState | null {
  return state?.type === "symlink" ? { type: "symlink", target: change(state.target) } : state;
}
