/** The first global setup, whose teardown comes last. */
export { sealGlobally as setup, unsealGlobally as teardown } from "./global-seal.ts";
