import { FlowtapeError, messageOf } from "../../core/errors.ts";
import { userFrame } from "../../core/load/own-files.ts";
import { Redactor } from "../../core/redact/redactor.ts";

/** The page of the docs that tells how to put each fault right. The codes are stable across releases. */
export const TOPICS = {
  flow_threw: "flows",
  flow_stalled: "flows",
  bad_declaration: "flows",
  bad_call: "flows",
  bad_params: "flows",
  bad_paths: "flows",
  unstorable_params: "fingerprints",
  missing_input: "flows",
  missing_source: "fingerprints",
  missing_validator: "flows",
  unused_validator: "dry-runs",
  duplicate_kind: "flows",
  overlapping_changes: "flows",
  bad_example: "dry-runs",
  request_refused: "dry-runs",
  bad_case: "cases",
  bad_config: "config",
  unknown_kind: "config",
  long_prompt: "config",
  bad_agent: "agents",
  bad_route: "agents",
  bad_plugin: "agents",
  bad_service: "agents",
} as const;

export interface CheckProblem {
  code: string;
  message: string;
  /** `file:line`, or a file alone. */
  at: string | null;
  kind: string | null;
  /** What `flowtape docs TOPIC` prints. */
  topic: string;
}

export interface CheckedKind {
  kind: string;
  type: "agent" | "function";
  /** Where it is declared. */
  at: string | null;
  /**
   * The keys of the tasks that the flow created before it first awaited one. Empty for a kind that it had not called
   * yet.
   */
  created: string[];
}

/** What `check` resolves to, and `flowtape check --json` prints. */
export interface CheckReport {
  /** False when there is a problem; warnings do not count. */
  ok: boolean;
  problems: CheckProblem[];
  warnings: CheckProblem[];
  kinds: CheckedKind[];
  /** The deck that supplied the kwargs, config and workspace that were not given. */
  deck: string | null;
}

/** The problem for an uncaught error. Only the code that owns the process, such as the CLI, can see one. */
export function strayProblem(error: unknown): CheckProblem {
  const message = new Redactor().text(`an error was thrown outside the flow's own promises: ${messageOf(error)}`);
  return { code: "flow_threw", message, at: userFrame(error) ?? null, kind: null, topic: TOPICS.flow_threw };
}

export interface Place {
  at?: string | null;
  kind?: string;
}

export type Code = keyof typeof TOPICS;

/** The errors whose remedy only names a page of the docs, as a problem's `topic` does. */
const REMEDIED_BY_TOPIC = ["bad_declaration", "bad_plugin", "bad_config", "unknown_agent"];

/** Collects faults, each once: a thousand calls with one mistake are one problem. */
export class Faults {
  readonly problems: CheckProblem[] = [];
  readonly warnings: CheckProblem[] = [];
  readonly #seen = new Set<string>();

  /** `key` names the task that showed the problem. The same problem in other tasks is not added again. */
  readonly problem = this.#addingTo(this.problems);
  readonly warning = this.#addingTo(this.warnings);

  #addingTo(list: CheckProblem[]) {
    return (code: Code, cause: unknown, { at = null, kind }: Place = {}, key = kind): void => {
      const hasTopic = cause instanceof FlowtapeError && REMEDIED_BY_TOPIC.includes(cause.code);
      const text = hasTopic ? cause.problem : messageOf(cause);
      // A fault of an agent or a service is reported once, however many kinds use it.
      const id = code === "bad_agent" || code === "bad_service" ? text : `${code} ${kind} ${at} ${text}`;
      if (this.#seen.has(id)) return;
      this.#seen.add(id);
      list.push({ code, message: key ? `${key}: ${text}` : text, at, kind: kind ?? null, topic: TOPICS[code] });
    };
  }
}
