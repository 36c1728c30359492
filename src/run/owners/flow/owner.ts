import { messageOf, UsageError } from "../../../core/errors.ts";
import { shownPath } from "../../../core/fs/paths.ts";
import type { DeckRun } from "../../../tape/format.ts";
import type { Run } from "../../create-run.ts";
import { entryText } from "../../plan/entry.ts";
import type { FlowSubject } from "../../plan/plan.ts";
import type { DeckOwner } from "../deck-owner.ts";
import { flowRemedies } from "./remedies.ts";

/** A flow's deck is one run of it. `deck.json` says how to repeat that run, so flowtape can check it by replaying. */
export const flowOwner: DeckOwner = {
  trafficKey: () => "flow",
  callerName: ({ name }) => `the body of ${name}`,
  loadsFlow: true,
  ownsWorkspace: true,
  storesOnlyIfPassed: false,
  sharesTrafficTape: false,
  describeRun,
  remedies: flowRemedies,
  unreachedStatus: "unknown",
  whyNotWhole: "its replay does not reach the end",
};

function describeRun({ plan, codec, openDeck }: Run, kwargs: unknown): DeckRun {
  const { project, config } = plan;
  const { entry, isInner } = plan.subject as FlowSubject;
  const earlier = openDeck?.manifest?.run;
  const earlierEntry = earlier?.flow === plan.name ? earlier.entry : null;
  const run: DeckRun = {
    flow: plan.name,
    entry: entry ? entryText(entry, project) : earlierEntry,
    config: typeof config === "string" ? shownPath(config, project) : null,
    workspace: plan.fixture ?? null,
    git: plan.git,
    agent: plan.agent && codec.redactor.text(plan.agent),
    model: plan.model && codec.redactor.text(plan.model),
  };
  if (isInner) Object.assign(run, { entry: null, config: null });
  try {
    return { ...run, kwargs: codec.encode(kwargs, "kwargs") };
  } catch (error) {
    if (openDeck) throw new UsageError("bad_kwargs", messageOf(error));
    // A live run goes on with kwargs that cannot be stored. It just cannot be repeated from its run directory.
    return { ...run, entry: null };
  }
}
