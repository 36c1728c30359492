import { writeFileSync } from "node:fs";

process.on("exit", () => {
  const { user, system } = process.cpuUsage();
  writeFileSync("runs/cpu-time", String((user + system) / 1000));
});
