import { UsageError } from "../core/errors.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { checkStrike, type Fault, parseFault } from "../core/types/fault.ts";
import { flowScope } from "../flow/flow-scope.ts";

export interface FaultOptions {
  /** Which call it strikes, from 1. Default: the next. */
  call?: number;
  /** The task whose call it strikes. With no `call`, it fails that task's first attempt. */
  key?: string;
}

/** Inside a taped test: makes one call fail as a provider would. The test fails if the fault strikes nothing. */
export function fault(name: Fault, options: FaultOptions = {}): void {
  const { call, key, ...unknown } = options;
  const isNumber = call === undefined || (Number.isInteger(call) && call > 0);
  if (typeof options !== "object" || !isNumber || Object.keys(unknown).length > 0)
    throw new UsageError(
      "bad_fault",
      "fault takes a call, from 1, and a task's key",
      'write: fault("truncate", { call: 2 })',
    );
  const strike = checkStrike({
    key,
    call: call ?? (key === undefined ? "next" : undefined),
    fault: parseFault(String(name)),
  });
  const { group, inspector } = flowScope.current() ?? {};
  if (group) group.run.faults.add(strike);
  else if (!inspector)
    throw new UsageError(
      "bad_fault",
      "fault was called outside a taped test",
      `call it in the test's body, with flowtape set up: ${FLOWTAPE} init`,
    );
}
