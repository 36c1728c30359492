import { closeSync, constants, openSync, readSync, statSync } from "node:fs";

/** A little under the longest string that Node can hold. */
export const MOST_STORED_BYTES = 500 * 2 ** 20;
export const TOO_LARGE = `it is larger than ${MOST_STORED_BYTES / 2 ** 20} MB`;

/** Gives `path` if reading it will end. Git can check a file out as a symlink to a device, which has no end. */
export function boundedFile(path: string): string {
  const stats = statSync(path);
  if (!stats.isFile()) throw new Error("it is not a regular file");
  if (stats.size > MOST_STORED_BYTES) throw new Error(TOO_LARGE);
  return path;
}

const start = Buffer.allocUnsafe(64 * 1024);

/** The text of a small file, with no `stat`, which in a large deck would cost as much as the reading. Else undefined. */
export function smallText(path: string): string | undefined {
  // A named pipe must not hold up the opening.
  const file = openSync(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0));
  try {
    const length = readSync(file, start, 0, start.length, 0);
    return length > 0 && length < start.length ? start.toString("utf8", 0, length) : undefined;
  } finally {
    closeSync(file);
  }
}
