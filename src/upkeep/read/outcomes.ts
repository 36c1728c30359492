import { type Change, diffValues } from "../../core/diff/diff.ts";
import { orNothing } from "../../core/fallible.ts";
import { agree } from "../../core/json.ts";
import { withoutPossibleSecrets } from "../../core/process/shown-command.ts";
import { clip, firstLine } from "../../core/text.ts";
import { isOk } from "../../core/types/task-result.ts";
import { fieldsOf } from "../../http/models/parts.ts";
import { blobOf, finalAttempt, finalStates, tapeUsage, withInner } from "../../tape/contents.ts";
import { exchangeCount } from "../../tape/exchanges/parts.ts";
import type { FileState, Tape } from "../../tape/format.ts";
import { contentKey } from "../../workspace/file-state.ts";
import type { Recording } from "./comparison.ts";
import { callsOf, plainText, toolUses, transcriptTurns } from "./conversation.ts";
import { type Outcome, wordOutcomes } from "./outcome-words.ts";
import { attemptsIn, exchangesOf, transcriptOf } from "./snapshot.ts";

/** What a reviewer decides by when a tape has been recorded again: what its task does now, and what it no longer does. */

export interface Outcomes {
  found: Outcome[];
  /** The same in words, such as "no longer runs `npm test`". */
  lost: string[];
  changed: string[];
  /** Before and after. Null where nothing measured it. */
  turns: Figures;
  tokens: Figures;
}

type Recorded = Recording & { tape: Tape };
type Figures = [before: number | null, after: number | null];

/** What one recording did. */
type Conduct = ReturnType<typeof conductOf>;

/** An agent picks these at will, so doing without one is no loss. */
const ONLY_LOOKS =
  /read|view|glob|grep|list|search|todo|^(ls|cd|cat|echo|find|head|tail|pwd|rg|sed|wc|which|git (diff|log|show|status))\b/i;
/** Most APIs have no flag for a tool that failed, so a shell's tool says it in words. */
const FAILED_EXIT = /^.{0,20}\bexit(ed with)?[ _](code|status)\W{1,3}[1-9]/im;
const ADMISSION =
  /\b(could ?n[o']t|can ?n[o']t|can't|unable to|failed to|did ?n[o']t finish|gave up|incomplete|unfinished)\b/i;
/** A line that checks something, and is no comment or import. */
const ASSERTION = /^(?![ \t]*(\/\/|#|\/?\*|import\b)|.*\brequire\().*\b(assert\w*[ .(!]|expect\()/gm;
const CUT_OFF = /^(length|max_tokens|incomplete|refusal|content_filter|safety)$/i;

export function outcomesOf(before: Recorded, after: Recorded): Outcomes {
  const [old, current] = [conductOf(before), conductOf(after)];
  const comparisons = [compareEndings, compareFiles, compareUse, compareExchanges, compareOutputs, compareEffort];
  const found = comparisons.flatMap((compare) => [...compare(old, current)]);
  return { found, ...wordOutcomes(found), turns: [old.turns, current.turns], tokens: [old.tokens, current.tokens] };
}

function conductOf({ tape, blobs }: Recorded) {
  const attempts = attemptsIn(tape);
  const calls = attempts.flatMap((attempt) => callsOf(exchangesOf(attempt, blobs)));
  const transcript = attempts.flatMap((attempt) => transcriptTurns(transcriptOf(attempt, blobs)));
  const replies = calls.flatMap(({ description }) => description.messages);
  const tools = new Set<string>();
  // By a command's program and subcommand, whether its last run failed.
  const commands = new Map<string, boolean>();
  for (const { name, input, results } of toolUses(transcript, calls)) {
    const { command, cmd = command } = fieldsOf(input);
    const hasFailed = results.some((result) => result.failed || FAILED_EXIT.test(plainText(result)));
    if (cmd === undefined) tools.add(name);
    else for (const one of commandNames([cmd].flat().join(" "))) commands.set(one, hasFailed);
  }
  const { turns, inputTokens, outputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 } = tapeUsage(tape) ?? {};
  return {
    tape,
    blobs,
    last: finalAttempt(tape),
    files: new Map([...finalStates(tape)].filter(([, state]) => state?.type !== "directory")),
    tools,
    commands,
    inner: new Set(
      withInner(tape)
        .slice(1)
        .map(({ key }) => key),
    ),
    slips: slipsOf(tape),
    commits: tape.attempts.flatMap(({ git }) => git?.commits ?? []).length,
    replies: replies.map(({ text, toolCalls }) =>
      JSON.stringify([text, toolCalls.map(({ name, input }) => [name, input])]),
    ),
    plainExchanges: exchangeCount(tape) - calls.length,
    isCutOff: replies.some(({ stop = "" }) => CUT_OFF.test(stop)),
    turns: replies.length || (turns ?? null),
    tokens: outputTokens === undefined ? null : (inputTokens ?? 0) + outputTokens + cacheReadTokens + cacheWriteTokens,
  };
}

/** `cd app && npm run test -- --bail | tail` gives `cd app`, `npm run test` and `tail`. An agent varies the rest. */
function commandNames(line: string): string[] {
  const script = line
    .replace(/^\S*sh -l?c ['"]?/, "")
    .replace(/<<.*/s, "")
    .replace(/'[^']*'|"[^"]*"/g, "''");
  return script.split(/&&|\|\||[;|\n]/).flatMap((command) => {
    const name = /^\s*(?:\w+=\S* )*([\w./-]+(?: (?:run|exec|-m))?(?: --test| [a-z][\w:./-]*)?)/.exec(command)?.[1];
    return name === undefined ? [] : withoutPossibleSecrets(name);
  });
}

function* compareEndings(old: Conduct, current: Conduct): Iterable<Outcome> {
  const { stop, reason } = current.last;
  if (stop !== old.last.stop) {
    const kind = stop === "completed" ? "betterEnding" : "worseEnding";
    yield { kind, name: excerpt(reason), before: old.last.stop, after: stop };
  }
  const { slips } = current;
  if (slips.length > old.slips.length) yield { kind: "moreTries", name: excerpt(slips.at(-1)), after: slips.length };
  if (current.isCutOff && !old.isCutOff) yield { kind: "cutReply" };
}

/** What was wrong each time that a task was tried again or corrected. */
function slipsOf({ attempts }: Tape): string[] {
  return attempts.flatMap(({ corrections = [], reason, stop }, at) => [
    ...corrections.map((problems) => problems.join("; ")),
    ...(at < attempts.length - 1 ? [reason ?? stop] : []),
  ]);
}

function* compareFiles(old: Conduct, current: Conduct): Iterable<Outcome> {
  const sizeOf = (state: FileState | null) => (state?.type === "file" ? state.size : 0);
  for (const name of lacking(old.files, current.files)) yield { kind: "fileGone", name };
  for (const [name, state] of current.files) {
    const earlier = old.files.get(name);
    if (!state && earlier !== null) yield { kind: "fileDeleted", name };
    else if (earlier === undefined) yield { kind: "fileAdded", name };
    else if (contentKey(earlier) === contentKey(state)) continue;
    else if (sizeOf(state) <= sizeOf(earlier) / 2) yield { kind: "fileShrunk", name };
    else {
      yield { kind: "fileRewritten", name };
      const [before, after] = [assertionsIn(old, name), assertionsIn(current, name)];
      if (after < before) yield { kind: "fewerAssertions", name, before, after };
    }
  }
  const [before, after] = [old.commits, current.commits];
  if (after !== before) yield { kind: after < before ? "fewerCommits" : "moreCommits", before, after };
}

function assertionsIn({ files, blobs }: Conduct, path: string): number {
  const hash = blobOf(files.get(path) ?? null);
  return (hash && orNothing(() => blobs.get(hash).toString().match(ASSERTION)?.length)) || 0;
}

function* compareUse(old: Conduct, current: Conduct): Iterable<Outcome> {
  const matters = (name: string) => old.tape.type !== "agent" || !ONLY_LOOKS.test(name);
  for (const name of lacking(old.commands, current.commands))
    yield { kind: matters(name) ? "commandGone" : "lookGone", name, isCommand: true };
  for (const [name, fails] of current.commands)
    if (fails && !old.commands.get(name) && matters(name)) yield { kind: "commandFails", name, isCommand: true };
  for (const name of lacking(old.tools, current.tools)) yield { kind: matters(name) ? "toolGone" : "lookGone", name };
  for (const name of lacking(old.inner, current.inner)) yield { kind: "taskGone", name };
  for (const name of lacking(current.commands, old.commands)) yield { kind: "commandAdded", name, isCommand: true };
  for (const name of lacking(current.tools, old.tools)) yield { kind: "toolAdded", name };
}

/** A model may reach the same end in fewer turns, so its calls count as lost only when none is left. */
function* compareExchanges(old: Conduct, current: Conduct): Iterable<Outcome> {
  const [before, after] = [exchangeCount(old.tape), exchangeCount(current.tape)];
  const isLoss = after < before && (after === 0 || current.plainExchanges < old.plainExchanges);
  if (old.tape.type === "traffic" && isLoss) yield { kind: "fewerExchanges", before, after };
}

function* compareOutputs(old: Conduct, current: Conduct): Iterable<Outcome> {
  if (old.tape.type === "traffic" && !agree(old.replies, current.replies)) yield { kind: "otherAnswers" };
  if (!isOk(old.last.stop) || !isOk(current.last.stop)) return;
  const others: Change[] = [];
  for (const change of diffValues("output", old.last.output, current.last.output)) {
    const loss = lossIn(change);
    if (loss) yield loss;
    else others.push(change);
  }
  if (others.length === 0) return;
  const { path: name, before, after } = others[0] as Change;
  // A count is no matter of wording.
  const isCount = others.length === 1 && typeof before === "number" && typeof after === "number";
  yield isCount ? { kind: "otherFigure", name, before, after } : { kind: "otherOutput" };
}

function lossIn({ path: name, before, after, absent }: Change): Outcome | undefined {
  if (absent === "after" || (before !== null && (after === null || after === ""))) return { kind: "fieldGone", name };
  if (typeof before === "boolean" && typeof after === "boolean") return { kind: "fieldFlipped", name, before, after };
  if (typeof after !== "string" || ADMISSION.test(String(before))) return undefined;
  const admitted = after.split("\n").find((line) => ADMISSION.test(line));
  return admitted === undefined ? undefined : { kind: "admission", name: excerpt(admitted) };
}

function* compareEffort(old: Conduct, current: Conduct): Iterable<Outcome> {
  const hasSoared = (then: number | null, now: number | null, least: number) =>
    then !== null && now !== null && now >= 1.75 * then && now - then >= least;
  if (hasSoared(old.turns, current.turns, 2)) yield { kind: "moreTurns", before: old.turns, after: current.turns };
  else if (hasSoared(old.tokens, current.tokens, 1000)) yield { kind: "moreTokens" };
  const [before, after] = [old.last.model, current.last.model];
  if (before && after && before !== after) yield { kind: "otherModel", before, after };
}

function lacking(these: Map<string, unknown> | Set<string>, those: Map<string, unknown> | Set<string>): string[] {
  return [...these.keys()].filter((name) => !those.has(name));
}

function excerpt(text = ""): string {
  return clip(firstLine(text), 100);
}
