import { FlowtapeError } from "../../core/errors.ts";
import { currentScope } from "../../core/scope.ts";

/** Ends the run, ok, at a stop where a person takes over. Catching what it throws does not carry the run on. */
export function halt(name: string): never {
  const { flow, group } = currentScope() ?? {};
  if (group?.parent && !flow) {
    throw new FlowtapeError(
      "halt_in_task",
      `halt("${name}") was called inside ${group.parent.key}, where a replay would not reach it\n  return a value, and halt in the flow`,
    );
  }
  flow?.halt(name);
  throw new FlowtapeError("halted", `the flow halted at ${name}`);
}
