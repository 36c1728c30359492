import type { Exit } from "../../core/process/child-process.ts";
import { failureLines } from "../../core/process/failure-lines.ts";
import { clip } from "../../core/text.ts";
import type { AgentReply } from "../agent.ts";

export type Failure = Pick<AgentReply, "stop" | "code"> & { reason: string };

const STATUS = /(?:^|\bstatus(?:[ _]?code)?\W{1,3}|\bHTTP |\bAPI Error: |"code":\s*)([45]\d\d)\b/i;
const RATE_LIMIT =
  /rate[ _-]?limit|too many requests|usage limit|hit your (\w+ )?limit|resource_exhausted|insufficient_quota|quota exceeded|(exceeded|exhausted) your|credit balance is too low|limit reached\W+resets|out of (extra usage|credits)|spend cap/i;
const OVERLOADED = /overloaded|at capacity|high demand|no capacity/i;
const REFUSED_KEY =
  /(invalid|incorrect|missing|no) (x-)?api[ _-]?key|api[ _]key (is )?(not valid|invalid|missing|expired)|not logged in|unauthori[sz]ed|unauthenticated|authentication[ _](failed|required|error)|(log|sign) ?in again/i;
/**
 * Some providers report a bad key, an empty balance or a used-up subscription with status 400 or 403. These words, near
 * the start of the message, identify that.
 */
const DESPITE_400 =
  /^.{0,160}?(API key not valid|API key expired|credit balance is too low|out of extra usage|(reached|hit) your (\w+ ){0,2}usage limit)/is;

/** Whether an error with this HTTP status says that the provider has no room for the request now. */
export function isOutOfCapacity(status: unknown, message: string): boolean {
  return status === 429 || status === 529 || (status === 503 && OVERLOADED.test(message));
}

/** Tells a rate limit, a refused key and a timeout from other failures, by the HTTP status or else by what the agent printed. */
export function classify(message: string, knownStatus?: number): Failure {
  const reason = clip(message.trim(), 4000);
  const status = knownStatus ?? Number(STATUS.exec(reason)?.[1] ?? 0);
  // A 4xx error may quote the request. Its wording is therefore not searched, or a prompt that says "rate limit" would
  // count as one.
  const isRefusal = (status > 0 && status < 500) || reason.includes("invalid_request_error");
  const wording = isRefusal ? (DESPITE_400.exec(reason)?.[1] ?? "") : reason;
  if (status === 402 || isOutOfCapacity(status, reason) || RATE_LIMIT.test(wording) || OVERLOADED.test(wording)) {
    return { stop: "rate_limited", reason };
  }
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

/** How a program ended, with what it printed on stderr or, if that is nothing, in `otherOutput`. */
export function exitReason(
  name: string,
  { code, signal, stderr }: Exit & { stderr: string },
  otherOutput = "",
): string {
  const cause = failureLines(stderr) || failureLines(otherOutput);
  return `${name} ${code === null ? `was ended by ${signal}` : `exited with code ${code}`}${cause && `: ${cause}`}`;
}
