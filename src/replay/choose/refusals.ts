import type { RunContext } from "../../context/run-context.ts";
import type { TaskCall } from "../../context/task-backend.ts";
import { describeDifferences } from "../../core/diff/diff-text.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { shellQuote } from "../../core/process/shell.ts";
import { ALLOW_ADVICE } from "../../core/redact/redactor.ts";
import { formatBytes, indent } from "../../core/text.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { hashOnlyFiles } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { narrowingAdvice } from "../depends/workspace-files.ts";
import { megabytesFor } from "../record/unplayable.ts";
import { isOnlyDiverged } from "../refresh/divergence.ts";
import type { Decision } from "./decide.ts";
import type { DecidedCall } from "./decided-call.ts";
import type { Choice } from "./tape-index.ts";

type RefusalCause = Extract<Decision, { action: "refuse" }>["because"];

/** The messages for a call whose tape is missing, stale, borrowed or unplayable. */
export class Refusals {
  readonly #run: RunContext;
  readonly #parent: string | undefined;

  /** `parent` is the key of the tape that holds these tapes, for tasks called inside a task. */
  constructor(run: RunContext, parent?: string) {
    this.#run = run;
    this.#parent = parent;
  }

  #again(tape: Tape): string {
    return `record it again: ${this.#run.remedies.again(this.#parent ?? tape.key)}`;
  }

  #file(id: string): string {
    return this.#parent ? `inside ${this.#parent}` : shownPath(this.#run.deck?.pathOf(id) ?? id);
  }

  /** The cause, and the command that mends it. */
  explain(because: RefusalCause, call: TaskCall, choice: Choice, { id, why }: DecidedCall): string {
    if (choice.match === "missing") return this.#missing(call, id);
    if (choice.match === "corrupt") return choice.indexed.tape.message;
    const { tape } = choice.indexed;
    return because === "stale" ? this.#stale(tape, id, why) : this.#unplayable(tape, id);
  }

  #missing(call: TaskCall, id: string): string {
    const { remedies } = this.#run;
    const remedy = this.#parent ? remedies.again(this.#parent) : remedies.missing();
    return `no tape for ${call.key} (${this.#file(id)})\n  record it: ${remedy}`;
  }

  #stale(tape: Tape, id: string, why: Difference[]): string {
    const origin = tape.imported
      ? `the tape was imported from run ${tape.imported.run} with another fingerprint`
      : "the tape is stale";
    return `${origin} (${this.#file(id)})\n${indent([describeDifferences(why), ...this.steps(tape, why)].join("\n"))}`;
  }

  /** What mends a stale tape or, with `isForAll`, all those that share its cause. */
  steps(tape: Tape, why: Difference[], { isForAll = false } = {}): string[] {
    // These differ between a laptop and CI, so a new recording would be stale in the other place.
    const ofPlace = why.map(({ path }) => path).filter((path) => path === "$CI" || path === "$NODE_ENV");
    if (ofPlace.length > 0 && ofPlace.length === why.length)
      return [`if its answer does not depend on that, give the task: observe: { ignore: ${JSON.stringify(ofPlace)} }`];
    if (tape.diverged && isOnlyDiverged(why)) {
      const prove = this.#run.remedies.prove?.();
      return [
        tape.diverged.problem,
        this.#again(tape),
        ...(prove ? [`if the cause is gone, mend it at no cost: ${prove}`] : []),
      ];
    }
    const unseen = tape.observed?.workspace?.because;
    const again = isForAll ? `record them again: ${this.#run.remedies.again()}` : this.#again(tape);
    return unseen ? [narrowingAdvice(unseen), again] : [again];
  }

  borrowed(call: TaskCall, tape: Tape, why: Difference[]): string {
    const differences = why.length > 0 ? `${indent(describeDifferences(why, { most: 2 }))}\n` : "";
    return `${call.key}: borrowed the tape of ${tape.key}, having none of its own\n${differences}  record it: ${this.#run.remedies.missing()}`;
  }

  endlessLoop(call: TaskCall, most: number): string {
    return `${call.family} has borrowed a tape ${most} times: the loop that calls it does not end on the recorded answers\n  bound the loop, or record the further rounds: ${this.#run.remedies.missing()}`;
  }

  #unplayable(tape: Tape, id: string): string {
    const files = hashOnlyFiles(tape);
    const listed = files.map(
      ({ path, size, why }) =>
        `  ${path} (${formatBytes(size)}, ${size} bytes) ${why === "size" ? "is over the size cap" : "holds a secret"}`,
    );
    const cure = files.every((file) => file.why === "size")
      ? `record it with a higher cap (--record-max-file-mb ${megabytesFor(files)})`
      : "keep the secret out of the file and record it again";
    return [
      `the tape holds a file by hash only, so it cannot be played (${this.#file(id)})`,
      ...listed,
      `  run the task for real with --execute ${shellQuote(tape.kind)}, ${cure}, or let it run live with --record-missing`,
      ...(files.some((file) => file.why === "secret") ? [`  ${ALLOW_ADVICE}, and record it again`] : []),
    ].join("\n");
  }

  notExecutable(tape: Tape, untaped: string | undefined): string {
    return `the agent cannot run against this tape, which holds no model traffic${untaped ? `: ${untaped}` : ""}\n  replay without --execute ${shellQuote(tape.kind)}, or ${this.#again(tape)}`;
  }
}
