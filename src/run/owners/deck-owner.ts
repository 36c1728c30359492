import type { Remedies } from "../../context/run-context.ts";
import type { Deck } from "../../tape/deck.ts";
import type { DeckRun, Manifest } from "../../tape/format.ts";
import type { Run } from "../create-run.ts";
import type { DeckUsage } from "../deck/usage.ts";
import type { Plan } from "../plan/plan.ts";
import { commandOwner } from "./command/owner.ts";
import { flowOwner } from "./flow/owner.ts";
import { testOwner } from "./test/owner.ts";

/** A deck is recorded by a flow, a test file or a command. All that differs between the three is answered here. */
export interface DeckOwner {
  // What names a tape

  /** The key of the tape that holds the HTTP calls made outside any task. */
  trafficKey(plan: Plan): string;
  /** How a message names the code that makes those calls. */
  callerName(plan: Plan): string;

  // What a whole run is

  /** The run loads the user's modules itself, and has not begun until they have loaded. */
  readonly loadsFlow: boolean;
  /** No other run uses the workspace meanwhile, so a change that no task declared is this run's. */
  readonly ownsWorkspace: boolean;
  /** Tapes reach the deck only once the whole run has passed, and not as each task ends. */
  readonly storesOnlyIfPassed: boolean;
  /** Other processes add to the same traffic tape, so a recording keeps the exchanges that it did not make. */
  readonly sharesTrafficTape: boolean;
  /** What `deck.json` keeps so that flowtape can repeat the run by itself. Undefined where it cannot. */
  describeRun?(run: Run, kwargs: unknown): DeckRun;

  // How to record again

  /** `recorded` is the deck's own run, whose kwargs and flags a proposed command need not repeat. */
  remedies(plan: Plan, recorded: DeckRun | undefined): Remedies;

  // What is stale

  /** What the last run used. Absent where a replay tells that. */
  lastUsage?(deck: Deck, runsDirectory: string): DeckUsage | undefined;
  /** The status of a tape that no run has reached, while it is not known what a whole run uses. */
  readonly unreachedStatus: "fresh" | "unknown";
  /** Why it is not known what a whole run uses. */
  readonly whyNotWhole: string;
}

const OWNERS = { flow: flowOwner, test: testOwner, command: commandOwner };

/** Takes a plan's subject, or a deck's manifest. A deck that has lost its manifest is taken for a flow's. */
export function ownerOf(described: Pick<Manifest, "type"> | undefined): DeckOwner {
  return OWNERS[described?.type ?? "flow"];
}
