/** What would make a tape right again. */

import { FAILING } from "./statuses.ts";
import type { Finding } from "./survey.ts";

export function needsRecording(standing: Finding): boolean {
  return (FAILING.includes(standing.status) || standing.status === "expired") && !needsFetching(standing);
}

/** A Git LFS pointer stands for content that has been paid for already. */
export function needsFetching({ status, isLfsPointer }: Finding): boolean {
  return status === "corrupt" && isLfsPointer === true;
}
