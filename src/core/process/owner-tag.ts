import { sha256 } from "../hash.ts";
import { randomBytes } from "../load/crypto.ts";
import { isAlive, startOf } from "./process-tree.ts";

/**
 * Says in a file's name which process it belongs to, so that another can clear up after a kill. A process id alone
 * would not do: in a container, every run gets the same one.
 */

const TAG = /^(\d+)(?:-([0-9a-f]{6})[0-9a-f]{10}$)?/;
const UNKNOWN = "000000";

let ownBirth: string | undefined;

/** `<pid>-<hex>`, different each time. */
export function ownerTag(): string {
  ownBirth ??= birthOf(process.pid);
  return `${process.pid}-${ownBirth}${randomBytes(5).toString("hex")}`;
}

/** Whether the process that made this tag has ended. */
export function isAbandoned(tag: string): boolean {
  const [, pid, birth = UNKNOWN] = TAG.exec(tag) ?? [];
  if (!isAlive(Number(pid))) return true;
  const actual = birthOf(Number(pid));
  return birth !== UNKNOWN && actual !== UNKNOWN && birth !== actual;
}

function birthOf(pid: number): string {
  const start = startOf(pid);
  return start === undefined ? UNKNOWN : sha256(start).slice(0, UNKNOWN.length);
}
