// Runs every benchmark, one after another, since each needs the machine to itself.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

for (const name of ["runners", "flows", "upkeep", "commands", "observing", "forks", "http", "relay", "view"])
  execFileSync(process.execPath, [fileURLToPath(new URL(`${name}.mjs`, import.meta.url))], { stdio: "inherit" });
