import { FlowtapeError, messageOf } from "../../core/errors.ts";
import { tryUsersCode } from "../../core/fallible.ts";
import { shownPath, sortedByKey } from "../../core/fs/paths.ts";
import { userFrame } from "../../core/load/own-files.ts";
import { declarationLine } from "../../fingerprint/code/source.ts";
import { schemaForm } from "../../fingerprint/schema-form.ts";
import { encodeValue } from "../../fingerprint/values.ts";
import { type Prepared, prepare } from "../../flow/call/prepare.ts";
import { callOptions } from "../../flow/call/task-run.ts";
import { type Definition, isSchema } from "../../flow/declare/definition.ts";
import type { CallContext } from "../../flow/declare/options.ts";
import { defaultKey, numbered } from "../../tape/names.ts";
import { exampleOutput } from "../../testing/example.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { UsableConfig } from "./config.ts";
import type { Created } from "./flow-start.ts";
import type { Code, Faults, Place } from "./report.ts";

/** What the checks of one flow share. */
export interface CheckContext extends UsableConfig {
  faults: Faults;
  project: Workspace;
  /** Where the tasks would run. Absent for `git:REF`, whose files could be seen only by checking it out. */
  workspace?: Workspace;
  /** The `--agent` and `--model` of the recorded run, which a recording that goes on from it takes too. */
  remembered: { agent?: string; model?: string };
}

/** One declaration, with all that its checks need. */
export interface Subject extends CheckContext {
  /** The declaration without its invalid options, so that the others can still be checked. */
  definition: Definition;
  place: Place & { at: string | null };
  /** The keys of all its calls. */
  keys: string[];
  /** Those of its calls whose params were accepted. */
  calls: (Prepared & { place: Place })[];
  /** Reports a problem at the declaration. */
  problem(code: Code, cause: unknown, key?: string): void;
}

export function subjectOf(declared: Definition, checkContext: CheckContext): Subject {
  const { kind, problems, wrongOptions, options } = declared;
  const place = { kind, at: placeOf(declared, checkContext.project.root) };
  const problem: Subject["problem"] = (code, cause, key) => checkContext.faults.problem(code, cause, place, key);
  for (const cause of problems) problem("bad_declaration", cause);
  const sound = Object.entries(Object(options)).filter(([name]) => !wrongOptions.includes(name));
  const definition = { ...declared, problems: [], options: Object.fromEntries(sound) } as Definition;
  return { ...checkContext, definition, place, problem, keys: [], calls: [] };
}

/**
 * A declaration's `file:line`. A loader may shift a stack's line numbers, so if the kind is not on that line, the one
 * line of the file that declares it is used.
 */
function placeOf({ kind, site }: Definition, project: string): string | null {
  const frame = site.frames.at(-1);
  const file = site.files.find(({ path }) => path === frame?.path);
  if (!frame || !file) return null;
  const isOnItsLine = file.text.split("\n")[frame.line - 1]?.includes(kind);
  return `${shownPath(file.path, project)}:${isOnItsLine ? frame.line : (declarationLine(kind, file) ?? frame.line)}`;
}

/** A call for a kind that the flow has not called yet, with the smallest params that its schema allows. */
export function madeUpCall({ kind, options }: Definition, cwd: string): CallContext {
  const call = { kind, unit: "unit", key: `${kind}-unit`, params: undefined, cwd };
  return { ...call, params: tryUsersCode(() => exampleOutput("function", options.params, call)) };
}

/** Warns of a kind with two different declarations, since they would share its keys, its tapes and its config entry. */
export function checkDuplicates(subjects: Subject[]): void {
  const firsts = new Map<string, Subject>();
  for (const subject of subjects) {
    const first = firsts.get(subject.definition.kind);
    if (!first) firsts.set(subject.definition.kind, subject);
    else if (formOf(first.definition) !== formOf(subject.definition)) {
      const cause = `it is also declared, differently, at ${first.place.at ?? "another place"}\n  give each a kind of its own`;
      subject.faults.warning("duplicate_kind", cause, subject.place);
    }
  }
}

function formOf({ type, options }: Definition): string {
  const sorted = sortedByKey(Object.entries(options));
  const shown = sorted.map(([name, value]) => [name, isSchema(value) ? schemaForm(value) : value]);
  return JSON.stringify([type, shown], (_, value) => (/function|bigint/.test(typeof value) ? String(value) : value));
}

/** Prepares each call as a run would, without starting its task. */
export async function checkCalls(created: Created[], subjects: Map<Definition, Subject>): Promise<void> {
  const counts = new Map<string, number>();
  for (const { definition: declared, call, at } of created) {
    const subject = subjects.get(declared) as Subject;
    const { definition, faults, project, workspace = project } = subject;
    const { kind, options } = definition;
    const place = { kind, at };
    let family = defaultKey(kind, call.unit);
    try {
      family = callOptions(definition, call.options).key ?? family;
    } catch (error) {
      faults.problem("bad_call", error, place);
    }
    const number = (counts.get(`${kind}/${family}`) ?? 0) + 1;
    counts.set(`${kind}/${family}`, number);
    const key = numbered(family, number);
    subject.keys.push(key);
    try {
      const context = { kind, unit: call.unit ?? "", key, params: call.params, cwd: workspace.root };
      const prepared = await prepare(definition, context);
      subject.calls.push({ ...prepared, place });
      if (!options.normalize) encodeValue(prepared.context.params, "params");
    } catch (error) {
      if (subject.calls.at(-1)?.place === place)
        faults.warning("unstorable_params", `it cannot be recorded: ${messageOf(error)}`, place, key);
      else reportThrow(error, { ...subject, place }, key);
    }
  }
}

/** Reports an error from preparing a call: either flowtape refused the call, or a function in the declaration threw. */
export function reportThrow(
  error: unknown,
  { faults, project, place }: CheckContext & { place: Place },
  key: string,
): void {
  const code = error instanceof FlowtapeError ? error.code : undefined;
  if (code === "bad_params" || code === "bad_declaration") faults.problem(code, error, place, key);
  else if (code === "bad_globs" || code === "bad_template") faults.problem("bad_paths", error, place, key);
  else {
    const at = userFrame(error, project.root) ?? place.at;
    faults.problem("flow_threw", `its declaration threw: ${messageOf(error)}`, { ...place, at }, key);
  }
}
