import { realpathSync, type Stats } from "node:fs";
import { join, posix } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { getOrInsert } from "../../core/memo.ts";
import { copyWithTimes, lookAt, TICK_MS } from "../disk.ts";
import { HashCache, hasFineClock } from "../hash-cache.ts";
import { Patterns } from "../patterns.ts";
import { Workspace, type WorkspaceOptions } from "../workspace.ts";

/** A scratch copy or a fork. It starts without the files that git ignores, and brings each when it is first named. */
export abstract class Copy extends Workspace {
  /** The paths that have been asked for. Like those that were written, they never come from the original again. */
  protected readonly asked = new Set<string>();

  protected bringFile(path: string, original: string): boolean {
    if (this.asked.has(path) || this.written.has(path)) return false;
    this.asked.add(path);
    if (this.statsOf(path)) return false;
    // A build tool compares its time with that of the source.
    copyWithTimes(realpathSync(original), this.absolute(path));
    return true;
  }
}

/** What a scratch copy was made from. */
interface Origin {
  project: string;
  runsDirectory: string;
  copied?: CopyTime;
}

export class ScratchWorkspace extends Copy {
  readonly #origin: Origin;

  constructor(root: string, options: WorkspaceOptions, origin: Origin) {
    super(root, options);
    this.#origin = origin;
    this.hashes = new HashCache(origin.runsDirectory);
  }

  override bringMatching(patterns: Patterns, present?: ReadonlyMap<string, Stats>): boolean {
    const { project } = this.#origin;
    let hasBrought = false;
    for (const [path, stats] of this.list(patterns, { follow: true, root: project, known: present })) {
      if (!stats.isFile() || this.written.has(path)) continue;
      if (present?.has(path)) this.asked.add(path);
      else if (!path.split("/").includes("..")) hasBrought = this.bringFile(path, join(project, path)) || hasBrought;
      else if (!this.statsOf(path))
        throw new FlowtapeError(
          "outside_copy",
          `${path} lies outside the project and git does not track it, so a scratch copy lacks it, as a clone would`,
          "move it into the project, or add it to the repository",
        );
    }
    return hasBrought;
  }

  override bringIgnored(path: string): boolean {
    return this.bringMatching(Patterns.of([path]));
  }

  override isFetched(path: string): boolean {
    return this.asked.has(path) || this.written.has(path);
  }

  protected override hashAll(files: Map<string, Stats>): Map<string, string> {
    const { project, copied } = this.#origin;
    const originalOf = copied && originals(this.root, project, copied);
    const hashOf = (path: string, stats: Stats) =>
      this.hashes.hashOf(...(originalOf?.(path, stats) ?? [`${this.root}/${path}`, stats]));
    return new Map([...files].map(([path, stats]) => [path, hashOf(path, stats)]));
  }
}

/** When a scratch copy was begun, and when it was complete, in milliseconds since 1970. */
export interface CopyTime {
  from: number;
  until: number;
}

/**
 * Gives the original of a file in a scratch copy, if neither has been written or moved since the copy was made. The hash of
 * the original is likely to be known already. Do not keep the result, which caches the times of directories.
 */
export function originals(copy: string, origin: string, { from, until }: CopyTime) {
  const isOlder = (stats: Stats | undefined, time: number) =>
    stats !== undefined && hasFineClock(stats) && stats.ctimeMs < time - TICK_MS;
  const inPlace = new Map([[".", true]]);
  const isInPlace = (directory: string): boolean => {
    return getOrInsert(inPlace, directory, () => {
      const [own, other] = [lookAt(`${copy}/${directory}`), lookAt(`${origin}/${directory}`)];
      const isUnchanged = own?.isDirectory() === true && isOlder(own, until) && isOlder(other, from);
      return isUnchanged && isInPlace(posix.dirname(directory));
    });
  };
  return (path: string, stats: Stats): [absolute: string, Stats] | undefined => {
    if (path.startsWith("../") || !isOlder(stats, until) || !isInPlace(posix.dirname(path))) return undefined;
    const found = lookAt(`${origin}/${path}`);
    return found?.isFile() && isOlder(found, from) && found.size === stats.size
      ? [`${origin}/${path}`, found]
      : undefined;
  };
}
