import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type * as Tls from "node:tls";
import { orNothing } from "../../core/fallible.ts";
import { onDemand } from "../../core/load/on-demand.ts";

const tls = onDemand<typeof Tls>("node:tls");

/** The variables by which OpenSSL, Python and curl are told of more certificate authorities. Node reads none of them. */
const BUNDLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/**
 * The proxy makes a command's connections for it, so it trusts what the command would, as well as what Node does.
 * Undefined when no variable names anything more.
 */
export function commandsAuthorities(): Tls.SecureContext | undefined {
  const { env } = process;
  const inFolder = (folder: string) => orNothing(() => readdirSync(folder).map((name) => join(folder, name))) ?? [];
  const files = [
    ...BUNDLES.flatMap((name) => env[name] || []),
    ...(env.SSL_CERT_DIR?.split(delimiter).flatMap(inFolder) ?? []),
  ];
  if (files.length === 0) return undefined;
  const read = (file: string | undefined) => (file && orNothing(() => readFileSync(file, "utf8"))) || [];
  // Naming any authority replaces Node's own, those of NODE_EXTRA_CA_CERTS included.
  const { getCACertificates } = tls() as { getCACertificates?: () => string[] };
  const own = getCACertificates?.() ?? [...tls().rootCertificates, ...[env.NODE_EXTRA_CA_CERTS].flatMap(read)];
  return tls().createSecureContext({ ca: [...own, ...files.flatMap(read)] });
}
