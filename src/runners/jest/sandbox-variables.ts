import type { Undo } from "../../http/patch.ts";

/**
 * Jest gives each file a copy of `process.env`. This makes that copy the worker's own too, until the undo. So the seal's
 * placeholders reach the tests, and a key or a base URL that a test sets is known to flowtape.
 */
export function shareEnvironment(sandbox: Pick<NodeJS.Process, "env">): Undo {
  const original = Object.getOwnPropertyDescriptor(process, "env") as PropertyDescriptor;
  Object.defineProperty(process, "env", {
    configurable: true,
    enumerable: true,
    get: () => sandbox.env,
    set(replacement) {
      sandbox.env = replacement;
    },
  });
  return () => void Object.defineProperty(process, "env", original);
}
