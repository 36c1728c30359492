import { randomBytes } from "../../core/load/crypto.ts";
import type { Relay, RelayRequest } from "../../core/types/relay.ts";

/** How the URLs of any relay start. */
export const RELAY_URL = /^http:\/\/127\.0\.0\.1:\d+\/flowtape-[0-9a-f]{32}\//;

export function newSecret(): string {
  return `flowtape-${randomBytes(16).toString("hex")}`;
}

/** The URLs of a relay. Each upstream has its position among them as its path. */
export function relayUrls(port: number, secret: string, { upstreams }: RelayRequest): Pick<Relay, "urls" | "address"> {
  const address = `http://127.0.0.1:${port}/${secret}/`;
  return {
    address,
    urls: Object.fromEntries(Object.keys(upstreams).map((name, index) => [name, `${address}${index}`])),
  };
}
