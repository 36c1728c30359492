import { basename } from "node:path";
import { activityListener } from "../../core/process/activity.ts";
import { behindRelay, isTapedServer, mcpUpstreams } from "../../core/process/taped-servers.ts";
import { isSealed } from "../../core/scope.ts";
import type { Relay, RelayRequest } from "../../core/types/relay.ts";
import { whichReplay } from "../mcp/reached-server.ts";
import { relayUrls } from "../proxy/addresses.ts";
import type { OpenedRelay } from "../proxy/proxy.ts";
import type { OwnerTraffic } from "../traffic.ts";
import { type GivenServers, serversInArguments, serversInMessage } from "./claude-servers.ts";
import { agentVariables, type Command } from "./command.ts";

/** What is common to all children: what is asked of their relay, and how their command and their MCP servers reach it. */
export class ChildWatch {
  readonly sealed = isSealed();
  readonly name: string;
  readonly request: RelayRequest;
  readonly #command: Command;
  readonly #traffic: OwnerTraffic;
  /** The MCP servers in its arguments, where they are taped. */
  readonly #servers: GivenServers<string[]> | undefined;

  constructor(command: Command, traffic: OwnerTraffic) {
    const isShell = /^(ba|da|z)?sh$/.test(basename(command.program)) && command.args[0] === "-c";
    this.name = basename((isShell ? (command.args[1] as string) : command.program).trim().split(/\s/)[0] as string);
    this.#command = command;
    this.#traffic = traffic;
    traffic.learnSecrets(command.env);
    const given = serversInArguments(command.args);
    this.#servers = given && this.#tapes(given) ? given : undefined;
    this.request = {
      ...mcpUpstreams(this.#servers?.servers ?? {}, this),
      env: command.env,
      // A task is played without its code, so what else its programs download need not be kept.
      tapes: traffic.rerunsInReplay ? undefined : "models",
    };
  }

  /** Whether the tape takes MCP servers. It tells of those that the child will reach for real. */
  #tapes({ servers }: GivenServers<unknown>): boolean {
    const isTaping = this.#traffic.tapesMcp();
    for (const [name, server] of Object.entries(servers))
      if (!isTaping || !isTapedServer(server)) this.reachesMcpServer(name);
    return isTaping;
  }

  commandFor({ urls, variables }: Pick<Relay, "urls" | "variables">): Command {
    const command = this.#command;
    return {
      ...command,
      args: this.#servers?.replace(behindRelay(this.#servers.servers, urls)) ?? command.args,
      env: { ...command.env, ...variables, ...agentVariables(command, this.sealed) },
    };
  }

  /** A line for the child's stdin, with any MCP servers that it names put behind the relay on this port. */
  messageFor(port: number, { secret, request }: OpenedRelay, line: string): string {
    const given = serversInMessage(line);
    if (!given) return line;
    const isTaping = this.#tapes(given);
    const { upstreams, mcp } = mcpUpstreams(isTaping ? given.servers : {}, this);
    Object.assign(request, { upstreams: { ...request.upstreams, ...upstreams }, mcp: { ...request.mcp, ...mcp } });
    return given.replace(behindRelay(given.servers, isTaping ? relayUrls(port, secret, request).urls : undefined));
  }

  /** `next` is given where the user has not chosen to leave the server untaped. A recording then says so too. */
  reachesMcpServer(name: string, next?: string): void {
    activityListener()?.passedThrough?.(`the MCP server ${name}`);
    if (!this.sealed && !(next && this.#traffic.isRecordedForReplay)) return;
    const way = next ?? "to tape it, leave out tape: false, and use stdio or streamable HTTP";
    this.#traffic.warn(
      `the MCP server ${name} is not taped, so ${whichReplay(this.sealed)} reaches it for real\n  ${way}`,
    );
  }
}
