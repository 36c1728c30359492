import { shellCommand } from "../../core/process/shell.ts";
import { isSecretVariable } from "../../core/redact/names.ts";
import { indent } from "../../core/text.ts";
import type { Call } from "../call.ts";
import { headerValue } from "../exchange.ts";
import { reconnected } from "../hosts.ts";
import { IDENTITY_HEADER } from "./stand-in-protocol.ts";

/** Warnings that a stdio server's answers may be those of another server. */

export function otherServerWarning(name: string, remedy: string): string {
  return [
    `the MCP server ${name} has other arguments, variables or code than when its answers were recorded`,
    `  if they differ in each run, add "header:${IDENTITY_HEADER}" to http.ignore`,
    indent(remedy),
  ].join("\n");
}

/** What flowtape, a shell or npm sets anew for each process. */
const SET_FOR_EACH = /^(FLOWTAPE_|npm_|(_|SHLVL|OLDPWD)$)|_PROXY$/i;
const RELAY = /\/flowtape-[0-9a-f]{32}\b/;

/** What launchers, test runners and version managers hand down, whichever the server. */
const HANDED_DOWN =
  /^(PATH|PWD|HOME|TMPDIR|COLOR|EDITOR|INIT_CWD|(VIRTUAL_ENV|_).*|(NODE|UV)(_.*)?|(LC|GIT|PNPM|YARN|PYENV|ASDF|PYTEST|CLAUDE_CODE)_.*)$/;

function isSetForEach(name: string, environment: NodeJS.ProcessEnv): boolean {
  return SET_FOR_EACH.test(name) || RELAY.test(environment[name] ?? "");
}

/** A warning, if the server has variables that this process did not hand down, and it is not known which of them count. */
export function uncountedVariablesWarning({ mcp }: Call): string | undefined {
  if (!mcp?.environment || mcp.isUnasked) return undefined;
  const { server, environment, variables } = mcp;
  // A name that is not set may be a mistyped one.
  if (variables?.every((name) => name in environment)) return undefined;
  const isInherited = (name: string) => reconnected(environment[name] ?? "") === reconnected(process.env[name] ?? "");
  const names = Object.keys(environment)
    .filter((name) => !variables?.includes(name) && !isInherited(name) && !isSecretVariable(name))
    .filter((name) => !isSetForEach(name, environment) && !HANDED_DOWN.test(name))
    .sort();
  if (names.length === 0) return undefined;
  return [
    `the MCP server ${server} is given ${names.map((name) => `$${name}`).join(", ")}, which the tape does not hold, so a replay would not notice another value`,
    `  name those that decide its answers, and record again: flowtape mcp ${shellCommand("--variables", names.join())} -- COMMAND`,
    "  if none does, give --variables=",
  ].join("\n");
}

/** Finds servers that a tape cannot tell apart, since their identity leaves out a variable in which they differ. */
export class AlikeServers {
  readonly #variables = new Map<string, NodeJS.ProcessEnv>();

  /** A warning, if an earlier server of the same identity had other variables than this message's. */
  warningFor({ mcp, headers }: Call): string | undefined {
    const identity = mcp?.environment && headerValue(headers(), IDENTITY_HEADER);
    if (!mcp?.environment || !identity) return undefined;
    const { server, environment, variables, isUnasked } = mcp;
    const first = this.#variables.get(`${server} ${identity}`) ?? environment;
    this.#variables.set(`${server} ${identity}`, first);
    const differing = ((isUnasked && variables) || Object.keys({ ...first, ...environment })).filter(
      (name) => first[name] !== environment[name] && !isSetForEach(name, environment),
    );
    if (differing.length === 0) return undefined;
    const names = differing.sort().map((name) => `$${name}`);
    return `two MCP servers named ${server} differ only by ${names.join(", ")}, which the tape does not hold, so in another order they would get each other's answers\n  give each a name of its own, as in: flowtape mcp --name NAME -- COMMAND`;
  }
}
