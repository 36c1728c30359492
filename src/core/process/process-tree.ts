import { execFileSync, spawn, spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { codeOf } from "../errors.ts";
import { orNothing } from "../fallible.ts";

/**
 * A variable that marks a child and is inherited by all its descendants. It identifies those that have lost their
 * parent and left the process group.
 */
export const LINEAGE = "FLOWTAPE_LINEAGE";

// Any process may be gone by the time it is looked at or signalled, so no such step may throw.

interface ProcessRow {
  pid: number;
  parent: number;
  group: number;
  /** The start time, which tells this process from a later one that reuses its pid. */
  started: number;
}

/** Whether a process is running. A zombie, which has exited but has not been collected by its parent, is not. */
export function isAlive(pid: number): boolean {
  if (!Number.isInteger(pid) || pid <= 0) return false;
  try {
    process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
  return process.platform !== "linux" || !["Z", "X"].includes(statFields(pid)[0] ?? "");
}

/** A process's start time, in the system's own unit. Undefined except on Linux. */
export function startOf(pid: number): string | undefined {
  return process.platform === "linux" ? statFields(pid)[19] : undefined;
}

/** A child that leads its own process group, and all that it started. */
export class ProcessTree {
  readonly #root: number;
  readonly #mark: string;
  readonly #since: number;
  readonly #seen = new Map<number, number>();

  /** A root that has not ended counts even if it leads no group. */
  constructor(root: number, mark: string, { hasEnded = true } = {}) {
    this.#root = root;
    this.#mark = mark;
    this.#since = Number(statFields(root)[19] ?? 0);
    const row = hasEnded ? undefined : processTable()?.find(({ pid }) => pid === root);
    if (row) this.#seen.set(root, row.started);
  }

  /** The members that are alive now. */
  members(): number[] {
    const rows = processTable();
    if (!rows) return isAlive(this.#root) ? [this.#root] : [];
    const young = rows.filter((row) => process.platform !== "linux" || row.started >= this.#since);
    const found = young.filter(
      (row) => row.group === this.#root || this.#seen.get(row.pid) === row.started || this.#bearsMark(row.pid),
    );
    for (const { pid, started } of found) {
      this.#seen.set(pid, started);
      found.push(...young.filter((row) => row.parent === pid && !found.includes(row)));
    }
    return found.map((row) => row.pid);
  }

  /** Returns whether any member was there to signal. */
  signal(signal: "SIGTERM" | "SIGKILL"): boolean {
    const members = this.members();
    if (members.length === 0) return false;
    if (process.platform === "win32") {
      orNothing(() => execFileSync("taskkill", ["/pid", String(this.#root), "/t", "/f"], { stdio: "ignore" }));
    } else {
      for (const pid of members) orNothing(() => process.kill(pid, signal));
      if (signal === "SIGKILL") orNothing(() => process.kill(-this.#root, signal));
    }
    return true;
  }

  /**
   * Makes sure that the tree ends even if this process dies with no chance to clean up, as on SIGKILL or an unhandled
   * signal. It starts a shell that waits for our end of a pipe to close, then kills the tree. The returned function
   * stops that shell.
   */
  guard(): () => Promise<void> {
    const shell = watchingShell(GUARD, "flowtape-guard", String(this.#root), this.#mark);
    if (!shell) return async () => {};
    const gone = new Promise<void>((resolve) => shell.once("exit", () => resolve()).once("error", () => resolve()));
    return () => {
      shell.kill("SIGKILL");
      return gone;
    };
  }

  #bearsMark(pid: number): boolean {
    return (
      process.platform === "linux" &&
      orNothing(() => readFileSync(`/proc/${pid}/environ`).includes(this.#mark)) === true
    );
  }
}

/** Starts a shell that outlives this process, and whose input ends when this process does. Windows has none. */
export function watchingShell(script: string, name: string, ...args: string[]) {
  if (process.platform === "win32") return undefined;
  const shell = spawn("/bin/sh", ["-c", script, name, ...args], {
    cwd: "/",
    detached: true,
    env: { PATH: "/usr/bin:/bin" },
    stdio: ["pipe", "ignore", "ignore"],
  });
  shell.on("error", () => {});
  shell.stdin?.on("error", () => {});
  return shell;
}

/** Every process below this one, also those that a task's own code started. */
export function descendants(): number[] {
  const rows = processTable() ?? [];
  const family = [process.pid];
  for (const parent of family) family.push(...rows.filter((row) => row.parent === parent).map((row) => row.pid));
  return family.slice(1);
}

/** The value that the nearest ancestor has for a variable which was not passed down to this process. Only on Linux. */
export function ancestorsVariable(name: string): string | undefined {
  for (let pid = process.ppid; pid > 1; pid = Number(statFields(pid)[1])) {
    const pairs = orNothing(() => readFileSync(`/proc/${pid}/environ`, "utf8"))?.split("\0");
    const value = pairs?.find((pair) => pair.startsWith(`${name}=`))?.slice(name.length + 1);
    if (value) return value;
  }
  return undefined;
}

export function endDescendants(): void {
  for (const pid of descendants()) orNothing(() => process.kill(pid, "SIGKILL"));
}

const GUARD = `read -r _
for signal in TERM KILL; do
  kill -s $signal -- "-$1"
  for file in $(grep -lsF "$2" /proc/[0-9]*/environ); do file=\${file#/proc/}; kill -s $signal "\${file%/environ}"; done
  [ $signal = KILL ] || sleep 1
done`;

function processTable(): ProcessRow[] | undefined {
  if (process.platform === "linux") {
    return orNothing(() => readdirSync("/proc"))?.flatMap((name) => {
      const fields = /^\d+$/.test(name) ? statFields(Number(name)) : [];
      if (fields.length === 0 || fields[0] === "Z" || fields[0] === "X") return [];
      return { pid: Number(name), parent: Number(fields[1]), group: Number(fields[2]), started: Number(fields[19]) };
    });
  }
  if (process.platform === "win32") return undefined;
  const columns = ["-A", "-o", "pid=,ppid=,pgid=,stat=,lstart="];
  const ps = spawnSync("/bin/ps", columns, { encoding: "utf8", env: { LC_ALL: "C" } });
  if (ps.status !== 0) return undefined;
  return ps.stdout.split("\n").flatMap((line) => {
    const [pid, parent, group, state, ...date] = line.trim().split(/\s+/);
    // `ps` lists itself, as a child of this process.
    if (state === undefined || state.startsWith("Z") || Number(pid) === ps.pid) return [];
    return { pid: Number(pid), parent: Number(parent), group: Number(group), started: Date.parse(date.join(" ")) };
  });
}

/** The fields of Linux's /proc/PID/stat that follow the program's name. */
function statFields(pid: number): string[] {
  const stat = orNothing(() => readFileSync(`/proc/${pid}/stat`, "latin1"));
  return stat ? stat.slice(stat.lastIndexOf(")") + 2).split(" ") : [];
}
