import { closeSync, constants, openSync, readSync, statSync } from "node:fs";

/** A little under the longest string that Node can hold. */
export const MOST_STORED_BYTES = 500 * 2 ** 20;
export const TOO_LARGE = `it is larger than ${MOST_STORED_BYTES / 2 ** 20} MB`;

/**
 * Returns `path`, or throws if it is too large or no regular file. Git can check out a symlink to a device, and reading
 * that would never end.
 */
export function boundedFile(path: string): string {
  const stats = statSync(path);
  if (!stats.isFile()) throw new Error("it is not a regular file");
  if (stats.size > MOST_STORED_BYTES) throw new Error(TOO_LARGE);
  return path;
}

const start = Buffer.allocUnsafe(64 * 1024);

/**
 * The text of a file under 64 KB; undefined for a larger or empty one. It skips `stat`, which in a large deck costs as
 * much as the reading.
 */
export function smallText(path: string): string | undefined {
  // O_NONBLOCK keeps `openSync` from hanging on a named pipe.
  const file = openSync(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0));
  try {
    const length = readSync(file, start, 0, start.length, 0);
    return length > 0 && length < start.length ? start.toString("utf8", 0, length) : undefined;
  } finally {
    closeSync(file);
  }
}
