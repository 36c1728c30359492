import { existsSync, realpathSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { pathWithin } from "../../../core/fs/paths.ts";
import { mapStrings } from "../../../core/json.ts";
import type { Launch } from "../../launch/launch.ts";
import { type Fields, pick } from "../../launch/loose-json.ts";
import { ANY, mergeSettings, restricting } from "../../launch/restrictions.ts";
import { readSettings } from "../../launch/user-files.ts";

/** Settings that only take something away, and so are kept from the project whether or not it is trusted. */
const RESTRICTIONS = {
  tools: { exclude: ANY, confirmationRequired: ANY },
  mcp: { excluded: ANY },
  context: { fileFiltering: { customIgnoreFilePaths: ANY } },
  security: { disableYoloMode: true, environmentVariableRedaction: { enabled: true, blocked: ANY } },
};

const PERSONAL_POLICIES = {
  tools: ANY,
  security: ANY,
  mcp: { allowed: ANY },
  context: { fileFiltering: ANY },
};

/** The user's and the project's restrictions, as the Gemini CLI's settings. */
export function geminiRestrictions({ setup }: Launch, personal: Fields, userHome: string): Fields {
  const { cwd, projectRoot } = setup;
  const ofProject = [projectRoot, cwd].map((folder) => readSettings(join(folder, ".gemini", "settings.json")));
  const ignoreFile = join(projectRoot, ".geminiignore");
  const isLeftBehind = existsSync(ignoreFile) && !existsSync(join(cwd, ".geminiignore"));
  // In the launch, `~` would be its private home.
  const policyPaths = mapStrings(pick(personal, ["policyPaths", "adminPolicyPaths"]), (path) =>
    path.replace(/^~(?=$|[/\\])/, () => userHome),
  );
  return mergeSettings(
    policyPaths,
    restricting(personal, PERSONAL_POLICIES),
    ...[personal, ...ofProject].map((layer) => restricting(layer, RESTRICTIONS)),
    isLeftBehind ? { context: { fileFiltering: { customIgnoreFilePaths: [relative(cwd, ignoreFile)] } } } : {},
  );
}

/** The user's trusted folders, among which a copy of the project has the trust, or the distrust, of the original. */
export function trustedFolders({ setup }: Launch, path: string): Fields {
  const rules = readSettings(path);
  const covers = ([folder, level]: [string, unknown]) =>
    [setup.projectRoot, realpathSync(setup.projectRoot)].some(
      (project) => pathWithin(level === "TRUST_PARENT" ? dirname(folder) : folder, project) !== undefined,
    );
  const [, level] =
    Object.entries(rules)
      .filter(covers)
      .sort(([a], [b]) => b.length - a.length)[0] ?? [];
  if (level === undefined || setup.cwd === setup.projectRoot) return rules;
  return { ...rules, [realpathSync(setup.cwd)]: level === "DO_NOT_TRUST" ? level : "TRUST_FOLDER" };
}
