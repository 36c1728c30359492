import { join } from "node:path";
import { fromRepositoryRoot } from "../../../core/fs/repository-root.ts";
import { isObject } from "../../../core/json.ts";
import { type Fields, fields, pick } from "../../launch/loose-json.ts";
import { type Folders, mergeSettings } from "../../launch/restrictions.ts";
import { readSettings } from "../../launch/user-files.ts";
import { frontMatterOf } from "../../role.ts";

const BUILT_IN_AGENTS = ["build", "plan", "general", "explore"];

export function configsIn(folder: string): Fields[] {
  return ["opencode.json", "opencode.jsonc"].map((name) => readSettings(join(folder, name)));
}

/**
 * The rules that opencode would not find by itself: the user's, and in a copy of the project the original's. Only those
 * of `agent` and of the built-in agents are kept, since naming another agent would create it.
 */
export function opencodeRestrictions({ cwd, projectRoot }: Folders, ownHome: string, agent: string): Fields {
  const agents = [...new Set([...BUILT_IN_AGENTS, agent])];
  const inMarkdown = (folder: string) =>
    agents.flatMap((name) =>
      ["agent", "agents"].map((kind) => ({
        agent: { [name]: readSettings(join(folder, kind, `${name}.md`), frontMatterOf) },
      })),
    );
  const originals = cwd === projectRoot ? [] : fromRepositoryRoot(projectRoot);
  const layers = [
    readSettings(join(ownHome, "config.json")),
    ...configsIn(ownHome),
    ...inMarkdown(ownHome),
    ...originals.flatMap(configsIn),
    ...originals.map((folder) => join(folder, ".opencode")).flatMap((at) => [...configsIn(at), ...inMarkdown(at)]),
  ];
  return mergeSettings(
    ...layers.map((layer: Fields) => {
      const ofAgents = agents.map((name) => [name, rulesOf(fields(fields(layer.agent)[name]))] as const);
      const agent = Object.fromEntries(ofAgents.filter(([, rules]) => Object.keys(rules).length > 0));
      return { ...rulesOf(layer), agent };
    }),
  );
}

function rulesOf(settings: Fields): Fields {
  const rules = pick(settings, ["tools", "disable"]);
  return settings.permission === undefined ? rules : { ...rules, permission: asTable(settings.permission) };
}

/** `"deny"` is short for `{ "*": "deny" }`. Only the long form survives a merge with other rules. */
export function asTable(rules: unknown): Fields {
  if (rules === undefined) return {};
  return isObject(rules) ? rules : { "*": rules };
}
