import { spawnSync } from "node:child_process";
import { CLI } from "../../support/project.ts";

const canUnshare = (...args) => spawnSync("unshare", args).status === 0;

/** Permissions do not hold root back, so these tests mount, in a namespace that nothing else sees. */
export const CAN_MOUNT = canUnshare("-rm", "mount", "-t", "tmpfs", "none", "/tmp");
export const CAN_RENUMBER = canUnshare("-rmpf", "--mount-proc", "true");

/** Runs a shell script in the site, in new namespaces. In it, `flowtape` is the CLI. */
export function inNamespace(site, script, { env = {}, flags = [] } = {}) {
  const shell = ["sh", "-ec", `flowtape() { "$NODE" "$CLI" "$@" --json; }\n${script}`];
  const all = { ...site.env, NODE: process.execPath, CLI, ...env };
  return site.start("unshare", ["-rm", ...flags, ...shell], { env: all }).ended;
}
