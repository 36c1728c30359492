import { constants } from "node:os";
import type { Command } from "commander";
import { formatCost, plural } from "../../src/core/text.ts";
import { type ExecOptions, type ExecReport, exec } from "../../src/index.ts";
import { amount, repeated, withSpendingLimits } from "../flags.ts";
import { complain, paint, printJson, wantsJson } from "../print/output.ts";

export function define(command: Command): void {
  command
    .usage("[options] -- <command...>")
    .argument("<command...>", "the program and its arguments, after --")
    .option("--record <dir>", "forward each request, and keep its answer in this deck")
    .option("--replay <dir>", "answer from this deck; nothing is spent")
    .option("--record-missing [dir]", "answer what the deck can, and record the rest")
    .option(
      "--upstream <var=url>",
      "tape a client that cannot use a proxy, through the variable with its address; repeats",
      repeated,
    )
    .option("--fault <n=fault>", "in a replay, make the n-th call fail so; repeats", repeated)
    .option("--allow-empty", "pass even if the command made no exchange")
    .option("--name <tape>", "use this tape of the deck, such as an imported one (default: command)")
    .option("--keep-failures", "let a failed command's errors replace earlier answers")
    .option("--pace <factor>", "1 plays exchanges at their recorded speed", amount)
    .option("--config <file>", "default: flowtape.config.ts, .js, .json or .toml")
    .option("--runs-dir <dir>", "where the list of what a run used goes (default: runs)");
  withSpendingLimits(command).action(run);
}

async function run(command: string[], options: ExecOptions) {
  const report = await exec(command, { ...options, stdio: wantsJson() ? "stderr" : "inherit", forwardSignals: true });
  complain(...report.problems);
  // The summary goes to stderr, because stdout is the command's.
  await new Promise((done) => process.stderr.write(`${paint("dim", summarize(report), process.stderr)}\n`, done));
  await printJson(report);
  if (report.signal === null) process.exit(report.exitCode || (report.ok ? 0 : 1));
  // Die of the command's signal, because only then does a calling shell stop its script. These two signals do not end
  // Node.
  if (report.signal !== "SIGUSR1" && report.signal !== "SIGPIPE") process.kill(process.pid, report.signal);
  process.exit(128 + constants.signals[report.signal as NodeJS.Signals]);
}

function summarize({ mode, played, recorded, costUsd, deck }: ExecReport): string {
  const counts = [
    mode !== "record" && `${plural(played, "exchange")} played`,
    mode !== "replay" && `${plural(recorded, "exchange")} recorded`,
    costUsd !== null && formatCost(costUsd),
  ];
  return `flowtape: ${counts.filter(Boolean).join(", ")} (${deck})`;
}
