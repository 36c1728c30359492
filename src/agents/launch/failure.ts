import { clip } from "../../core/text.ts";
import type { AgentReply } from "../agent.ts";

export type Failure = Pick<AgentReply, "stop" | "code"> & { reason: string };

const STATUS = /(?:^|\bstatus(?:[ _]?code)?\W{1,3}|\bHTTP |\bAPI Error: |"code":\s*)([45]\d\d)\b/i;
const RATE_LIMIT =
  /rate[ _-]?limit|too many requests|usage limit|hit your (\w+ )?limit|resource_exhausted|insufficient_quota|quota exceeded|(exceeded|exhausted) your|overloaded|credit balance is too low/i;
const REFUSED_KEY =
  /(invalid|incorrect|missing|no) (x-)?api[ _-]?key|api[ _]key (is )?(not valid|invalid|missing|expired)|not logged in|unauthori[sz]ed|unauthenticated|authentication[ _](failed|required|error)|(log|sign) ?in again/i;
/**
 * Two providers report a bad key or an empty balance with status 400. These words, near the start of the message,
 * identify that.
 */
const DESPITE_400 = /^.{0,120}?(API key not valid|API key expired|credit balance is too low)/is;

/** Tells a rate limit, a refused key and a timeout from other failures, by the HTTP status or else by the wording. */
export function classify(message: string, knownStatus?: number): Failure {
  const reason = clip(message.trim(), 4000);
  const status = knownStatus ?? Number(STATUS.exec(reason)?.[1] ?? 0);
  // A 4xx error may quote the request. Its wording is therefore not searched, or a prompt that says "rate limit" would
  // count as one.
  const isRefusal = (status > 0 && status < 500) || /invalid_request_error|\bflowtape: /.test(reason);
  const wording = isRefusal ? (DESPITE_400.exec(reason)?.[1] ?? "") : reason;
  if ([402, 429, 529].includes(status) || RATE_LIMIT.test(wording)) return { stop: "rate_limited", reason };
  if ([401, 403].includes(status) || REFUSED_KEY.test(wording)) {
    return {
      stop: "error",
      code: "refused_key",
      reason: `${reason}\n  log in with the agent's program, or check its key`,
    };
  }
  if ([408, 504].includes(status) || /timed out|\btimeout\b/i.test(wording)) return { stop: "timeout", reason };
  return { stop: "error", reason };
}
