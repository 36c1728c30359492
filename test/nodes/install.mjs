import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const canInstallNodes = () => !spawnSync("micromamba", ["--version"]).error;

/** The path of a Node of this major version: the one that is running, or else conda-forge's build. */
export function installNode(major) {
  if (process.versions.node.startsWith(`${major}.`)) return process.execPath;
  const holder = join(tmpdir(), "flowtape-nodes");
  const prefix = join(holder, major);
  if (!existsSync(join(prefix, "bin/node"))) {
    // Two lanes may want it at once, so it is linked only when it is whole. It cannot move: its programs hold its path.
    mkdirSync(holder, { recursive: true });
    const own = join(mkdtempSync(join(holder, "build-")), major);
    execFileSync("micromamba", ["create", "-q", "-y", "-p", own, "-c", "conda-forge", `nodejs=${major}`], {
      stdio: "inherit",
    });
    if (!existsSync(prefix)) symlinkSync(own, prefix);
  }
  return join(prefix, "bin/node");
}
