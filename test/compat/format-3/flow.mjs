import { readFileSync } from "node:fs";
import { task } from "flowtape";
import { Refusal } from "./errors.mjs";
import { settings } from "./settings.mjs";
import { headers, logsIn, program, refuses, searches, styled, translates, uses, writes } from "./tasks.mjs";

let limit = 0;
const doubles = task("doubles", { run: () => limit * 2 });

export async function everything({ language, password }) {
  process.loadEnvFile();
  settings.language = language;
  limit = language.length;
  const spell = () => [...language].join("-");
  const refusal = await refuses().catch(({ cause }) => cause);
  return {
    refuses: [refusal instanceof Refusal, refusal.advice(), refusal.status, refusal.cause instanceof RangeError],
    uses: await uses({ b: 1, a: 2 }),
    translates: await translates(),
    doubles: await doubles(),
    closure: await task("closure", { run: () => spell() })(),
    headers: await headers(),
    logsIn: await logsIn({ password }),
    program: await program(),
    searches: await searches(),
    styled: await styled(),
    writes: [typeof (await writes()), readFileSync("traced.txt", "utf8")],
    later: process.env.LATER_API_KEY && (await task("later", { run: () => "added later" })()),
  };
}
