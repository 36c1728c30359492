/** What a relay tells the code that it preloads into Node (`node.ts`) and Python (`sitecustomize.py`). */
import { delimiter } from "node:path";
import type { Environment } from "../../core/process/child-process.ts";

export const PRELOAD_VARIABLE = "FLOWTAPE_PRELOAD";

/** In the settings' directory: the authority's certificate, and a folder with a file for each port that a child serves. */
export const AUTHORITY_FILE = "authority.pem";
export const SERVED_PORTS = "served";
/** How the name of a folder there starts that goes on PATH. */
export const NODE_SHIM = "flowtape-node-";

/** Under a relay's address, this and a whole URL ask for that URL, as a request to a proxy does. */
export const PROXIED_PATH = "to/";

export interface PreloadSettings {
  port: number;
  secret: string;
  directory: string;
  /** As in the config. */
  hosts: readonly string[];
  passthrough: readonly string[];
  /** What the relay's variables held before. Null for one that was not set. */
  own: Record<string, string | null>;
  /** Code that is part of a run of the process's own is left to that run. */
  isOnlyOutsideRuns?: boolean;
}

export function preloadSettings(env: Environment): PreloadSettings | undefined {
  const text = env[PRELOAD_VARIABLE];
  return text ? JSON.parse(text) : undefined;
}

/** The environment with the proxy and trust settings that it had before a relay was put in. */
export function withoutRelay(env: Environment): Environment {
  const folders = env.PATH?.split(delimiter).filter((folder) => !folder.includes(NODE_SHIM));
  const entries = Object.entries({
    ...env,
    ...(folders && { PATH: folders.join(delimiter) }),
    ...preloadSettings(env)?.own,
  });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
}

/**
 * Node's preload opens TLS with the relay at once, since nothing can be sent ahead of it on that socket. It offers this
 * as one more protocol, in the part of the handshake that is not encrypted.
 */
export function ticket(secret: string, target: string): string {
  return `${secret}@${target};`;
}

export const TICKET = /(flowtape-[0-9a-f]{32})@([\w.:[\]-]+);/;
