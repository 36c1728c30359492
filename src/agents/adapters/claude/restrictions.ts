import { realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Launch } from "../../launch/launch.ts";
import { type Fields, fields, pick, strings } from "../../launch/loose-json.ts";
import { ANY, mergeSettings, restricting, settingsFolders, withCounterpart } from "../../launch/restrictions.ts";
import { readSettings } from "../../launch/user-files.ts";

const RESTRICTIONS = {
  permissions: {
    deny: ANY,
    ask: ANY,
    disableBypassPermissionsMode: "disable",
    disableAutoMode: "disable",
    blockReadsOutsideWorkingDirectories: true,
    blockWritesOutsideWorkingDirectories: true,
  },
  sandbox: {
    enabled: true,
    failIfUnavailable: true,
    allowUnsandboxedCommands: false,
    autoAllowBashIfSandboxed: false,
    filesystem: { denyRead: ANY, denyWrite: ANY },
    network: { deniedDomains: ANY },
  },
};

/** The restrictions in the user's, the project's and the local settings, as one settings file that can lie anywhere. */
export function claudeRestrictions(launch: Launch, personal: Fields, ownHome: string): Fields {
  const own = mergeSettings(pick(personal, ["sandbox"]), restricting(personal, RESTRICTIONS));
  const layers = settingsFolders(launch.setup).flatMap((folder) =>
    ["settings.json", "settings.local.json"].map((name) => {
      const settings = readSettings(join(folder, ".claude", name));
      return withAbsolutePaths(restricting(settings, RESTRICTIONS), folder, launch);
    }),
  );
  return mergeSettings(withAbsolutePaths(own, ownHome, launch), ...layers);
}

/** `anchor` is the folder from which the paths of this settings file start. */
function withAbsolutePaths(settings: Fields, anchor: string, launch: Launch): Fields {
  const permissions = fields(settings.permissions);
  const sandbox = fields(settings.sandbox);
  const rules = Object.entries(pick(permissions, ["deny", "ask"])).map(([name, list]) => [
    name,
    strings(list).flatMap((rule) => placedRules(rule, anchor, launch)),
  ]);
  const absolute = (path: string) => (path.startsWith("~/") ? launch.inHome(path.slice(2)) : resolve(anchor, path));
  const paths = Object.entries(pick(fields(sandbox.filesystem), ["denyRead", "denyWrite"])).map(([name, list]) => [
    name,
    strings(list).flatMap((path) => withCounterpart(absolute(path), launch.setup)),
  ]);
  const filesystem = { ...fields(sandbox.filesystem), ...Object.fromEntries(paths) };
  return {
    permissions: { ...permissions, ...Object.fromEntries(rules) },
    sandbox: paths.length > 0 ? { ...sandbox, filesystem } : settings.sandbox,
  };
}

/**
 * A rule, for the project and for the workspace alike. In a rule, `//` starts at the root, `~/` at the home, `/` at the
 * settings' own folder, and anything else at the current directory.
 */
function placedRules(rule: string, anchor: string, launch: Launch): string[] {
  const { setup } = launch;
  const [, tool, start, rest = ""] = /^(Read|Edit)\((\/\/|~\/|\/|\.\/|)(.+)\)$/s.exec(rule) ?? [];
  if (tool === undefined || rest.startsWith("!")) return [rule];
  const under = (folder: string, glob: string) =>
    `${tool}(${rulePath(folder).replace(/[\\*?[\]]/g, "\\$&")}/${glob})`.replace("(///", "(//");
  if (start === "/") return withCounterpart(realpathSync(anchor), setup).map((folder) => under(folder, rest));
  if (setup.cwd === setup.projectRoot) return [rule];
  if (start === "//" || start === "~/") {
    const [, ...moved] = withCounterpart(start === "//" ? pathOfRule(rest) : launch.inHome(rest), setup);
    return [rule, ...moved.map((path) => `${tool}(${rulePath(path)})`)];
  }
  // As in `.gitignore`, a name without a folder matches at any depth.
  return [rule, under(realpathSync(setup.projectRoot), /\/./.test(rest) ? rest : `**/${rest}`)];
}

/**
 * An absolute path as a rule spells it. `C:\Users` is `//c/Users`.
 */
export function rulePath(path: string): string {
  const [, drive, rest = ""] = /^([A-Za-z]):([\\/].*)$/s.exec(path) ?? [];
  return drive === undefined ? `/${path}` : `//${drive.toLowerCase()}${rest.replaceAll("\\", "/")}`;
}

/** The path that a rule means by what follows its `//`. */
function pathOfRule(rest: string): string {
  return process.platform === "win32" ? rest.replace(/^([A-Za-z])\//, "$1:/") : `/${rest}`;
}
