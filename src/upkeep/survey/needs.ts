/** What would make a tape right again. */
import { FETCH_COMMAND } from "../../tape/damage.ts";
import { FAILING } from "./statuses.ts";
import type { Standing } from "./survey.ts";

export function needsRecording(standing: Standing): boolean {
  return (FAILING.includes(standing.status) || standing.status === "expired") && !needsFetching(standing);
}

/** A Git LFS pointer stands for content that has been paid for already. */
export function needsFetching({ status, problem }: Standing): boolean {
  return status === "corrupt" && problem?.includes(FETCH_COMMAND) === true;
}
