/** Under `flowtape accept -- COMMAND`, the tests pair their requests with old answers, and leave their offers in a directory. */

import { appendFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { threadId } from "node:worker_threads";
import { pathWithin } from "../../core/fs/paths.ts";
import { unobserved } from "../../core/process/activity.ts";
import type { AcceptRequest } from "../../replay/choose/policy.ts";
import type { Plan } from "../plan/plan.ts";
import type { RunResult } from "../report.ts";
import { acceptingTests } from "./accepting-tests.ts";
import { type Offer, offersOf } from "./offers.ts";

/** What a run's plan needs so that its tapes take today's requests. */
export function acceptingPlan(accepts: AcceptRequest, mayStartPrograms: boolean): Pick<Plan, "accepts" | "refresh"> {
  return { accepts, refresh: { all: false, keys: [], kinds: [], check: true, mayStartPrograms } };
}

/** The plan of a test or a command as `accept` wants it. Its tasks are in no copy, so they start no program. */
export function underAccept(plan: Plan): Plan {
  const asked = acceptingTests;
  const isAsked = asked && plan.deck !== undefined && pathWithin(asked.decks, plan.deck) !== undefined;
  return isAsked ? { ...plan, ...acceptingPlan(asked.request, false) } : plan;
}

/** Every run that took part leaves a file, also with no offer. `failure` is set for one that did not pass. */
export function leaveOffers({ accepts, deck }: Plan, result: RunResult, failure: string | undefined): void {
  const directory = acceptingTests?.offers;
  if (!directory || !accepts || deck === undefined) return;
  const offers = serialize(offersOf(deck, result, failure));
  unobserved(() => appendFileSync(join(directory, `${process.pid}-${threadId}`), `${offers.toString("base64")}\n`));
}

/** Undefined if no run took part. A kill may have cut a file's last line short, and that line is left out. */
export function readOffers(directory: string): Offer[] | undefined {
  const files = readdirSync(directory).map((name) => readFileSync(join(directory, name), "utf8"));
  const lines = files.flatMap((text) => text.split("\n").slice(0, -1));
  return files.length > 0 ? lines.flatMap((line) => deserialize(Buffer.from(line, "base64"))) : undefined;
}
