/** A task can read values that no fingerprint holds: a closure's, or the state of a module that the flow has set. */

import { isatty } from "node:tty";
import type { TaskCall } from "../../context/task-backend.ts";
import { sha256 } from "../../core/hash.ts";
import { closureValues } from "../../core/load/inspector.ts";
import { userRealm } from "../../core/scope.ts";
import { escapeRegExp } from "../../core/text.ts";
import { runTimeVariables } from "../../fingerprint/code/source.ts";
import { type Piece, textOf } from "../../fingerprint/observed/code-walk.ts";
import { type ReachedCode, reachesExport } from "../../fingerprint/observed/reached-code.ts";
import { ABSENT, type Dependency } from "../../tape/observed.ts";
import type { ReplayContext } from "../observe/observer.ts";

/** The port of a server that a test has started is another one in each run. */
const LOOPBACK_PORT = /\b(localhost|127\.0\.0\.1|\[::1\]):\d+/g;

const GLOBAL = "globalThis.";
/** How many of the latest outputs count for a task whose values cannot be read. */
const MOST_OUTPUTS = 40;

export interface RunValues {
  dependencies: Dependency[];
  /** The files whose code sets a value that could not be read. They count whole, with what they have read. */
  setters: string[];
  /** Why no tape can be true to this call, if that is so. */
  refusal?: string;
}

/**
 * Takes each such value itself where `run` can see it, and otherwise the run's kwargs and the code that sets it. Call it
 * as the task is opened, which is when a replay compares. An `outsideState` stands for all of them.
 */
export function runValuesOf(call: TaskCall, run: ReplayContext): RunValues {
  const { site, isLate, hasOutsideState } = call.declared;
  const found: RunValues = { dependencies: [], setters: [] };
  if (!site || !call.declared.run || hasOutsideState || call.alwaysRun || !run.observer.observes(call)) return found;
  const code = run.observer.code.of(call);
  const { enclosed, awaited, usesThis } = runTimeVariables(call.kind, site);
  // A factory that runs while its module loads gets arguments that are written in the code, which is hashed whole.
  const closed = isLate ? enclosed : [];
  const readable = code.states.filter(({ home, isSetByTask }) => home && code.declaring.includes(home) && !isSetByTask);
  const names = [...new Set([...closed, ...readable.map(({ name }) => name)])].sort();
  const values = new Map([...closureValues(call.declared.run, names), ...globalsReadBy(code)]);
  const whole = new Set<string>();
  for (const [name, value] of values) {
    const { hash, isWhole } = hashValue({ [name]: value }, call, run);
    found.dependencies.push({ kind: "value", name, state: hash });
    if (isWhole) whole.add(name);
  }

  const unread = code.states.filter((state) => !readable.includes(state) || !whole.has(state.name));
  const isPartial = usesThis || [...closed, ...values.keys()].some((name) => !whole.has(name));
  found.setters = [
    ...(isPartial ? [...site.files.map(({ path }) => path), ...run.observer.options.entries.slice(0, 1)] : []),
    ...unread.flatMap(({ setters }) => setters.map(({ module }) => module.file.path)),
  ];
  if (found.setters.length > 0)
    found.dependencies.push({ kind: "kwargs", name: "kwargs", state: kwargsHash(call, run) });
  // An object that cannot be read may have been made from what an earlier task gave.
  for (const name of isPartial ? [...run.outputs.keys()].slice(-MOST_OUTPUTS) : [])
    found.dependencies.push({ kind: "output", name, state: outputHash(name, run) as string });
  const unknowable = [
    ...closed.filter((name) => !values.has(name) && awaited.includes(name)),
    ...unread.filter(({ setters }) => setters.some(takesOutputOfTask)).map(({ name }) => name),
  ];
  return { ...found, refusal: refusalOf(unknowable, code, run) };
}

function refusalOf(unknowable: string[], code: ReachedCode, run: ReplayContext): string | undefined {
  if (unknowable.length > 0)
    return `it reads ${[...new Set(unknowable)].join(", ")}, which the run sets from an earlier answer, so its tape could not tell when that changes\n  pass the value in the task's params`;
  // What a person types is an answer, like a model's.
  if (code.own.some(({ facts }) => facts?.readsStandardInput) && !isatty(0))
    return "it reads standard input, which a replay cannot compare\n  read that in the flow, and pass it in the task's params";
  const [shared] = run.observer.code.sharedWithFlow(code);
  if (shared === undefined) return undefined;
  return `it changes ${shared}, which the flow reads, and a played task changes no variable\n  return the value from the task, and have the flow store it`;
}

/** The data that the project has put on `globalThis`, as far as the code reads it and does not set it itself. */
function globalsReadBy({ pieces }: ReachedCode): [string, unknown][] {
  const membersOf = ({ facts }: Piece) =>
    ["globalThis", "global"].flatMap((name) => [...(facts?.members.get(name) ?? [])]);
  const isSetHere = (name: string) =>
    pieces.some(
      (piece) => piece.code && new RegExp(`\\.${escapeRegExp(name)}\\s*(\\?\\?|\\|\\||[-+])?=[^=]`).test(textOf(piece)),
    );
  return [...new Set(pieces.flatMap(membersOf))].flatMap((name): [string, unknown][] => {
    const { enumerable, value } = Object.getOwnPropertyDescriptor(userRealm.global, name) ?? {};
    const isData = enumerable && value !== undefined && typeof value !== "function" && value !== userRealm.global;
    return isData && !isSetHere(name) ? [[GLOBAL + name, value]] : [];
  });
}

/** Today's hash of a value that a tape names. */
export function valueHash(name: string, call: TaskCall, run: ReplayContext): string {
  const values = name.startsWith(GLOBAL)
    ? new Map([[name, Reflect.get(userRealm.global, name.slice(GLOBAL.length))]])
    : closureValues(call.declared.run ?? {}, [name]);
  return values.has(name) ? hashValue({ [name]: values.get(name) }, call, run).hash : ABSENT;
}

/** Undefined for a task that has not ended. */
export function outputHash(key: string, { outputs }: ReplayContext): string | undefined {
  return outputs.has(key) ? sha256(JSON.stringify(outputs.get(key) ?? null)) : undefined;
}

export function kwargsHash(call: TaskCall, run: ReplayContext): string {
  return hashValue(run.observer.kwargs, call, run).hash;
}

/** Whether a statement, or a local variable that it uses, waits for a task. */
function takesOutputOfTask(setter: Piece): boolean {
  const locals = new Set([setter]);
  for (const { uses } of locals)
    for (const used of uses) if (typeof used !== "string" && (used.code?.scopes.length ?? 0) > 1) locals.add(used);
  return [...locals].some((piece) => piece.facts?.awaits && reachesExport(piece, /^flowtape#(task|agentTask)$/));
}

/** Hashes the data in a value. It is not whole if it holds a function, or an object whose state may be hidden. */
function hashValue(value: unknown, call: TaskCall, run: ReplayContext): { hash: string; isWhole: boolean } {
  let isWhole = true;
  const seen = new Map<object, number>();
  const dataOf = (one: unknown): unknown => {
    if (typeof one === "string") return one.replace(LOOPBACK_PORT, "$1");
    if (typeof one === "symbol") return String(one);
    if (Object(one) !== one) return one;
    const object = one as object;
    if (seen.has(object)) return `the object ${seen.get(object)}`;
    seen.set(object, seen.size);
    // A test runner's sandbox has classes of its own, so `instanceof` would not do.
    const type = Object.getPrototypeOf(object)?.constructor?.name ?? "Object";
    if (["Array", "Set", "Map"].includes(type)) return [type, ...[...(object as Iterable<unknown>)].map(dataOf)];
    if (["Date", "URL"].includes(type)) return dataOf(JSON.stringify(object));
    if (type === "RegExp") return String(object);
    if (ArrayBuffer.isView(object)) return sha256(new Uint8Array(object.buffer, object.byteOffset, object.byteLength));
    isWhole &&= type === "Object";
    // The fields of a package's object, such as a client's, hold sockets and counters that differ in each run.
    if (type !== "Object" && !isOwnClass(type, call, run)) return "an object";
    return Object.entries(object).map(([key, field]) => ({ [key]: dataOf(field) }));
  };
  const hash = sha256(JSON.stringify(run.codec.canonical(dataOf(value), "a value of the flow")));
  return { hash, isWhole };
}

function isOwnClass(name: string, call: TaskCall, { observer }: ReplayContext): boolean {
  return observer.code.of(call).modules.some(({ file }) => file.text.includes(`class ${name}`));
}
