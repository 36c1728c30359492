import { readFileSync, readlinkSync, rmSync } from "node:fs";
import { join } from "node:path";
import { entriesOf } from "../../core/fs/access.ts";
import { isInAny, pathWithin } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { FileIndex } from "../capture/file-index.ts";
import { copyWithTimes, lookAt } from "../disk.ts";
import { git } from "../git.ts";

const LONGEST_TEXT = 256 * 1024;

/** What a run has left in a copy. */
export interface Traces {
  /** By path: the text, a few words for other content, or null for a file that was deleted. */
  files: Record<string, string | null>;
  /** What those paths held before it. */
  before: Record<string, string | null>;
  /** The subjects of its commits, the oldest first. */
  commits: string[];
}

/** A scratch copy that serves one run after another, since making one costs far more than a replay. */
export class ReusableCopy {
  readonly #root: string;
  /** The top of its repository, if it is in one. */
  readonly #top: string;
  readonly #spare: string;
  readonly #files: FileIndex;
  readonly #refs: string[] | undefined;
  /** A write in the clock tick in which a file was put back leaves its stamp as it is, so these are always read. */
  readonly #putBack = new Set<string>();

  /** `skipped` holds the directories whose content does not count. */
  constructor(root: string, skipped: string[]) {
    const top = git(root, "rev-parse", "--show-toplevel");
    const isOwn = top !== undefined && lookAt(join(top, ".git"))?.isDirectory() && /flowtape-scratch-/.test(top);
    this.#root = root;
    this.#top = isOwn ? top : root;
    this.#spare = `${this.#top}.spare`;
    this.#refs = isOwn ? (git(root, "rev-parse", "--branches", "HEAD") ?? "").split("\n").filter(Boolean) : undefined;
    const counts = (directory: string, name: string) =>
      name !== "node_modules" && name !== "__pycache__" && !skipped.includes(join(directory, name));
    const namesIn = (path: string) => {
      const directory = join(this.#top, path);
      return entriesOf(directory).filter((name) => counts(directory, name));
    };
    this.#files = new FileIndex({ root: this.#top, namesIn, withDirectories: true });
    for (const path of this.#files.paths) copyWithTimes(join(this.#top, path), join(this.#spare, path));
  }

  /**
   * Says what has changed, and puts it all back. For a path that a run may only have brought into the copy, as it does
   * with a git-ignored file that it reads, `originalOf` gives the file from which it came.
   */
  reset(originalOf: (path: string) => string | undefined): Traces {
    const changed = [...new Set([...this.#files.changedPaths(), ...this.#putBack])].sort();
    const traces: Traces = { files: {}, before: {}, commits: [] };
    let hasGitMoved = false;
    const differing = changed.filter((path) => {
      const [before, after] = [this.#spare, this.#top].map((top) => contentOf(join(top, path)));
      if (before === after) return modeOf(join(this.#spare, path)) !== modeOf(join(this.#top, path));
      const name = pathWithin(this.#root, join(this.#top, path)) ?? path;
      const original = before === null ? originalOf(name) : undefined;
      const isBrought = original !== undefined && after === contentOf(original);
      if (isInAny([".git"], path)) hasGitMoved ||= /^\.git\/(HEAD|refs\/)/.test(path);
      else if (before !== DIRECTORY && after !== DIRECTORY && !isBrought) {
        traces.files[name] = after ?? null;
        traces.before[name] = before ?? null;
      }
      return true;
    });
    if (hasGitMoved && this.#refs) {
      const log = git(this.#root, "log", "--reverse", "--format=%s", "--branches", "HEAD", "--not", ...this.#refs);
      traces.commits = log ? log.split("\n") : [];
    }
    for (const path of differing) rmSync(join(this.#top, path), { recursive: true, force: true });
    for (const path of changed.filter((one) => this.#files.stamps.has(one))) {
      if (!lookAt(join(this.#top, path))) copyWithTimes(join(this.#spare, path), join(this.#top, path));
      this.#files.update([path]);
      this.#putBack.add(path);
    }
    return traces;
  }

  /** What a path holds between runs. */
  contentAt(path: string): string | null {
    return contentOf(join(this.#root, path));
  }
}

const DIRECTORY = "\0directory";

function modeOf(path: string): number | undefined {
  const stats = lookAt(path);
  return stats?.isFile() ? stats.mode : undefined;
}

function contentOf(path: string): string | null {
  const stats = lookAt(path);
  if (!stats) return null;
  if (stats.isDirectory()) return DIRECTORY;
  if (stats.isSymbolicLink()) return `a link to ${readlinkSync(path)}`;
  if (!stats.isFile()) return "no regular file";
  const bytes = readFileSync(path);
  return bytes.length > LONGEST_TEXT || bytes.includes(0)
    ? `${bytes.length} bytes, ${sha256(bytes).slice(0, 12)}`
    : bytes.toString();
}
