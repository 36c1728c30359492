/** The last global setup, whose teardown comes first. */
import type { TestProject } from "vitest/node";
import { sealGlobally, unsealGlobally } from "./global-seal.ts";

export function setup(project: TestProject): () => void {
  unsealGlobally();
  return () => sealGlobally(project);
}
