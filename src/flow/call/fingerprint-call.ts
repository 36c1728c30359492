import { readFileSync, statSync } from "node:fs";
import { dirname, posix, relative } from "node:path";
import type { RunContext } from "../../context/run-context.ts";
import { type Awaitable, andThen } from "../../core/awaitable.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { escapeGlob, pathWithin, toPosix } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { isObject } from "../../core/json.ts";
import { memoized } from "../../core/memo.ts";
import type { Fingerprinted } from "../../core/types/fingerprint.ts";
import { sourceFileHash } from "../../fingerprint/code/parsed-file.ts";
import { type SourcePieces, sourcePieces } from "../../fingerprint/code/source.ts";
import { type CallMaterial, type FileHashes, fingerprinter } from "../../fingerprint/compute.ts";
import { decodeValue, encodeValue } from "../../fingerprint/values.ts";
import { ignoredAmong } from "../../workspace/capture/ignore-rules.ts";
import { deadBranches } from "../../workspace/dead-branches.ts";
import { isText } from "../../workspace/file-state.ts";
import { Patterns } from "../../workspace/patterns.ts";
import type { Definition } from "../declare/definition.ts";
import type { CallContext } from "../declare/options.ts";
import type { AgentSpec, InstructedAgent, Prepared } from "./prepare.ts";
import { resolveGlobs } from "./templates.ts";

const NO_SOURCES = { sources: new Map<string, string>() };

interface CallFacts {
  unit: string | null;
  /** The key without `~n`, which is no part of a fingerprint. */
  family: string;
  inputs: FileHashes;
  agent?: InstructedAgent;
}

/** Gathers all that identifies a call. */
export function fingerprintCall(run: RunContext, prepared: Prepared, facts: CallFacts): Awaitable<Fingerprinted> {
  const { definition, context } = prepared;
  const { normalize, outsideState, changes } = definition.options;
  run.codec.places.expect(prepared.changes);
  const plain = { ...context, key: facts.family };
  // A normaliser may change its argument in place, and the task must still get the params as they were.
  const params = normalize ? normalize(copyOf(context.params)) : context.params;
  const isPlain = context.key === facts.family;
  const { spec, instructions } = facts.agent ?? {};
  const rendering = isPlain && !normalize ? instructions : spec?.instructions(run.workspace.lend({ ...plain, params }));
  return andThen(rendering, (rendered) => {
    const material: CallMaterial = {
      instructions: rendered && spec?.portable(rendered),
      changes:
        isPlain && changes ? prepared.changes.globs : resolveGlobs("changes", changes, run.workspace.lend(plain)),
      plugin: spec?.plugin === undefined ? undefined : pluginFiles(run, spec.plugin),
      unit: facts.unit,
      params,
      inputs: facts.inputs,
      ...sourceFiles(run, definition, plain),
    };
    return andThen(outsideState?.(run.workspace.lend(plain)), (value) => {
      if (outsideState) material.outsideState = { value };
      return fingerprinters(run)(definition, spec)(material);
    });
  });
}

function copyOf(params: unknown): unknown {
  try {
    return decodeValue(encodeValue(params, "params"));
  } catch (error) {
    // The params may hold what a tape cannot, since a normaliser is the way to drop that. A shallow copy must do.
    if (error instanceof FlowtapeError) return isObject(params) ? { ...params } : params;
    throw error;
  }
}

/** A run makes one fingerprinter for all the calls of a kind. */
const fingerprinters = memoized((run: RunContext) =>
  memoized((definition: Definition, spec: AgentSpec | undefined) => fingerprinterOf(run, definition, spec)),
);

function fingerprinterOf(run: RunContext, definition: Definition, spec: AgentSpec | undefined) {
  const { kind, options } = definition;
  const servers = Object.keys(spec?.mcpServers ?? {}).sort();
  const agent = spec && {
    ...spec.route,
    outputFrom: definition.type === "agent" ? definition.options.outputFrom : undefined,
    // Only their names: how a server is started differs from machine to machine.
    mcpServers: servers.length > 0 ? servers : undefined,
  };
  const { params: paramsSchema, output: outputSchema, version } = options;
  const source = version === undefined ? codeOf(definition, run) : undefined;
  return fingerprinter({ kind, paramsSchema, outputSchema, version, source, agent }, run.codec);
}

function codeOf({ type, kind, options, site }: Definition, run: RunContext): SourcePieces | undefined {
  const validators = Object.values(options.validators ?? {});
  if (type === "agent" && validators.length === 0) return undefined;
  if (site.files.length > 0) return sourcePieces(kind, site);
  run.warn(
    `${kind} is declared in no file that can be read, so its fingerprint depends on the loader; give it a version`,
  );
  const parts = ["run" in options ? options.run : "", ...validators];
  const text = parts.map((part) => (typeof part === "function" ? String(part) : JSON.stringify(part))).join("\n");
  return new Map([["run", { hash: sha256(text), text }]]);
}

/** A glob that matches nothing from the project's root is tried from the declaring file. */
function sourceFiles(run: RunContext, { kind, options, site }: Definition, context: CallContext) {
  if (!options.sources) return NO_SOURCES;
  const sources = new Map<string, string>();
  const sourceContents = new Map<string, string>();
  const sourceTexts = new Map<string, string>();
  const { root } = run.sources;
  const globs = resolveGlobs("sources", options.sources, { ...context, cwd: root });
  const excluded = globs.filter((glob) => glob.startsWith("!"));
  for (const glob of globs.filter((candidate) => !excluded.includes(candidate))) {
    const hashesOf = (one: string) => run.sources.hashInputs(new Patterns([one, ...excluded])).hashes;
    let [tried, hashes] = [glob, hashesOf(glob)];
    const [file] = site.files;
    if (hashes.size === 0 && file) {
      tried = posix.join(escapeGlob(fromProject(run, dirname(file.path))), glob);
      hashes = hashesOf(tried);
    }
    const unmatched = hashes.size === 0 ? [glob] : deadBranches(tried, [...hashes.keys()]);
    for (const one of unmatched) run.warn(`${kind}: no file matches "${one}" in its sources`);
    for (const [path, hash] of hashes) {
      const absolute = run.sources.absolute(path);
      sources.set(path, sourceFileHash(absolute, hash));
      sourceContents.set(path, hash);
      const content = statSync(absolute).size <= 8192 ? readFileSync(absolute) : undefined;
      if (content && isText(content)) sourceTexts.set(path, content.toString());
    }
  }
  for (const path of ignoredSources(run, [...sourceTexts.keys()])) sourceTexts.delete(path);
  return { sources, sourceContents, sourceTexts };
}

const ignoredIn = memoized((_: RunContext) => new Map<string, boolean>());

/** A file that git ignores may hold keys, so its text stays off the tape. */
function ignoredSources(run: RunContext, paths: string[]): string[] {
  const known = ignoredIn(run);
  const unknown = paths.filter((path) => !known.has(path) && !path.startsWith("../"));
  const ignored = ignoredAmong(run.projectRoot, unknown);
  for (const path of unknown) known.set(path, ignored.has(path));
  return paths.filter((path) => known.get(path));
}

/** The flow's modules may have been loaded from the project itself or from its scratch copy. */
function fromProject(run: RunContext, path: string): string {
  return pathWithin(run.sources.root, path) ?? toPosix(relative(run.projectRoot, path));
}

/** The hashes of a plugin's files, by their paths within the plugin, so that moving it changes no fingerprint. */
function pluginFiles(run: RunContext, plugin: string): FileHashes {
  const base = pathWithin(run.sources.root, plugin) ?? toPosix(relative(run.sources.root, plugin));
  const { hashes } = run.sources.hashInputs(new Patterns([escapeGlob(base)]));
  return new Map([...hashes].map(([path, hash]) => [base === "" ? path : path.slice(base.length + 1), hash]));
}
