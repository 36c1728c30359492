import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const here = fileURLToPath(new URL(".", import.meta.url));

/** Installs the pinned test runners, unless they are there, and gives their `node_modules`. */
export function installRunners() {
  const stamp = join(here, "node_modules/.installed");
  const wanted = readFileSync(join(here, "package-lock.json"), "utf8");
  if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== wanted) {
    execFileSync("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], {
      cwd: here,
      stdio: "inherit",
    });
    writeFileSync(stamp, wanted);
  }
  // Mocha looks for a module that it must require beside itself, where a project would have flowtape.
  if (!existsSync(join(here, "node_modules/flowtape")))
    symlinkSync(join(here, "../../.."), join(here, "node_modules/flowtape"), "junction");

  return join(here, "node_modules");
}
