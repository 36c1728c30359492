/** A task's code can read values that no fingerprint sees, and a replay would then answer for other values in silence. */
import { unseenVariables } from "../../fingerprint/code/source.ts";
import type { Definition } from "../declare/definition.ts";

declare module "../../core/scope.ts" {
  interface Scope {
    /** False while the flow's modules load. */
    readonly isUnderWay?: () => boolean;
  }
}

const CONSEQUENCE = "so its tape stays fresh when that changes";

/** An `outsideState` shows that the author has said what the task depends on. */
export function unseenValuesWarning({ kind, options, site, isLate }: Definition): string | undefined {
  if (options.outsideState) return undefined;
  const { enclosed, assigned } = unseenVariables(kind, site);
  // What a factory is given while its module loads stands in the code, all of which then counts.
  const names = [...new Set([...(isLate ? enclosed : []), ...assigned])].sort();
  if (names.length === 0) return undefined;
  return `${kind} uses ${names.join(", ")}, which the run sets and no fingerprint holds, ${CONSEQUENCE}\n  pass it in the params, or add outsideState: a function that returns what the answer depends on`;
}

export function isUnseenValuesWarning(message: string): boolean {
  return message.includes(CONSEQUENCE);
}
