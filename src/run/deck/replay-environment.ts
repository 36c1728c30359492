/** The keys and base URLs that a replay is given, from what its deck kept of its recording. */

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { unobserved } from "../../core/process/activity.ts";
import { AWS_KEYS, REQUIRED_KEYS } from "../../http/models/providers.ts";
import type { ReplayEnvironment } from "../../http/seal/environment.ts";
import { readEnvironment } from "../../tape/environment.ts";
import type { DeckEnvironment, Manifest } from "../../tape/format.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { dotenvOf } from "./dotenv.ts";

/** What a deck that names no environment is taken to have been recorded with. */
export const USUAL_ENVIRONMENT: DeckEnvironment = { keys: [...REQUIRED_KEYS, ...AWS_KEYS], urls: {} };

/** Undefined where no deck names an environment. The seal then sets the usual keys. */
export function replayEnvironment(
  manifests: (Pick<Manifest, "environment"> | undefined)[],
  project: string,
): ReplayEnvironment | undefined {
  if (!manifests.some((manifest) => manifest?.environment)) return undefined;
  const all = manifests.map((manifest) => manifest?.environment ?? USUAL_ENVIRONMENT);
  return {
    keys: [...new Set(all.flatMap(({ keys }) => keys))],
    urls: Object.assign({}, ...all.map(({ urls }) => urls)),
    dotenv: dotenvOf(project),
  };
}

/** For test code. Without a `deck` of its own, it takes what the test decks in the directory `decks` have together. */
export function testEnvironment(project: string, decks: string, deck?: string): ReplayEnvironment | undefined {
  return unobserved(() => {
    const own = deck === undefined ? undefined : readEnvironment(deck);
    return replayEnvironment(own ? [own] : testManifestsUnder(decks), project);
  });
}

function testManifestsUnder(directory: string): Pick<Manifest, "environment">[] {
  if (existsSync(join(directory, MANIFEST_FILE))) {
    const manifest = readEnvironment(directory);
    return manifest?.type === "test" ? [manifest] : [];
  }
  if (!existsSync(`${directory}/`)) return [];
  return readdirSync(directory, { withFileTypes: true })
    .filter((entry) => entry.isDirectory() && entry.name !== "node_modules")
    .flatMap(({ name }) => testManifestsUnder(join(directory, name)));
}
