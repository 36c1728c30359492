import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { ask } from "./client.mjs";

const { unit, round, outputPath, usagePath } = JSON.parse(readFileSync(process.env.FLOWTAPE_CALL, "utf8"));
const answer = await ask(`${unit} ${round}`);
mkdirSync("notes", { recursive: true });
writeFileSync(`notes/${unit}.md`, `# ${answer}\n`);
writeFileSync(outputPath, JSON.stringify({ points: round === 0 ? [] : [answer] }));
writeFileSync(usagePath, JSON.stringify({ costUsd: 0.01, inputTokens: 3, outputTokens: 2 }));
console.log(`I wrote notes/${unit}.md`);
