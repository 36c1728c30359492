import { oneRemedy, type Remedies } from "../../../context/run-context.ts";
import { shownPath } from "../../../core/fs/paths.ts";
import { flag, shellCommand } from "../../../core/process/shell.ts";
import { plainJson } from "../../../fingerprint/values.ts";
import type { DeckRun } from "../../../tape/format.ts";
import { entryText } from "../../plan/entry.ts";
import type { FlowSubject, Plan } from "../../plan/plan.ts";
import { runScope } from "../../run-scope.ts";

/** The commands that record a flow's deck. */
export function flowRemedies(plan: Plan, recorded: DeckRun | undefined): Remedies {
  const { config, fixture } = plan;
  const subject = plan.subject as FlowSubject;
  const outer = subject.isInner ? runScope.current()?.run?.remedies : undefined;
  if (outer) return { ...oneRemedy(outer.inside), withKwargs: outer.withKwargs };

  const deck = plan.deck === undefined ? undefined : shownPath(plan.deck);
  const entry = subject.entry ? `${shownPath(subject.entry.file)}:${subject.entry.name}` : recorded?.entry;
  const kwargs = JSON.stringify(plainJson(subject.kwargs?.value));
  const isOtherRun = subject.kwargs !== undefined && kwargs !== JSON.stringify(recorded?.kwargs ?? {});
  const isOtherAgent = plan.agent !== recorded?.agent;
  const otherRoute = [
    ...flag("--agent", isOtherAgent ? plan.agent : undefined),
    ...flag("--model", isOtherAgent || plan.model !== recorded?.model ? plan.model : undefined),
  ];
  const configFile = typeof config === "string" ? config : undefined;
  const isOtherConfig = configFile !== undefined && shownPath(configFile, plan.project) !== recorded?.config;
  const isOtherSetup =
    recorded !== undefined &&
    (otherRoute.length > 0 ||
      (fixture ?? null) !== recorded.workspace ||
      (isOtherConfig && recorded.config !== null) ||
      (subject.entry !== undefined && entryText(subject.entry, plan.project) !== recorded.entry));
  const needsConfigFlag = isOtherConfig && !/^flowtape\.config\./.test(shownPath(configFile));

  const recordMissing = (...more: string[]) => {
    if (plan.recordWith) return plan.recordWith;
    if (!entry) return `run it with the option recordMissing${more.length > 0 ? " and strict" : ""}`;
    return shellCommand(
      ...["flowtape", "run", entry, ...flag("--replay", deck), "--record-missing", ...more],
      ...flag("--kwargs", isOtherRun ? kwargs : undefined),
      ...otherRoute,
      ...flag("--config", needsConfigFlag ? shownPath(configFile) : undefined),
      ...flag("--workspace", fixture === recorded?.workspace ? undefined : fixture),
    );
  };
  return {
    // `rerecord` uses the deck's own kwargs and flags. If others made the tape stale, it would find nothing to do.
    again: (key) =>
      deck === undefined || ((isOtherRun || isOtherSetup) && entry)
        ? recordMissing("--strict")
        : shellCommand("flowtape", "rerecord", deck, ...flag("--key", key)),
    prove: () =>
      deck === undefined || !recorded?.entry || isOtherRun || isOtherSetup || plan.recordWith
        ? undefined
        : shellCommand("flowtape", "refresh", deck),
    missing: () => recordMissing(),
    inside: () => recordMissing("--strict"),
    withKwargs: entry && !plan.recordWith ? () => `${recordMissing("--strict")} --kwargs JSON` : undefined,
    goOn: () => {
      if (deck === undefined) return "a higher limit";
      if (plan.redo) return plan.redo.command ?? shellCommand("flowtape", "rerecord", deck);
      return plan.strict || plan.mode === "record" ? recordMissing("--strict") : recordMissing();
    },
  };
}
