import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { codeOf, messageOf } from "../../core/errors.ts";
import { decodeText, parseJson } from "../../core/fs/typed-file.ts";
import { schemaProblems } from "../../core/schema-problems.ts";
import { usageSchema } from "../../core/types/usage-schema.ts";
import { exitReason } from "../launch/failure.ts";
import type { Launch, TakeTurn } from "../launch/launch.ts";
import type { TurnLog } from "../launch/turn-log.ts";

/** The exit code by which a command agent reports a rate limit: EX_TEMPFAIL of sysexits.h. */
const RATE_LIMITED = 75;

const reportSchema = usageSchema.extend({ quota: z.number().nonnegative().optional(), model: z.string().optional() });

/**
 * Runs any program as an agent, once for each turn. It gets the prompt on stdin, and the call's details in the file
 * that `FLOWTAPE_CALL` names.
 */
export async function start(launch: Launch): Promise<TakeTurn> {
  await launch.relay();
  return (log) => takeTurn(launch, log);
}

async function takeTurn(launch: Launch, log: TurnLog): Promise<void> {
  const { call, model = null, outputSchema, maxTurns, plugin } = launch.setup;
  const { prompt, round } = launch.turn;
  const { outputPath } = launch;
  const mcpServers = launch.setup.mcpServers && launch.mcpServers;
  const usagePath = join(launch.directory, "usage.json");
  const described = { ...call, round, model, outputPath, outputSchema, usagePath, maxTurns, mcpServers, plugin };
  await rm(usagePath, { force: true });
  launch.env.FLOWTAPE_CALL = await launch.write("call.json", described);

  const result = await launch.run(launch.args, { input: prompt });
  log.say(result.stdout.replace(/\r?\n$/, ""));
  log.note("notice", result.stderr.trimEnd());
  const stop = result.code === RATE_LIMITED ? "rate_limited" : "error";
  log.outcome =
    result.code === 0 ? "completed" : { stop, reason: exitReason(launch.settings.name, result, result.stdout) };
  try {
    readReport(await readFile(usagePath), log);
  } catch (error) {
    if (codeOf(error) !== "ENOENT") log.note("notice", `the file at usagePath was left out: ${messageOf(error)}`);
  }
}

function readReport(bytes: Buffer, log: TurnLog): void {
  const parsed = reportSchema.safeParse(parseJson(decodeText(bytes)));
  if (!parsed.success) throw new Error(schemaProblems(reportSchema, parsed.error).join("; "));
  const { quota, model, ...usage } = parsed.data;
  log.quota = quota;
  log.model = model;
  log.spend(usage);
}
