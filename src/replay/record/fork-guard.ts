import { tmpdir } from "node:os";
import type { RunContext } from "../../context/run-context.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { pathWithin } from "../../core/fs/paths.ts";
import { withoutPossibleSecrets } from "../../core/process/shown-command.ts";
import { clip } from "../../core/text.ts";
import { changesBetween } from "../../workspace/capture/tree.ts";

/** In a fork the process's own directory does not move, so a relative path leads to the workspace around it. */
export class ForkGuard {
  readonly #run: RunContext;
  readonly #key: string;
  readonly #refuse: (problem: string) => void;
  readonly #callers: RunContext[] = [];
  #outside: { caller: RunContext; stamps: Map<string, number>; at: number } | undefined;

  /** `refuse` fails the attempt, even if its code goes on. */
  constructor(run: RunContext, key: string, refuse: (problem: string) => void) {
    this.#run = run;
    this.#key = key;
    this.#refuse = refuse;
    for (let inner = run; inner.fork; inner = inner.fork.caller) this.#callers.push(inner.fork.caller);
  }

  #callerOf(absolute: string): [RunContext, path: string] | undefined {
    for (const caller of this.#callers) {
      const { root } = caller.workspace;
      const path = pathWithin(root, absolute);
      const isTemporary = pathWithin(root, tmpdir()) !== undefined && pathWithin(tmpdir(), absolute) !== undefined;
      if (
        path !== undefined &&
        !isTemporary &&
        !caller.workspace.isReserved(path) &&
        !/(^|\/)node_modules(\/|$)/.test(path)
      )
        return [caller, path];
    }
    return undefined;
  }

  #problem(how: string, path: string): string {
    return `${how} ${path} outside its fork ${this.#run.fork?.name}\n  in a fork, build each path from the task's cwd, and pass that cwd to each command`;
  }

  write(absolute: string): void {
    const [, path] = this.#callerOf(absolute) ?? [];
    if (!path) return;
    const problem = this.#problem("it tried to write", path);
    this.#refuse(problem);
    throw new FlowtapeError("outside_fork", problem);
  }

  /** What a program writes cannot be prevented, so it is looked for afterwards. */
  program(words: string[], cwd: string): void {
    const [caller] = this.#callerOf(cwd) ?? [];
    if (!caller) return;
    this.#outside ??= { caller, stamps: caller.workspace.survey(), at: performance.now() };
    if (words.some((word) => word.includes(this.#run.workspace.root))) return;
    const line = clip(
      withoutPossibleSecrets(this.#run.codec.text((words[1] === "-c" ? words.slice(2) : words).join(" "))),
      60,
    );
    this.#run.warn(
      `${this.#key} ran \`${line}\` outside its fork\n  to run it on the fork's files, pass the task's cwd`,
    );
  }

  end(): void {
    if (!this.#outside) return;
    const { caller, stamps, at } = this.#outside;
    const changed = Object.values(changesBetween(stamps, caller.workspace.survey())).flat();
    const isOthers = (path: string) =>
      (caller.observer.files.writerOf(path)?.at ?? 0) > at || caller.workspace.isFetched(path);
    const path = caller.history.isWatched ? undefined : changed.find((one) => !isOthers(one));
    if (path !== undefined) this.#refuse(this.#problem("a program that it ran wrote", path));
  }
}
