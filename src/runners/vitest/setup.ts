/**
 * Vitest runs this before each test file. Nothing else loads it, so it may wait at its top level. Each of its imports costs
 * a message to Vitest's main process, so it has few.
 */
import * as vitest from "vitest";
import { tapeFile } from "./tasks.ts";

if (!(await tapeFile(vitest))) {
  // Later versions lack this module, so Vite must not look for it beforehand.
  const runners = "vitest/runners";
  const { extendRunner } = await import("./older-runner.ts");
  extendRunner((await import(/* @vite-ignore */ runners)).VitestTestRunner.prototype);
}
