/** What `flowtape accept -- COMMAND` asks of the tests that it runs. */
import type { AcceptRequest } from "../../replay/choose/policy.ts";

const VARIABLE = "FLOWTAPE_ACCEPT";

export interface AcceptingTests {
  /** Only the decks under this directory take part. */
  decks: string;
  offers: string;
  request: AcceptRequest;
}

/** Read as flowtape loads, since a test may replace `process.env`. */
export const acceptingTests: AcceptingTests | undefined = process.env[VARIABLE]
  ? JSON.parse(process.env[VARIABLE])
  : undefined;

export function acceptVariables(accepting: AcceptingTests): Record<string, string> {
  return { FLOWTAPE_MODE: "replay", [VARIABLE]: JSON.stringify(accepting) };
}

export function isUnderAccept(): boolean {
  return acceptingTests !== undefined;
}
