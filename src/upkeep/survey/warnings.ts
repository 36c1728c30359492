/** What `freshness` warns of: all that fails nothing today, and may later. */

import { tmpdir } from "node:os";
import { agentSettings, locateCommand } from "../../agents/launch/settings.ts";
import { installedVersion } from "../../agents/launch/version.ts";
import { orNothing } from "../../core/fallible.ts";
import { isObject, type Json, pathTo } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import { flowtapeCommand } from "../../core/process/shell.ts";
import { clip, escapeRegExp, indent, plural } from "../../core/text.ts";
import type { Fingerprinted } from "../../core/types/fingerprint.ts";
import { narrowingAdvice } from "../../replay/depends/workspace-files.ts";
import { attemptsIn } from "../read/snapshot.ts";
import { isMatching } from "./statuses.ts";
import type { Survey } from "./survey.ts";

export async function warningsOf(survey: Survey): Promise<string[]> {
  const { deck, manifest, findings, replay, isOrphan } = survey;
  if (isOrphan) return [];
  const warnings = replay?.codedWarnings.map(({ message }) => message) ?? [];
  if (manifest?.run?.failed && !findings.some(({ tape, status }) => tape || status === "corrupt")) {
    warnings.push(
      `${deck.shown} holds no tape, since its recording failed\n  record it, or delete the folder if you do not need it`,
    );
  } else if (manifest?.complete === false) warnings.push(`the recording of ${deck.shown} did not end`);

  const volatile = new Set<string>();
  for (const {
    key,
    kind,
    status,
    tape,
    calls: [call],
    unusedExchanges,
  } of findings) {
    const unseen = status === "changed" && tape?.observed?.workspace?.because;
    if (unseen) warnings.push(`${kind}: ${indent(narrowingAdvice(unseen)).trimStart()}`);
    if (unusedExchanges)
      warnings.push(
        `${deck.shown} holds ${plural(unusedExchanges.length, "exchange")} that its command's last run did not make\n  if that run had no filter: ${flowtapeCommand("prune", deck.shown, "--exchanges")}`,
      );
    const asked = call && (call.today ?? tape);
    for (const { path, what, sample } of asked ? volatilePlaces(asked) : []) {
      // One warning speaks for all the tapes of a kind.
      if (volatile.has(`${kind} ${what}`)) continue;
      volatile.add(`${kind} ${what}`);
      warnings.push(
        `${key}: ${path} holds ${what} (${clip(sample, 60)}); if that differs from run to run, the tape cannot stay fresh\n  leave it out, or drop it with the task's normalize`,
      );
    }
  }
  return [...warnings, ...(await otherAgentVersions(survey))];
}

/** A warning for each agent that is installed here in another version than its fresh tapes were made with. None is started. */
async function otherAgentVersions({ findings, deck, repeatable }: Survey): Promise<string[]> {
  const { project, shown } = deck;
  const tapes = findings.filter(isMatching).flatMap(({ tape }) => tape ?? []);
  const made = tapes
    .flatMap((tape) => attemptsIn(tape).map(({ agent = "", agentVersion }) => ({ tape, agent, agentVersion })))
    .filter(({ agent, agentVersion }) => agent && agentVersion);
  // The replay reports a config that does not load.
  const config = repeatable && made.length > 0 && (await deck.config().catch(() => undefined));
  if (!config) return [];
  return [...groupBy(made, ({ agent }) => agent)].flatMap(([name, own]) => {
    const installed = orNothing(() => installedVersion(locateCommand(agentSettings(name, config), project, project)));
    const others = own.filter(({ agentVersion }) => agentVersion !== installed);
    if (!installed || others.length === 0) return [];
    const count = new Set(others.map(({ tape }) => tape)).size;
    const versions = new Set(others.map(({ agentVersion }) => agentVersion));
    return (
      `${shown} has ${plural(count, "tape")} of ${name} ${[...versions].join(", ")}, and ${installed} is installed\n` +
      `  see whether that version asks the same: ${flowtapeCommand("refresh", shown, "--all")}`
    );
  });
}

/** The places in a call's params and instructions that look as if they will differ in the next run. */
function volatilePlaces({ definition, params }: Fingerprinted) {
  const texts = [
    ...leaves(params.params, "params"),
    ...[definition.instructions ?? []].flat().flatMap((line) => leaves(line, "instructions")),
  ];
  return texts.flatMap(([path, text]) =>
    SIGNS.flatMap(([what, pattern]) => {
      const sample = pattern.exec(text)?.[0];
      return sample === undefined ? [] : { path, what, sample };
    }),
  );
}

const SIGNS: [what: string, pattern: RegExp][] = [
  [
    "a timestamp",
    /\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?|\b\d\d:\d\d:\d\d GMT|(?<![\w.])1[6-9]\d{11}(?![\w.])/,
  ],
  ["a UUID", /\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/i],
  [
    "a temp path",
    new RegExp(
      `(?<![\\w.}/-])(${escapeRegExp(tmpdir())}|/tmp|(/private)?/var/folders)[\\\\/][^\\s"']+|\\\\AppData\\\\Local\\\\Temp\\\\\\S+`,
    ),
  ],
];

function leaves(value: Json | undefined, path: string): [path: string, text: string][] {
  if (Array.isArray(value)) return value.flatMap((item, index) => leaves(item, pathTo(path, index)));
  if (!isObject(value)) return value === undefined ? [] : [[path, String(value)]];
  if ("$type" in value) return leaves(value.value, path);
  return Object.entries(value).flatMap(([key, item]) => leaves(item, pathTo(path, key)));
}
