import { oneRemedy } from "../../../context/run-context.ts";
import { readUsage } from "../../deck/usage.ts";
import type { Plan, ScopedSubject } from "../../plan/plan.ts";
import type { DeckOwner } from "../deck-owner.ts";

const subjectOf = (plan: Plan) => plan.subject as ScopedSubject;

/** A test file's deck has a tape for each test. Only the user's test runner can run it. */
export const testOwner: DeckOwner = {
  trafficKey: (plan) => subjectOf(plan).scope,
  callerName: (plan) => subjectOf(plan).scope,
  loadsFlow: false,
  ownsWorkspace: false,
  storesOnlyIfPassed: true,
  sharesTrafficTape: false,
  remedies(plan) {
    const subject = subjectOf(plan);
    return { ...oneRemedy(() => subject.remedy), fromStart: subject.fromStart };
  },
  lastUsage: (deck, runsDirectory) => readUsage(deck.directory, runsDirectory),
  unreachedStatus: "fresh",
  whyNotWhole: "no whole, passing run has told what it uses",
};
