import type { RunContext } from "../../context/run-context.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import type { Source } from "../../core/types/task-result.ts";
import { encodeValue } from "../../fingerprint/values.ts";
import { deadBranches } from "../../workspace/dead-branches.ts";
import { Pattern } from "../../workspace/patterns.ts";
import type { InputFiles } from "../../workspace/workspace.ts";
import type { Prepared } from "./prepare.ts";

/** For a task that really runs. The returned function reports the params and the inputs that changed meanwhile. */
export function watchInputs(
  run: RunContext,
  prepared: Prepared,
  params: unknown,
  inputs: InputFiles | undefined,
  source: Source,
): () => void {
  const { key, kind } = prepared.context;
  const { options } = prepared.definition;
  const absent = source === "live" && inputs ? absentInputs(prepared, inputs) : [];
  for (const glob of absent) run.warn(`${kind}: no file matches "${glob}" in its inputs`);
  // A played task leaves the caller's objects as they were, so a flow that relies on a task to fill them in would replay
  // wrongly.
  const isTaped = source === "live" && run.deck && !("alwaysRun" in options && options.alwaysRun);
  const paramsText = () => JSON.stringify(unlessError(orError(() => encodeValue(params, "params"))));
  const before = isTaped && params instanceof Object && paramsText();
  return () => {
    if (before && paramsText() !== before)
      run.fail(
        `${key}: its params changed while it ran, which a replay would not repeat\n  work on a copy, as from structuredClone(params), and return what the flow needs`,
      );
    const moved = inputs?.changedSince().filter((path) => !prepared.changes.matches(path)) ?? [];
    if (moved.length === 0) return;
    run.warn(
      `${key}: its input ${moved.join(", ")} changed while it ran, so its tape may not match\n  declare the path in the changes of the task that writes it`,
    );
  };
}

/** The `inputs` globs that match no file, and so are probably mistyped. Those that the task may create are left out. */
export function absentInputs({ inputs, changes }: Prepared, { hashes }: InputFiles): string[] {
  const paths = [...hashes.keys()];
  return inputs.included
    .flatMap((pattern) => [pattern, ...deadBranches(pattern.glob, paths).map((glob) => new Pattern(glob))])
    .filter((pattern) => !hashes.has(pattern.base) && !paths.some((path) => pattern.matches(path)))
    .filter((pattern) => !changes.included.some((change) => change.canOverlap(pattern)))
    .map(({ glob }) => glob);
}
