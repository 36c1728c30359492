/** A played task does not call the tasks inside it, so all that they depend on must count for it too. */

import type { TaskCall } from "../../context/task-backend.ts";
import { orNothing } from "../../core/fallible.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import type { Tape } from "../../tape/format.ts";
import { GLOB_SEPARATOR, observedFiles, PRESENT } from "../../tape/observed.ts";
import { dependenciesOn } from "../depends/dependencies.ts";
import { outsidePath } from "../depends/outside-files.ts";
import { sourcesOf } from "../depends/workspace-files.ts";
import { OWN_SETTINGS, routingSettingNames } from "./agent-settings.ts";
import type { Observation } from "./observation.ts";
import type { ReplayContext } from "./observer.ts";

/** What a nested call declares. Call it before that task starts. */
export function observeNestedCall(outer: Observation, call: TaskCall, run: ReplayContext): void {
  const { inputs, hasOutsideState, agent } = call.declared;
  outer.readAll(inputs);
  for (const path of sourcesOf(call)) outer.use("read", run.sources.absolute(path));
  if (agent?.plugin !== undefined) outer.use("read", agent.plugin);
  if (hasOutsideState) outer.blindSpot(`called ${call.kind}, whose outsideState is checked only when it is called`);
  outer.withOuter((one) => one.nested.push(call));
  if (agent) outer.note("settings", routingSettingNames(call.kind));
}

/** What a nested task was seen to use when its own tape was recorded, for one that is played or ran in another run. */
export function observeNestedTape(outer: Observation, tape: Tape, blobs: BlobSource, run: ReplayContext): void {
  const { observed = {}, blindSpots = [] } = tape;
  for (const path of Object.keys(tape.inputs.files ?? {})) outer.read(path);
  for (const [path, state] of Object.entries(orNothing(() => observedFiles(observed, blobs)) ?? {}))
    outer.read(path, state === PRESENT ? "probe" : "read");
  for (const { kind, name, from } of dependenciesOn(observed)) {
    if (kind === "ignoredFile" || kind === "dotenv" || kind === "dotenvAdditions") outer.read(from ?? name);
    if (kind === "outsideFile") outer.use("read", outsidePath(name, run));
    if (kind === "variable") outer.note("variables", [name]);
  }
  if (observed.workspace) outer.dependOnWorkspace(observed.workspace.because);
  for (const key of Object.keys(observed.listings ?? {})) outer.listed(key.split(GLOB_SEPARATOR));
  for (const query of observed.searches ?? []) outer.searched(query);
  outer.note("blindSpots", blindSpots);
  outer.note("untaped", observed.untaped ?? []);
  outer.note("scripts", observed.code?.whole ?? []);
  outer.note("variables", Object.keys(observed.variables ?? {}));
  const routing = Object.keys(observed.settings ?? {}).filter((name) => !OWN_SETTINGS.includes(name));
  outer.note("settings", routing);
}
