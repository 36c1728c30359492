import { readFileSync, statSync } from "node:fs";
import { dirname, posix, relative } from "node:path";
import { type Awaitable, andThen } from "../../core/awaitable.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { pathWithin, toPosix } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { isObject } from "../../core/json.ts";
import type { Fingerprinted } from "../../core/types/fingerprint.ts";
import { type SourcePieces, sourcePieces } from "../../fingerprint/code/source.ts";
import { type CallMaterial, type FileHashes, fingerprinter } from "../../fingerprint/compute.ts";
import { decodeValue, encodeValue } from "../../fingerprint/values.ts";
import { isText } from "../../workspace/file-state.ts";
import { escapeGlob, Patterns } from "../../workspace/patterns.ts";
import type { Definition } from "../declare/definition.ts";
import type { CallContext } from "../declare/options.ts";
import type { AgentSpec, Prepared } from "./prepare.ts";
import type { Host } from "./task-group.ts";
import { resolveGlobs } from "./templates.ts";
import { unseenValuesWarning } from "./unseen-values.ts";

const NO_SOURCES = { sources: new Map<string, string>() };
const fingerprinters = new WeakMap<Host, WeakMap<Definition, (call: CallMaterial) => Fingerprinted>>();

export interface CallFacts {
  unit: string | null;
  /** The key without `~n`, which is no part of a fingerprint. */
  family: string;
  inputs: FileHashes;
  agent?: { spec: AgentSpec; instructions: string };
}

/** Gathers all that identifies a call. */
export function fingerprintCall(host: Host, prepared: Prepared, facts: CallFacts): Awaitable<Fingerprinted> {
  const { definition, context } = prepared;
  const { normalize, outsideState, changes } = definition.options;
  const plain = { ...context, key: facts.family };
  // A normaliser may change its argument in place, and the task must still get the params as they were.
  const params = normalize ? normalize(copyOf(context.params)) : context.params;
  const isPlain = context.key === facts.family;
  const { spec, instructions } = facts.agent ?? {};
  const rendering = isPlain && !normalize ? instructions : spec?.instructions({ ...plain, params });
  return andThen(rendering, (rendered) => {
    const material: CallMaterial = {
      instructions: rendered && spec?.portable(rendered),
      changes: isPlain ? prepared.changes.globs : resolveGlobs("changes", changes, plain),
      plugin: spec?.plugin === undefined ? undefined : pluginFiles(host, spec.plugin),
      unit: facts.unit,
      params,
      inputs: facts.inputs,
      ...sourceFiles(host, definition, plain),
    };
    return andThen(outsideState?.(plain), (value) => {
      if (outsideState) material.outsideState = { value };
      return fingerprinterOf(host, definition, spec)(material);
    });
  });
}

function copyOf(params: unknown): unknown {
  try {
    return decodeValue(encodeValue(params, "params"));
  } catch (error) {
    // Dropping what a tape cannot hold is one of the things that a normaliser is for.
    if (error instanceof FlowtapeError) return isObject(params) ? { ...params } : params;
    throw error;
  }
}

function fingerprinterOf(host: Host, definition: Definition, spec: AgentSpec | undefined) {
  const ofHost = fingerprinters.get(host) ?? new WeakMap<Definition, (call: CallMaterial) => Fingerprinted>();
  fingerprinters.set(host, ofHost);
  let made = ofHost.get(definition);
  if (!made) {
    const { kind, options } = definition;
    const servers = Object.keys(spec?.mcpServers ?? {}).sort();
    const agent = spec && {
      ...spec.routes[0],
      outputFrom: definition.type === "agent" ? definition.options.outputFrom : undefined,
      // Only their names: how a server is started differs from machine to machine.
      mcpServers: servers.length > 0 ? servers : undefined,
    };
    const { params: paramsSchema, output: outputSchema, version } = options;
    const source = version === undefined ? codeOf(definition, host) : undefined;
    const unseen = source && unseenValuesWarning(definition);
    if (unseen) host.warn(unseen);
    made = fingerprinter({ kind, paramsSchema, outputSchema, version, source, agent }, host.codec);
    ofHost.set(definition, made);
  }
  return made;
}

function codeOf({ type, kind, options, site }: Definition, host: Host): SourcePieces | undefined {
  const validators = Object.values(options.validators ?? {});
  if (type === "agent" && validators.length === 0) return undefined;
  if (site.files.length > 0) return sourcePieces(kind, site);
  host.warn(
    `${kind} is declared in no file that can be read, so its fingerprint depends on the loader; give it a version`,
  );
  const parts = ["run" in options ? options.run : "", ...validators];
  const text = parts.map((part) => (typeof part === "function" ? String(part) : JSON.stringify(part))).join("\n");
  return new Map([["run", { hash: sha256(text), text }]]);
}

/** A glob that matches nothing from the project's root is tried from the declaring file. */
function sourceFiles(host: Host, { kind, options, site }: Definition, context: CallContext) {
  if (!options.sources) return NO_SOURCES;
  const sources = new Map<string, string>();
  const sourceTexts = new Map<string, string>();
  const { root } = host.sources;
  const globs = resolveGlobs("sources", options.sources, { ...context, cwd: root });
  const excluded = globs.filter((glob) => glob.startsWith("!"));
  for (const glob of globs.filter((candidate) => !excluded.includes(candidate))) {
    const hashesOf = (tried: string) => host.sources.hashInputs(new Patterns([tried, ...excluded])).hashes;
    let hashes = hashesOf(glob);
    const [file] = site.files;
    if (hashes.size === 0 && file)
      hashes = hashesOf(posix.join(escapeGlob(fromProject(host, dirname(file.path))), glob));
    if (hashes.size === 0) host.warn(`${kind}: no file matches "${glob}" in its sources`);
    for (const [path, hash] of hashes) {
      sources.set(path, hash);
      const absolute = host.sources.absolute(path);
      const content = statSync(absolute).size <= 8192 ? readFileSync(absolute) : undefined;
      if (content && isText(content)) sourceTexts.set(path, content.toString());
    }
  }
  return { sources, sourceTexts };
}

/** The flow's modules may have been loaded from the project itself or from its scratch copy. */
function fromProject(host: Host, path: string): string {
  return pathWithin(host.sources.root, path) ?? toPosix(relative(host.projectRoot, path));
}

/** By their paths within the plugin, so that moving it changes nothing. */
function pluginFiles(host: Host, plugin: string): FileHashes {
  const base = pathWithin(host.sources.root, plugin) ?? toPosix(relative(host.sources.root, plugin));
  const { hashes } = host.sources.hashInputs(new Patterns([escapeGlob(base)]));
  return new Map([...hashes].map(([path, hash]) => [base === "" ? path : path.slice(base.length + 1), hash]));
}
