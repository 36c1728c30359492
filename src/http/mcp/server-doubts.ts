import { indent } from "../../core/text.ts";
import type { Call } from "../call.ts";
import { headerValue } from "../exchange.ts";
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

/** Finds servers that a tape cannot tell apart, since their identity leaves out a variable in which they differ. */
export class AlikeServers {
  readonly #variables = new Map<string, NodeJS.ProcessEnv>();

  /** A warning, if an earlier server of the same identity had other variables than this message's. */
  warningFor({ mcp, headers }: Call): string | undefined {
    const identity = mcp?.environment && headerValue(headers(), IDENTITY_HEADER);
    if (!mcp?.environment || !identity) return undefined;
    const { server, environment, variables } = mcp;
    const first = this.#variables.get(`${server} ${identity}`) ?? environment;
    this.#variables.set(`${server} ${identity}`, first);
    const differing = (variables ?? Object.keys({ ...first, ...environment })).filter(
      (name) => first[name] !== environment[name] && !SET_FOR_EACH.test(name) && !RELAY.test(environment[name] ?? ""),
    );
    if (differing.length === 0) return undefined;
    const names = differing.sort().map((name) => `$${name}`);
    return `two MCP servers named ${server} differ only by ${names.join(", ")}, which the tape does not hold, so in another order they would get each other's answers\n  give each a name of its own, as in: flowtape mcp --name NAME -- COMMAND`;
  }
}
