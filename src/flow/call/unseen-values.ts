/** A task's code can read values that no fingerprint sees, and a replay would then answer for other values in silence. */
import { unseenVariables } from "../../fingerprint/code/source.ts";
import type { Definition } from "../declare/definition.ts";

declare module "../../core/scope.ts" {
  interface Scope {
    /** False while the flow's modules load. */
    readonly isUnderWay?: () => boolean;
  }
}

/** A task with `outsideState` gets no warning, since its author has said what it depends on. */
export function unseenValues({ kind, options, site, isLate }: Definition): string[] {
  if (options.outsideState) return [];
  const { enclosed, assigned } = unseenVariables(kind, site);
  // A factory that runs while its module loads gets arguments that are written in the code, which is hashed whole.
  return [...new Set([...(isLate ? enclosed : []), ...assigned])].sort();
}

export function unseenValuesWarning(definition: Definition): string | undefined {
  const { kind } = definition;
  const names = unseenValues(definition);
  if (names.length === 0) return undefined;
  return `${kind} uses ${names.join(", ")}, which the run sets and no fingerprint holds, so its tape stays fresh when that changes\n  pass it in the params, or add outsideState: a function that returns what the answer depends on`;
}
