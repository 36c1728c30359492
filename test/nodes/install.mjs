import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const canInstallNodes = () => !spawnSync("micromamba", ["--version"]).error;

/** The path of a Node of this major version: the one that is running, or else conda-forge's build. */
export function installNode(major) {
  if (process.versions.node.startsWith(`${major}.`)) return process.execPath;
  const holder = join(tmpdir(), "flowtape-nodes");
  const prefix = join(holder, major);
  if (!existsSync(join(prefix, "bin/node"))) {
    // Two lanes may want it at once, so it is moved into place only when it is whole.
    mkdirSync(holder, { recursive: true });
    const staging = mkdtempSync(join(holder, "staging-"));
    try {
      const create = ["create", "-q", "-y", "-p", join(staging, major), "-c", "conda-forge", `nodejs=${major}`];
      execFileSync("micromamba", create, { stdio: "inherit" });
      if (!existsSync(prefix)) renameSync(join(staging, major), prefix);
    } finally {
      rmSync(staging, { recursive: true, force: true });
    }
  }
  return join(prefix, "bin/node");
}
