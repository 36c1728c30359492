import { execFileSync } from "node:child_process";

export function processesNaming(text) {
  const lines = execFileSync("ps", ["-A", "-ww", "-o", "stat=,args="], { encoding: "utf8" }).split("\n");
  return lines.filter((line) => line.includes(text) && !line.trim().startsWith("Z"));
}
