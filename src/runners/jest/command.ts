import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import * as vm from "node:vm";
import { isMainThread } from "node:worker_threads";
import { orNothing } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { lazy } from "../../core/memo.ts";
import { flagsIn, launcher, nodeFlags, portable, without } from "../started-with.ts";
import type { JestProject, JestRun } from "./jest-types.ts";

/** The flags that choose tests, or say how one run is spread, watched or reported. Jest takes `--a-b` for `--aB`. */
const OF_ONE_RUN =
  /^([befiotuw]|all|bail|changed.*|ci|(collect-?)?coverage.*|colors?|filter|find.*|json|last.*|max-?workers|only.*|output.*|reporters|run-?(in|tests).*|(select|ignore)-?projects|shard|silent|test-?(name|path)-?patterns?|update.*|verbose|watch(-?all)?)$/i;
const VM_MODULES = "--experimental-vm-modules";

/** The words that run one file as this run does, when they are typed in the directory `from`. */
export function jestCommand(project: JestProject, run: JestRun, path: string, from: string): string[] {
  const line = mainCommandLine();
  const at = line.findIndex((word) => /(^|[\\/])jest(\.js)?$/.test(word));
  // Another program may have started Jest, and its flags are not Jest's.
  const [ofNode, words] = at < 0 ? [[], []] : [line.slice(0, at), line.slice(at + 1)];
  const loading = nodeFlags(ofNode).filter((flag) => flag !== VM_MODULES);
  const flags = flagsIn(words, (word) => !run.nonFlagArgs?.includes(word));
  const name = project.displayName?.name;
  return [
    ...("SourceTextModule" in vm ? [`NODE_OPTIONS=${VM_MODULES}`] : []),
    ...portable(launcher("jest", line[at] as string, loading), project.cwd, from),
    ...["--runTestsByPath", shownPath(path, from)],
    ...portable(without(OF_ONE_RUN, flags), project.cwd, from),
    ...(name === undefined ? [] : ["--selectProjects", name]),
  ];
}

/** Jest tells its workers neither its flags nor the path of its config. Only the preset loads early enough to pass them on. */
const mainCommandLine = lazy((): string[] => {
  if (!process.argv[1]?.includes("jest-worker")) return [...process.execArgv, ...process.argv.slice(1)];
  if (process.env.FLOWTAPE_JEST_WORDS) return JSON.parse(process.env.FLOWTAPE_JEST_WORDS);
  const pid = String(isMainThread ? process.ppid : process.pid);
  const read = () =>
    process.platform === "linux"
      ? readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").slice(0, -1)
      : execFileSync("ps", ["-ww", "-o", "args=", "-p", pid], { encoding: "utf8" }).trim().split(" ");
  return orNothing(read) ?? [];
});
