import type { Change } from "../../core/diff/diff.ts";
import { diffValues } from "../../core/diff/diff.ts";
import { orNothing } from "../../core/fallible.ts";
import { agree } from "../../core/json.ts";
import { withoutPossibleSecrets } from "../../core/process/shown-command.ts";
import { clip, firstLine, plural, someOf } from "../../core/text.ts";
import { isOk } from "../../core/types/task-result.ts";
import { fieldsOf } from "../../http/models/parts.ts";
import { blobOf, finalAttempt, finalStates, tapeUsage, withInner } from "../../tape/contents.ts";
import type { FileState, Tape } from "../../tape/format.ts";
import { contentKey } from "../../workspace/file-state.ts";
import type { Recording } from "./comparison.ts";
import { callsOf, plainText, toolUses, transcriptTurns } from "./conversation.ts";
import { attemptsIn, exchangesOf, transcriptOf } from "./snapshot.ts";

/** What a reviewer decides by when a tape has been recorded again: what its task does now, and what it no longer does. */

export interface Outcomes {
  /** Such as "no longer runs `npm test`". */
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
  const outcomes: Outcomes = {
    lost: [],
    changed: [],
    turns: [old.turns, current.turns],
    tokens: [old.tokens, current.tokens],
  };
  for (const compare of [compareEndings, compareFiles, compareUse, compareOutputs, compareEffort])
    compare(old, current, outcomes);
  return outcomes;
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

function compareEndings(old: Conduct, current: Conduct, { lost, changed }: Outcomes): void {
  const { stop, reason } = current.last;
  const why = reason ? `: ${clip(firstLine(reason), 100)}` : "";
  if (stop !== old.last.stop) (stop === "completed" ? changed : lost).push(`ends ${stop}, was ${old.last.stop}${why}`);
  const { slips } = current;
  if (slips.length > old.slips.length)
    lost.push(
      `needed ${plural(slips.length, "more try", "more tries")}: ${clip(firstLine(slips.at(-1) as string), 100)}`,
    );
  if (current.isCutOff && !old.isCutOff) lost.push("a reply was cut off or refused");
}

/** What was wrong each time that a task was tried again or corrected. */
function slipsOf({ attempts }: Tape): string[] {
  return attempts.flatMap(({ corrections = [], reason, stop }, at) => [
    ...corrections.map((problems) => problems.join("; ")),
    ...(at < attempts.length - 1 ? [reason ?? stop] : []),
  ]);
}

function compareFiles(old: Conduct, current: Conduct, { lost, changed }: Outcomes): void {
  const sizeOf = (state: FileState | null) => (state?.type === "file" ? state.size : 0);
  const sorted: Record<"deleted" | "added" | "shrunk" | "rewritten", string[]> = {
    deleted: [],
    added: [],
    shrunk: [],
    rewritten: [],
  };
  for (const [path, state] of current.files) {
    const earlier = old.files.get(path);
    if (!state && earlier !== null) sorted.deleted.push(path);
    else if (earlier === undefined) sorted.added.push(path);
    else if (contentKey(earlier) !== contentKey(state))
      sorted[sizeOf(state) <= sizeOf(earlier) / 2 ? "shrunk" : "rewritten"].push(path);
  }
  note(lost, "no longer writes", lacking(old.files, current.files));
  note(lost, "now deletes", sorted.deleted);
  note(lost, "writes half or less of", sorted.shrunk);
  for (const path of sorted.rewritten) {
    const [then, now] = [assertionsIn(old, path), assertionsIn(current, path)];
    if (now < then) lost.push(`${path} has ${plural(now, "assertion")}, was ${then}`);
  }
  note(changed, "now writes", sorted.added);
  note(changed, "writes other content to", sorted.rewritten);
  if (current.commits !== old.commits)
    (current.commits < old.commits ? lost : changed).push(
      `makes ${plural(current.commits, "commit")}, was ${old.commits}`,
    );
}

function assertionsIn({ files, blobs }: Conduct, path: string): number {
  const hash = blobOf(files.get(path) ?? null);
  return (hash && orNothing(() => blobs.get(hash).toString().match(ASSERTION)?.length)) || 0;
}

function compareUse(old: Conduct, current: Conduct, { lost, changed }: Outcomes): void {
  const quoted = (names: string[]) => names.map((name) => `\`${name}\``);
  const [commands, tools] = [lacking(old.commands, current.commands), lacking(old.tools, current.tools)];
  const matters = (name: string) => old.tape.type !== "agent" || !ONLY_LOOKS.test(name);
  const failing = [...current.commands]
    .filter(([name, fails]) => fails && !old.commands.get(name))
    .map(([name]) => name);

  note(lost, "no longer runs", quoted(commands.filter(matters)));
  note(lost, "ends with a failure of", quoted(failing.filter(matters)));
  note(lost, "no longer uses", tools.filter(matters));
  note(lost, "no longer calls", lacking(old.inner, current.inner));
  note(changed, "now runs", quoted(lacking(current.commands, old.commands)));
  note(changed, "now uses", lacking(current.tools, old.tools));
  note(changed, "does without", [
    ...quoted(commands.filter((name) => !matters(name))),
    ...tools.filter((name) => !matters(name)),
  ]);
}

function compareOutputs(old: Conduct, current: Conduct, { lost, changed }: Outcomes): void {
  if (old.tape.type === "traffic" && !agree(old.replies, current.replies)) changed.push("answers changed");
  if (!isOk(old.last.stop) || !isOk(current.last.stop)) return;
  const changes = diffValues("output", old.last.output, current.last.output);
  const isGone = ({ before, after, absent }: Change) =>
    absent === "after" || (before !== null && (after === null || after === ""));
  // A verdict or a count is no matter of wording.
  const isFigure = ({ before, after }: Change) =>
    typeof before === typeof after && /^(boolean|number)$/.test(typeof before);
  const figure = ({ path, before, after }: Change) => `${path} ${before} → ${after}`;
  const flipped = changes.filter((change) => isFigure(change) && typeof change.before === "boolean");
  const admissions = changes.filter(
    ({ before, after }) => typeof after === "string" && ADMISSION.test(after) && !ADMISSION.test(String(before)),
  );
  const admitted = ({ after }: Change) => {
    const lines = String(after).split("\n");
    return JSON.stringify(clip(lines.find((line) => ADMISSION.test(line)) ?? "", 100));
  };
  const gone = changes.filter(isGone).map(({ path }) => path);
  note(lost, "lacks", gone);
  note(lost, "now has", flipped.map(figure));
  note(lost, "now says", admissions.map(admitted));
  const rest = changes.filter((change) => !isGone(change) && !flipped.includes(change) && !admissions.includes(change));
  if (rest.length > 0)
    changed.push(rest.length === 1 && isFigure(rest[0] as Change) ? figure(rest[0] as Change) : "output changed");
}

function compareEffort(old: Conduct, current: Conduct, { lost, changed }: Outcomes): void {
  const hasSoared = (then: number | null, now: number | null, least: number) =>
    then !== null && now !== null && now >= 1.75 * then && now - then >= least;
  if (hasSoared(old.turns, current.turns, 2)) lost.push(`takes ${current.turns} turns, was ${old.turns}`);
  else if (hasSoared(old.tokens, current.tokens, 1000)) lost.push("takes far more tokens");
  const [then, now] = [old.last.model, current.last.model];
  if (then && now && then !== now) changed.push(`answered by ${now}, was ${then}`);
}

function lacking(these: Map<string, unknown> | Set<string>, those: Map<string, unknown> | Set<string>): string[] {
  return [...these.keys()].filter((name) => !those.has(name));
}

function note(list: string[], words: string, names: string[]): void {
  if (names.length > 0) list.push(`${words} ${someOf(names, 4)}`);
}
