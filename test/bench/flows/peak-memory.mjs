import { writeFileSync } from "node:fs";

process.on("exit", () => writeFileSync("peak-memory", String((process.resourceUsage().maxRSS * 1024) / 1e6)));
