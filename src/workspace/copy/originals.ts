import type { Stats } from "node:fs";
import { posix } from "node:path";
import { lookAt, TICK_MS } from "../file-state.ts";
import { hasFineClock } from "../hash-cache.ts";

/** When a scratch copy was begun, and when it was complete, in milliseconds since 1970. */
export interface CopyTime {
  from: number;
  until: number;
}

/**
 * Gives the original of a file in a scratch copy, if neither has been written or moved since the copy was made. The hash of
 * the original is likely to be known already. Use the result at once: it remembers what it has seen of directories.
 */
export function originals(copy: string, origin: string, { from, until }: CopyTime) {
  const isOlder = (stats: Stats | undefined, time: number) =>
    stats !== undefined && hasFineClock(stats) && stats.ctimeMs < time - TICK_MS;
  const inPlace = new Map([[".", true]]);
  const isInPlace = (directory: string): boolean => {
    if (!inPlace.has(directory)) {
      const [own, other] = [lookAt(`${copy}/${directory}`), lookAt(`${origin}/${directory}`)];
      inPlace.set(
        directory,
        own?.isDirectory() === true &&
          isOlder(own, until) &&
          isOlder(other, from) &&
          isInPlace(posix.dirname(directory)),
      );
    }
    return inPlace.get(directory) as boolean;
  };
  return (path: string, stats: Stats): [absolute: string, Stats] | undefined => {
    if (path.startsWith("../") || !isOlder(stats, until) || !isInPlace(posix.dirname(path))) return undefined;
    const found = lookAt(`${origin}/${path}`);
    return found?.isFile() && isOlder(found, from) && found.size === stats.size
      ? [`${origin}/${path}`, found]
      : undefined;
  };
}
