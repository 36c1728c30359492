import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { makeTemporaryDirectory } from "../../src/core/fs/temporary-directory.ts";
import { isAbandoned, ownerTag } from "../../src/core/process/owner-tag.ts";
import { temporaryDirectory } from "../support/project.ts";

const ofDeadProcess = () => ownerTag().replace(/^\d+/, spawnSync(process.execPath, ["-v"]).pid);

test("a tag is abandoned once its process has ended", () => {
  expect([ownerTag(), ofDeadProcess(), "nonsense"].map(isAbandoned)).toEqual([false, true, true]);
});

test.runIf(process.platform === "linux")("a later process with the same id is not a tag's owner", () => {
  expect(isAbandoned(ownerTag().replace(/-.{6}/, "-abcdef"))).toBe(true);
});

test("making a temporary directory clears those of dead processes, and no other", () => {
  const live = makeTemporaryDirectory("scratch", temporaryDirectory());
  expect(statSync(live).mode & 0o777).toBe(0o700);
  const dead = basename(live).replace(/\d+-[0-9a-f]+$/, ofDeadProcess());
  const kept = [basename(live), dead.replace(/scratch-.{6}/, "scratch-abcdef"), "flowtape-notes"];
  const parent = temporaryDirectory();
  for (const name of [dead, ...kept]) mkdirSync(join(parent, name, "inside"), { recursive: true });
  const made = makeTemporaryDirectory("agent", parent);
  expect(readdirSync(parent).sort()).toEqual([...kept, basename(made)].sort());
});
