/** Reads today's state of each kind of dependency. A recording and a replay use the same reader. */

import { posix } from "node:path";
import { parseEnv } from "node:util";
import type { TaskCall } from "../../context/task-backend.ts";
import { sortedByKey } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { ownEntry } from "../../core/json.ts";
import { withoutNamedPasswords } from "../../core/redact/named-values.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import type { ReachedCode } from "../../fingerprint/observed/reached-code.ts";
import { ABSENT, type Dependency, GLOB_SEPARATOR, type Observed, PRESENT } from "../../tape/observed.ts";
import { lookThrough } from "../../workspace/disk.ts";
import { digestFile } from "../../workspace/file-state.ts";
import { agentEnvironment, agentOfSetting } from "../observe/agent-settings.ts";
import type { Observation } from "../observe/observation.ts";
import type { Ignored, ReplayContext } from "../observe/observer.ts";
import { isEnvFile, shortTextOf } from "../observe/project-files.ts";
import { comparedAddress, comparedValue } from "../observe/variables.ts";
import { outsideName, outsidePath } from "./outside-files.ts";
import { kwargsHash, outputHash, valueHash } from "./run-values.ts";

const LONGEST_REDACTED = 2 ** 20;

type Named = Omit<Dependency, "state"> & { state?: string };

export interface Reading {
  call: TaskCall;
  run: ReplayContext;
  ignored: Ignored;
}

interface Kind {
  /** Undefined where this checkout lacks it, so that it is unchecked. */
  read(dependency: Named, reading: Reading): string | undefined;
  isIgnored?(dependency: Named, ignored: Ignored): boolean;
  /** Its name in a message. */
  label(dependency: Named): string;
  /** Its state is no hash, so a message shows it. */
  isShown?: boolean;
}

const ignoredPath: Kind["isIgnored"] = ({ name }, ignored) => ignored.path(name);

export const KINDS: Record<Dependency["kind"], Kind> = {
  variable: {
    read: ({ name }, { run }) => variableHash(name, process.env[name], run),
    isIgnored: ({ name }, ignored) => ignored.variable(name),
    label: ({ name }) => `$${name}`,
  },
  dotenv: {
    read({ name, from = "" }, { run }) {
      const variables = dotenvVariables(from, run);
      return variables && (variableHash(name, ownEntry(variables, name), run) ?? ABSENT);
    },
    isIgnored: ({ name, from = "" }, ignored) => ignored.variable(name) || ignored.path(from),
    label: ({ name, from }) => `$${name} in ${from}`,
  },
  dotenvAdditions: {
    read({ name, from = "" }, { run, ignored }) {
      const variables = dotenvVariables(from, run);
      const isSet = (one: string) => ownEntry(variables, one) !== undefined && !ignored.variable(one);
      return name.split(" ").filter(isSet).join(", ") || ABSENT;
    },
    isIgnored: ({ from = "" }, ignored) => ignored.path(from),
    label: ({ from }) => `the new variables in ${from}`,
    isShown: true,
  },
  ignoredFile: {
    read({ name }, { run }) {
      const { files } = run.observer;
      return files.stateOf(name) === ABSENT ? undefined : privateFileHash(files.absolute(name), run);
    },
    isIgnored: ignoredPath,
    label: ({ name }) => name,
  },
  ignoredListing: {
    read: ({ name }, { run, ignored }) =>
      listingHash(run.observer.files.list(name.split(GLOB_SEPARATOR)).unshared, ignored),
    isIgnored: ignoredPath,
    label: ({ name }) => `the git-ignored files in ${name}`,
  },
  outsideFile: {
    read: ({ name }, { run }) => privateFileHash(outsidePath(name, run), run),
    isIgnored: ignoredPath,
    label: ({ name }) => name,
  },
  agentVariables: {
    read: ({ name }, { run }) => sha256(agentEnvironment(name, run)),
    label: ({ name }) => `agents.${name}.env`,
  },
  package: {
    read: ({ name, from }, { run }) => run.observer.code.versionOf(name, from),
    isIgnored: ({ name }, ignored) => ignored.package(name),
    label: ({ name }) => `npm:${name}`,
    isShown: true,
  },
  value: {
    read: ({ name }, { call, run }) => (call.declared.hasOutsideState ? undefined : valueHash(name, call, run)),
    label: ({ name }) => `the value of ${name}`,
  },
  output: {
    // One that has not ended by now cannot have reached the task.
    read: ({ name, state }, { run }) => outputHash(name, run) ?? state,
    label: ({ name }) => `the output of ${name}, from which the flow may set what the task reads`,
  },
  keyOrder: {
    read: (_, { call }) => sha256(JSON.stringify(keysIn(call.declared.params))),
    label: () => "the order of the keys in its params",
  },
  kwargs: {
    read: (_, { call, run }) => kwargsHash(call, run),
    label: () => "the run's kwargs, from which the flow sets what the task reads",
  },
};

/** A tape's dependencies. Format 2 named some in a list of its own, with no state to compare. */
export function dependenciesOn({ unshared = [], dependencies = [] }: Observed): Named[] {
  const stateless = unshared.map((entry): Named => {
    const [, folder, agent] = /^list:(.*)|^env:agents\.(.*)/s.exec(entry) ?? [];
    if (folder !== undefined) return { kind: "ignoredListing", name: folder };
    return agent === undefined ? { kind: "ignoredFile", name: entry } : { kind: "agentVariables", name: agent };
  });
  return [...stateless, ...dependencies];
}

/** Undefined for a variable that is unset, or that does not count. */
function variableHash(name: string, value: string | undefined, { codec }: ReplayContext): string | undefined {
  const compared = comparedAddress(name, value, codec);
  return typeof compared === "string" ? sha256(withoutNamedPasswords(`${name}=${compared}`)) : undefined;
}

/** The keys of each object in a value that has several, in their order. Objects with the same keys count once. */
function keysIn(value: unknown): string[][] {
  const lists = new Map<string, string[]>();
  const objects = new Set([value]);
  for (const one of objects) {
    if (!(one instanceof Object) || ArrayBuffer.isView(one)) continue;
    const keys = Object.keys(one);
    if (!Array.isArray(one) && keys.length > 1) lists.set(keys.join("\0"), keys);
    for (const inner of Object.values(one)) if (inner instanceof Object) objects.add(inner);
  }
  return [...lists.values()];
}

/** Undefined if there is no such file. */
function dotenvVariables(path: string, { observer }: ReplayContext): Record<string, string> | undefined {
  const text = observer.files.stateOf(path) === ABSENT ? undefined : observer.files.shortText(path, LONGEST_REDACTED);
  return text === undefined ? undefined : (parseEnv(text) as Record<string, string>);
}

/** Undefined for a list with no path in it. */
function listingHash(paths: readonly string[], ignored: Ignored): string | undefined {
  const counted = paths.filter((path) => !ignored.path(path));
  return counted.length > 0 ? sha256(counted.join("\0")) : undefined;
}

/**
 * The hash of a file that is not committed. Its secrets are taken out first, by rules that are the same on every machine,
 * so that a colleague's own key changes nothing. Undefined if there is no such file.
 */
export function privateFileHash(absolute: string, { config }: ReplayContext): string | undefined {
  const stats = lookThrough(absolute);
  if (!stats?.isFile()) return stats && PRESENT;
  const text = shortTextOf(absolute, LONGEST_REDACTED);
  return text === undefined ? digestFile(absolute, stats.size).hash : sha256(withoutSecrets(text, config));
}

/** Whether the hash of such a file would let a reader confirm a guess at a secret that only this run knows of. */
function hashRevealsSecret(absolute: string, { config, codec }: ReplayContext): boolean {
  const text = withoutSecrets(shortTextOf(absolute, LONGEST_REDACTED) ?? "", config);
  return !codec.redactor.isClean(text);
}

function withoutSecrets(text: string, { redact }: ReplayContext["config"]): string {
  return withoutNamedPasswords(new Redactor(redact, {}).text(text));
}

interface Used {
  code: ReachedCode;
  /** The dotenv files and the git-ignored files that it read. */
  privateFiles: readonly string[];
  /** The variables whose values its tape does not hold. */
  hashedVariables: readonly string[];
  /** All the text of its requests and its output. */
  allText(): string;
}

/** Lists the `dependencies` of a task that has run. */
export function dependenciesOf(observation: Observation, used: Used, reading: Reading): Dependency[] {
  const { run, ignored } = reading;
  const { files, code } = run.observer;
  const found: Dependency[] = [...observation.dependencies];
  const add = (dependency: Omit<Dependency, "state">, state = KINDS[dependency.kind].read(dependency, reading)) => {
    if (state !== undefined) found.push({ ...dependency, state });
  };

  for (const name of used.hashedVariables)
    add({ kind: "variable", name }, variableHash(name, observation.environment[name], run));
  for (const path of used.privateFiles) {
    if (isEnvFile(path)) found.push(...variablesReadFrom(path, used.code, reading));
    else add({ kind: "ignoredFile", name: path }, stateWhenRead(observation, path, reading));
  }
  for (const [absolute, state] of observation.outsideFiles)
    add({ kind: "outsideFile", name: outsideName(absolute, run) }, hashRevealsSecret(absolute, run) ? PRESENT : state);
  for (const [name, { unshared }] of observation.listings)
    add({ kind: "ignoredListing", name }, listingHash(unshared, ignored) ?? ABSENT);
  for (const name of [...observation.settings].map(agentOfSetting))
    if (name !== undefined) add({ kind: "agentVariables", name });
  for (const { name, importer } of used.code.packages()) {
    const from = posix.normalize(posix.dirname(files.nameOf(importer.file.path)));
    // The folder is named only where it changes which version is found.
    add({ kind: "package", name, ...(code.versionOf(name, from) !== code.versionOf(name) && { from }) });
  }

  // The fingerprint leaves the order out. It counts once the task has written all of some object's keys into a text.
  const isWrittenOut = (keys: string[]) =>
    keys.every((key) => used.allText().includes(`\\"${key}\\"`) || used.allText().includes(`${key}: `));
  if (reading.call.type === "function" && keysIn(reading.call.declared.params).some(isWrittenOut))
    add({ kind: "keyOrder", name: "params" });

  const counted = found.filter((one) => !KINDS[one.kind].isIgnored?.(one, ignored));
  const byKey = new Map(counted.map((one) => [`${one.kind} ${one.name} ${one.from}`, one]));
  return sortedByKey(byKey).map(([, dependency]) => dependency);
}

function stateWhenRead(observation: Observation, path: string, { run }: Reading): string | undefined {
  const isOnlyProbed = observation.files.get(path) === PRESENT;
  if (isOnlyProbed || hashRevealsSecret(run.observer.files.absolute(path), run)) return PRESENT;
  return observation.privateHashes.get(path);
}

/** The variables that the code names, of those that a dotenv file sets or could set. */
function variablesReadFrom(path: string, code: ReachedCode, { run }: Reading): Dependency[] {
  const inFile = dotenvVariables(path, run);
  const set = Object.keys(inFile ?? {});
  const ofProcess = code.variables(set);
  const counts = (name: string) => comparedValue(name, ownEntry(inFile, name), run.codec) !== undefined;
  const named = [...(inFile ? ofProcess : []), ...set.filter((name) => code.mentions(name))].filter(counts);
  const found = named.map((name): Dependency => {
    return { kind: "dotenv", name, from: path, state: variableHash(name, ownEntry(inFile, name), run) ?? ABSENT };
  });
  // Code that parses the file itself reads its variables from an object, so any of these words may name one.
  const others = new Set(code.capitalWords().filter((name) => !ofProcess.includes(name) && !set.includes(name)));
  const name = [...others].filter(counts).sort().join(" ");
  return name === "" ? found : [...found, { kind: "dotenvAdditions", name, from: path, state: ABSENT }];
}
