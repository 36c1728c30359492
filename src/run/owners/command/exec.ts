import { resolve } from "node:path";
import { z } from "zod";
import { badOptions, FlowtapeError } from "../../../core/errors.ts";
import { shownPath } from "../../../core/fs/paths.ts";
import { FLOWTAPE, flag, shellCommand } from "../../../core/process/shell.ts";
import { learnFromCommand, redactCommand } from "../../../core/redact/arguments.ts";
import { Redactor } from "../../../core/redact/redactor.ts";
import { PROVIDER_URLS, type RelayRequest } from "../../../core/types/relay.ts";
import { spends } from "../../../flow/journal/run-format.ts";
import { agentVariables } from "../../../http/children/command.ts";
import { pathWithNodeShim } from "../../../http/preload/node-shim.ts";
import { leaveOffers } from "../../accept/under-accept.ts";
import { checkOptions, type RunOptions, runOptionsSchema } from "../../plan/options.ts";
import { type Plan, projectOf, type ScopedSubject } from "../../plan/plan.ts";
import { askedMode, faultsOf } from "../../plan/plan-flow.ts";
import type { RunResult } from "../../report.ts";
import { startRun } from "../../run.ts";
import type { TapeMode } from "../test/mode.ts";
import { planScope } from "../test/with-tape.ts";
import { CommandDeck } from "./command-deck.ts";
import {
  type CommandExit,
  type OutputListener,
  outlastSignals,
  type ProcessOptions,
  requireProgram,
  runCommand,
} from "./command-process.ts";
import { CommandTests } from "./tests/command-tests.ts";
import { parseUpstreams, realAddresses, upstreamsOf } from "./upstreams.ts";

const SHARED = [
  ...["record", "replay", "recordMissing", "config", "cwd", "keepFailures", "maxCost", "maxLaunches"],
  ...["fault", "onEvent", "pace", "runsDir", "signal"],
] as const;

/** The flags of `flowtape exec`, in camelCase, and what only a program can pass. */
export interface ExecOptions extends Pick<RunOptions, (typeof SHARED)[number]>, ProcessOptions {
  /** For a client that cannot use a proxy, the variables that hold its address: `VAR=URL`, or `VAR` to forward to what it holds. */
  upstream?: string | readonly string[];
  /** Lets a command that made no exchange pass. */
  allowEmpty?: boolean;
  /** The tape in the deck, such as an imported one. Default: `command`. */
  name?: string;
}

/** What `exec` resolves to, and `flowtape exec --json` prints. */
export interface ExecReport {
  /** The command exited 0, and there is no problem. */
  ok: boolean;
  mode: "record" | "replay" | "record-missing";
  deck: string;
  /** Null when a signal ended the command. */
  exitCode: number | null;
  signal: string | null;
  /** How many requests the deck answered, and how many went upstream and were stored. */
  played: number;
  recorded: number;
  costUsd: number | null;
  /** Misses, and whatever else fails the run even if the command exited 0. */
  problems: string[];
  warnings: string[];
}

const DEFAULT_NAME = "command";

const execOptionsSchema = z.strictObject({
  ...Object.fromEntries([...SHARED, "name" as const].map((name) => [name, runOptionsSchema.shape[name]])),
  upstream: z.union([z.string(), z.array(z.string())], "expected VAR=URL, or a list of them").optional(),
  allowEmpty: z.boolean().optional(),
  stdio: z.enum(["inherit", "stderr", "ignore"]).optional(),
  forwardSignals: z.boolean().optional(),
});

export function exec(command: readonly string[], options: ExecOptions): Promise<ExecReport> {
  return execAs(command, options);
}

/** The words of the flowtape command that is running, with a flag such as `--record` for its mode. */
type CommandWords = (how: string) => string[];

/** What a command that is built on `exec` adds to it. */
interface Wrapping extends Pick<Plan, "faults"> {
  wordsFor?: CommandWords;
  /** Takes the command's output, in place of `stdio`. */
  onOutput?: OutputListener;
  onResult?: (result: RunResult) => void;
}

export async function execAs(
  command: readonly string[],
  options: ExecOptions,
  wrapping: Wrapping = {},
): Promise<ExecReport> {
  const { plan, subject, given, words } = planExec(command, options, wrapping.wordsFor);
  plan.faults = wrapping.faults ?? faultsOf(plan.mode, options, subject.scope);
  const deck = new CommandDeck(plan, subject, options.name === undefined);
  const { variables, isImported } = deck.origin();
  // A tape that was imported whole may be for a program that has no address but the one in its provider's variable.
  const usual = isImported && !deck.tapesEachTest() && !spends(plan.mode) ? Object.keys(PROVIDER_URLS) : [];
  const named = [...usual, ...variables.filter((name) => !Object.hasOwn(PROVIDER_URLS, name))];
  const upstreams = upstreamsOf(given, named, spends(plan.mode));
  requireProgram(command, plan.project);
  deck.begin();

  const normalizers = isImported ? realAddresses(given) : undefined;
  const { result, exit, tests } = await runTaped(
    command,
    { ...options, onOutput: wrapping.onOutput },
    {
      plan,
      subject,
      deck,
      words,
      request: { upstreams, normalizers },
    },
  );
  wrapping.onResult?.(result);
  const { report, traffic } = result;
  const problems = [...report.problems];
  const played = traffic.played + tests.counts.played;
  if (played + traffic.sent + tests.counts.sent + problems.length === 0 && !options.allowEmpty) {
    problems.push(noExchange(exit.code === 0));
  }
  return {
    ok: exit.code === 0 && problems.length === 0,
    mode: plan.mode as ExecReport["mode"],
    deck: report.deck as string,
    exitCode: exit.code,
    signal: exit.signal,
    played,
    recorded: (report.recorded?.tapes.length ? traffic.sent : 0) + tests.counts.recorded,
    costUsd: report.costUsd,
    problems,
    warnings: report.warnings,
  };
}

async function runTaped(
  command: readonly string[],
  options: ExecOptions & Pick<Wrapping, "onOutput">,
  parts: { plan: Plan; subject: ScopedSubject; deck: CommandDeck; words: CommandWords; request: RelayRequest },
): Promise<{ result: RunResult; exit: CommandExit; tests: CommandTests }> {
  const { plan, subject, deck, words, request } = parts;
  let tests!: CommandTests;
  let mending!: string[];
  let restoreSignals: (() => void) | undefined;
  try {
    // The signal ends the command and not the run, which must still store what was paid for.
    const result = await startRun(plan, { onEvent: options.onEvent }, async ({ run }) => {
      learnFromCommand(command, run.codec.redactor);
      tests = new CommandTests(run, command, words("--record"), deck);
      const env = { ...process.env };
      const relay = await tests.relay({ ...request, env, isCommand: true });
      const variables = {
        ...relay.variables,
        ...pathWithNodeShim(relay.variables, env),
        ...tests.variables({ ...env, ...relay.variables }),
        ...agentVariables({ program: command[0] ?? "", env }, !spends(plan.mode)),
      };
      if (options.forwardSignals) restoreSignals = outlastSignals();
      const exit = await runCommand(command, { ...options, cwd: plan.project, variables });
      await tests.close();
      subject.partial = exit.code !== 0;
      subject.command = redactCommand(words("--record"), run.codec.redactor);
      mending = redactCommand(words("--record-missing"), run.codec.redactor);
      await deck.lock();
      return exit;
    });
    const { ending, report } = result;
    if (!("value" in ending))
      throw "thrown" in ending ? ending.thrown : new FlowtapeError("tape_failed", report.problems.join("\n"));
    const exit = ending.value as CommandExit;
    leaveOffers(plan, result, exit.code === 0 ? undefined : "its command fails on the old answers");
    // A fault may have kept it from making calls that it needs.
    if (!plan.faults) deck.finish(result, exit.code === 0, mending);
    return { result, exit, tests };
  } finally {
    deck.unlock();
    restoreSignals?.();
  }
}

function planExec(command: readonly string[], options: ExecOptions, wordsFor?: CommandWords) {
  checkOptions(execOptionsSchema, options, "exec");
  const example = `${FLOWTAPE} exec --record tapes/pytest -- pytest`;
  if (!Array.isArray(command) || !command[0] || command.some((word) => typeof word !== "string")) {
    throw badOptions("exec needs a command, as a list of words", `for example: ${example}`);
  }
  const mode = askedMode(options) as TapeMode | undefined;
  const named = new Set(
    [options.record, options.replay, options.recordMissing].filter((one) => typeof one === "string"),
  );
  const [deck] = named;
  if (mode === undefined || deck === undefined || named.size > 1) {
    const cause = "exec needs one deck: --record DIR, --replay DIR or --record-missing DIR";
    throw badOptions(cause, `for example: ${example}`);
  }
  const project = projectOf(options);
  const upstream = [options.upstream ?? []].flat();
  const given = parseUpstreams(upstream);
  const words = (how: string) =>
    wordsFor?.(how) ?? [
      ...["flowtape", "exec", ...flag(how, shownPath(resolve(project, deck), project))],
      ...flag("--name", options.name),
      ...upstream.flatMap((one) => ["--upstream", one]),
      ...(typeof options.config === "string" ? flag("--config", options.config) : []),
      ...["--", ...command],
    ];
  const subject: ScopedSubject = {
    type: "command",
    scope: options.name ?? DEFAULT_NAME,
    // The deck may be written before the config's rules are known.
    command: redactCommand(words("--record"), new Redactor()),
    remedy: shellCommand(...words("--record-missing")),
  };
  return { plan: planScope({ ...options, deck, mode }, subject), subject, given, words };
}

function noExchange(exitedWell: boolean): string {
  if (!exitedWell) return "the command failed before it made any exchange";
  return [
    "the command made no exchange: its client may ignore HTTPS_PROXY",
    "  give it its address in a variable, with --upstream VAR=URL",
    "  if it is meant to make none, add --allow-empty",
  ].join("\n");
}
