/**
 * A stdio server's identity, which each message to it carries as a header. It is a list of parts, each a name and a
 * value, as in `arguments 1f0c93aa, server.mjs 77b2e0c4?, $TENANT 5d41402a`. A `?` marks a part that another checkout
 * may lack. It leaves out what differs between machines: secrets, directories, loopback ports and line ends.
 */

import { readFileSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { isScript, pathWithin, toPosix } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { isFormat2SecretVariable, isSecretVariable } from "../../core/redact/names.ts";
import type { Call } from "../call.ts";
import { headerValue } from "../exchange.ts";
import { reconnected, tapedUrl } from "../hosts.ts";
import { BASE_URL_VARIABLES } from "../models/providers.ts";
import { IDENTITY_HEADER, type Opening } from "./stand-in-protocol.ts";

/** The part that holds the whole identity of format 2. It is compared only with a tape of that format. */
const FORMAT_2 = "v2";

/** What flowtape, a shell or npm sets anew for each process. */
const SET_FOR_EACH = /^(FLOWTAPE_|npm_|(_|SHLVL|OLDPWD)$)|_PROXY$/i;
const RELAY = /\/flowtape-[0-9a-f]{32}\b/;

/** What systems, launchers, test runners and version managers hand down, whichever the server. */
const HANDED_DOWN = new RegExp(
  [
    "^(PATH|PWD|HOME|TMPDIR|USER|LOGNAME|SHELL|TERM|LANG|(NO_|FORCE_)?COLOR|EDITOR|INIT_CWD|AWS_ACCESS_KEY_ID)$",
    "^((LOCAL)?APPDATA|HOME(DRIVE|PATH)|SYSTEM(DRIVE|ROOT)|TE?MP|USER(NAME|PROFILE|DOMAIN)|PROGRAMFILES|PATHEXT)$",
    "^(PROCESSOR_ARCHITECTURE|LOGONSERVER|WINDIR|COMSPEC)$",
    "^(NODE|UV|VITEST)(_|$)|^(VIRTUAL_ENV|_|(LC|GIT|PNPM|YARN|PYENV|ASDF|PYTEST|JEST|CLAUDE_CODE)_)",
  ].join("|"),
  "i",
);

/** Runs in the process of the server's owner, since it holds the server's variables against that process's own. */
export function serverIdentity(opening: Opening): string | undefined {
  const { server, environment } = opening;
  if (!server) return undefined;
  const digest = (text: string) => sha256(text).slice(0, 8);
  const { given, inherited } = countedVariables(opening, server.code.reads);
  const variable = (name: string) => `$${name} ${digest(portable(environment[name] ?? "", server.cwd))}`;
  return [
    `arguments ${digest(JSON.stringify(portableCommand(server.command, server.cwd)))}`,
    ...Object.entries(server.code.scripts).map(([name, hash]) => `${encodeURIComponent(name)} ${hash.slice(0, 8)}?`),
    ...Object.entries(server.code.packages).map(([name, version]) => `npm:${name} ${version}?`),
    ...given.map(variable),
    ...inherited.map((name) => `${variable(name)}?`),
    `${FORMAT_2} ${server.format2Identity}`,
  ].join(", ");
}

/** The variables that were set for this server, and those that it has from its owner and is known to use. */
function countedVariables({ environment, variables, hasChosenVariables, isUnasked }: Opening, reads: string[]) {
  const counted = (names: string[]) => [...new Set(names)].filter((name) => !isSecretVariable(name)).sort();
  // A chosen name that is not set may be a mistyped one, so the others are then found as usual.
  if (hasChosenVariables && variables?.every((name) => name in environment))
    return { given: counted(variables), inherited: [] };

  const isForServer = (name: string) =>
    !SET_FOR_EACH.test(name) && !HANDED_DOWN.test(name) && !BASE_URL_VARIABLES.includes(name);
  const names = Object.keys(environment).filter((name) => isForServer(name) && !RELAY.test(environment[name] ?? ""));
  const differs = (name: string) => reconnected(environment[name] ?? "") !== reconnected(process.env[name] ?? "");
  const given = variables && !hasChosenVariables ? variables : names.filter(differs);
  // The MCP SDKs hand a server only the variables that the client lists. An agent adds its own.
  const owners = Object.keys(process.env).filter((name) => isForServer(name) && !isSecretVariable(name));
  const isPicked = !isUnasked && owners.filter((name) => name in environment).length < owners.length / 2;
  const inherited = names.filter((name) => !given.includes(name) && (isPicked || reads.includes(name)));
  return { given: counted(given), inherited: counted(inherited) };
}

/** `isAlone` says whether the tape has the answers of only one server of that name. */
export function isSameServer(recorded: string, today: string, isAlone = () => false): boolean {
  const then = partsOf(recorded);
  const now = partsOf(today);
  if (!then.has("arguments")) {
    // Format 2 has one digest, which covers the script. Without the script it cannot be computed.
    const { value, isOptional } = now.get(FORMAT_2) ?? {};
    return value === recorded || (isOptional === true && isAlone());
  }
  return [...then.keys(), ...now.keys()].every((name) => {
    if (name === FORMAT_2) return true;
    return now.has(name) ? now.get(name)?.value === then.get(name)?.value : then.get(name)?.isOptional;
  });
}

function partsOf(identity: string): Map<string, { value: string; isOptional: boolean }> {
  return new Map(
    identity.split(", ").map((part) => {
      const [name = "", value = ""] = part.split(" ");
      return [name, { value: value.replace(/\?$/, ""), isOptional: value.endsWith("?") }];
    }),
  );
}

/** The digest by which format 2 knows the server that this process would start. It ends in `?` if a script is absent. */
export function format2Identity(command: readonly string[], variables: readonly string[]): string {
  const cwd = process.cwd();
  const names = variables.filter((name) => !isFormat2SecretVariable(name)).sort();
  const values = names.map((name) => [name, portable(process.env[name] ?? "", cwd)]);
  const scripts = command
    .filter((word) => isScript(word) && !word.includes("node_modules"))
    .map((path) => orNothing(() => readFileSync(path, "utf8").replaceAll("\r\n", "\n")));
  const digest = sha256(JSON.stringify([...portableCommand(command, cwd), values, scripts])).slice(0, 12);
  return scripts.includes(undefined) ? `${digest}?` : digest;
}

function portableCommand([program = "", ...args]: readonly string[], cwd: string): [string, string[]] {
  return [basename(program, ".exe"), args.map((word) => portable(word, cwd))];
}

function portable(word: string, cwd: string): string {
  const [, flag = "", value = ""] = /^(--?[\w-]+=)?(.*)$/s.exec(word) ?? [];
  if (/^https?:/.test(value)) return flag + tapedUrl(value);
  return isAbsolute(value) ? flag + toPosix(pathWithin(cwd, value) ?? basename(value)) : word;
}

/** Finds stdio servers that a tape cannot tell apart, since they differ only by a secret, which it must not hold. */
export class AlikeServers {
  readonly #variables = new Map<string, NodeJS.ProcessEnv>();

  /** A problem, if an earlier server of the same name and identity had other secrets than this message's. */
  problemWith({ mcp, headers }: Call): string | undefined {
    const identity = mcp?.environment && headerValue(headers(), IDENTITY_HEADER);
    if (!mcp?.environment || !identity) return undefined;
    const { server, environment, variables, isUnasked } = mcp;
    const first = this.#variables.get(`${server} ${identity}`) ?? environment;
    this.#variables.set(`${server} ${identity}`, first);
    const differing = ((isUnasked && variables) || Object.keys({ ...first, ...environment })).filter(
      (name) => isSecretVariable(name) && first[name] !== environment[name],
    );
    if (differing.length === 0) return undefined;
    const names = differing.sort().map((name) => `$${name}`);
    return `two MCP servers named ${server} differ only by ${names.join(", ")}, which the tape does not hold, so in another order they would get each other's answers\n  give each a name of its own, as in: ${FLOWTAPE} mcp --name NAME -- COMMAND`;
  }
}
