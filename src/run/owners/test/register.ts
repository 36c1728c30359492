/**
 * `node --import flowtape/register`: puts interception in place before any client takes hold of `fetch`. In a replay it
 * also seals the whole process, so that a client can be made without a key and code outside `withTape` cannot spend.
 */

import { messageOf } from "../../../core/errors.ts";
import { printFailure } from "../../../core/process/fail-process.ts";
import { intercept } from "../../../http/intercept/intercept.ts";
import { sealIfReplaying } from "./early-seal.ts";

try {
  intercept();
  sealIfReplaying();
} catch (error) {
  printFailure(messageOf(error));
  process.exit(2);
}
