import { FlowtapeError, UsageError } from "../../core/errors.ts";
import type { Relay, RelayRequest } from "../../core/types/relay.ts";
import { parseUrl, reconnected } from "../hosts.ts";
import { newSecret } from "./addresses.ts";
import type { RelayOwner } from "./endpoint.ts";
import { type HostedRelay, relayListener, relayPort } from "./listener.ts";
import { runAuthority } from "./trust.ts";
import { completed, relaySettings } from "./variables.ts";

export interface OpenedRelay extends Relay {
  secret: string;
  /** What it was asked for, with the upstreams that the child's variables add. */
  request: RelayRequest;
  /** Ends the requests under way, as `close` does, and goes on serving new ones. */
  settle(): Promise<void>;
}

/** Opens a relay for one launch. It serves only clients that know its random secret. */
export async function startProxy(request: RelayRequest, owner: RelayOwner, sealed: boolean): Promise<Relay> {
  const port = relayPort();
  if (port !== undefined) return openRelay(port, request, owner, sealed);
  throw new FlowtapeError("not_relayed", "cannot listen on 127.0.0.1", "allow this process a port on loopback");
}

/** The same, once the listener has its port. */
export function openRelay(port: number, given: RelayRequest, owner: RelayOwner, sealed: boolean): OpenedRelay {
  const request = completed(given, owner, sealed);
  for (const [name, url] of Object.entries(request.upstreams)) {
    if (/^https?:$/.test(parseUrl(reconnected(url))?.protocol ?? "")) continue;
    throw new UsageError("bad_upstream", `the upstream ${name} is not a URL that starts with http:// or https://`);
  }
  const secret = newSecret();
  const hosted: HostedRelay = { request, owner, sealed, authority: runAuthority };
  relayListener.relays.set(secret, hosted);
  let closed: Promise<void> | undefined;
  return {
    ...relaySettings({ port, secret, http: owner.http }, request),
    secret,
    request,
    lastStop: () => hosted.endpoint?.lastStop(),
    async settle() {
      const { endpoint } = hosted;
      hosted.endpoint = undefined;
      await endpoint?.close();
    },
    async close() {
      relayListener.relays.delete(secret);
      closed ??= hosted.endpoint?.close();
      await closed;
    },
  };
}
