import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect } from "vitest";
import { Project } from "../support/project.ts";

const NOBODY = 65534;
const uid = process.getuid?.() === 0 ? NOBODY : undefined;

/** What a package manager needs of the shell to reach its registry. */
const INHERITED = /^(SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY|TMPDIR)$/i;

const PINNED = { yarn1: "npm:yarn@1.22.22", yarn4: "npm:@yarnpkg/cli-dist@4.19.0", pnpm: "10.34.11" };
const PROGRAMS = { yarn1: "yarn1/bin/yarn.js", yarn4: "yarn4/bin/yarn.js", pnpm: "pnpm/bin/pnpm.cjs" };

export async function succeed(running) {
  const result = await running.ended;
  expect(result.code, result.stdout + result.stderr).toBe(0);
  return result;
}

/** Someone who is not root, with a new home in `directory`, no key, and a pinned copy of each package manager. */
export class User {
  #home;
  #env;

  constructor(directory) {
    this.#home = new Project(join(directory, "home"));
    mkdirSync(this.#home.root);
    chmodSync(directory, 0o755);
    const registry = execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8" }).trim();
    const cleared = Object.keys(process.env).flatMap((name) => (INHERITED.test(name) ? [] : [[name, undefined]]));
    this.#env = {
      ...Object.fromEntries(cleared),
      HOME: this.#home.root,
      PATH: [dirname(process.execPath), "/usr/local/bin", "/usr/bin", "/bin"].join(delimiter),
    };
    this.#home.write({
      ".npmrc": `registry=${registry}\naudit=false\nfund=false\nupdate-notifier=false\nprefer-offline=true\n`,
      ".yarnrc": `registry "${registry}"\ndisable-self-update-check true\n`,
      ".yarnrc.yml": `npmRegistryServer: "${registry}"\nenableTelemetry: false\n`,
      ".gitconfig": "[user]\nname = test\nemail = test@example.invalid\n",
      "managers/package.json": { dependencies: PINNED },
    });
    this.#own(this.#home.root);
  }

  #own(path) {
    if (uid !== undefined) execFileSync("chown", ["-R", `${uid}:${uid}`, path]);
  }

  /** Starts a program in `project`, which becomes this user's. */
  start(project, command, args, env = {}) {
    this.#own(project.root);
    return project.start(command, args, { uid, env: { ...this.#env, ...env } });
  }

  /** A function that starts `npm`, `pnpm`, `yarn1` or `yarn4` in `project`, given its arguments and variables. */
  async packageManager(name, project) {
    if (name === "npm") return (args, env) => this.start(project, "npm", args, env);
    const managers = new Project(this.#home.path("managers"));
    if (!managers.exists("node_modules")) await succeed(this.start(managers, "npm", ["install", "--ignore-scripts"]));
    const program = managers.path("node_modules", PROGRAMS[name]);
    return (args, env) => this.start(project, process.execPath, [program, ...args], env);
  }
}
