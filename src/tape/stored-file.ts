import { statSync } from "node:fs";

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
