import type { TestProject } from "vitest/node";
import { badOptions } from "../../core/errors.ts";
import { SETTINGS } from "./settings.ts";

/**
 * Stops the run if a project lacks the plugin. Vitest does not pass the root's plugins on, so its tests would spend
 * unnoticed.
 */
export function setup({ vitest }: TestProject): void {
  const untaped = vitest.projects.filter(
    (one) => !(SETTINGS in one.getProvidedContext()) && !one.config.browser.enabled,
  );
  if (untaped.length === 0) return;
  const names = untaped.map(({ name }) => name).join(", ");
  throw badOptions(
    `the flowtape plugin of the root config does not reach these projects: ${names}`,
    "give each `extends: true` or its own plugins: [flowtape()]\n  to leave a project untaped, move the plugin from the root to the other projects",
  );
}
