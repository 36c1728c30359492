/** Which certificate authorities a child trusts, and the files by which it comes to trust the relay's too. */
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type * as Tls from "node:tls";
import { orNothing } from "../../core/fallible.ts";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import { sha256 } from "../../core/hash.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { unobserved } from "../../core/process/activity.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { processWide } from "../../core/scope.ts";
import { AUTHORITY_FILE, SERVED_PORTS } from "../preload/settings.ts";
import { outsideOwners } from "../responder.ts";
import { type Authority, newAuthority } from "./certificates.ts";

const tls = onDemand<typeof Tls>("node:tls");

/** Each names the only bundle that its clients then trust: OpenSSL, Go and Bun; requests; curl; AWS; git; Cargo; Deno. */
export const BUNDLE_VARIABLES = [
  ...["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"],
  ...["GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "DENO_CERT"],
];
/** Their clients read `SSL_CERT_FILE` unless these are set. Node starts much slower with the first. */
export const OVERRIDING_VARIABLES = ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"];

/** Those of Debian, Fedora, and Alpine or macOS. */
const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/** The authority of this process's relays, and the directory that their children read. */
export interface RunAuthority extends Authority {
  directory: string;
}

const state = processWide("http.authority", () => ({ current: undefined as RunAuthority | undefined }));

export function runAuthority(): RunAuthority {
  return asFlowtape(() => {
    // A test may have cleared the temporary directory.
    if (state.current && existsSync(state.current.directory)) return state.current;
    state.current = { ...(state.current ?? newAuthority()), directory: makeTemporaryDirectory("relay") };
    const { directory, certificate } = state.current;
    process.once("exit", () => asFlowtape(() => rmSync(directory, { recursive: true, force: true })));
    writeFileSync(join(directory, AUTHORITY_FILE), certificate);
    mkdirSync(join(directory, SERVED_PORTS));
    // Python writes its compiled code beside a module, so it gets a copy.
    copyFileSync(builtProgram("http/preload/sitecustomize.py"), join(directory, "sitecustomize.py"));
    return state.current;
  });
}

/** A file with the run's authority, and all that a child with this environment trusts for the hosts that pass through. */
export function bundleFor(env: Environment): string {
  const { directory, certificate } = runAuthority();
  return asFlowtape(() => {
    const files = namedFiles(env);
    const path = join(directory, `bundle-${sha256(files.join("\n")).slice(0, 12)}.pem`);
    if (existsSync(path)) return path;
    const system = systemBundle() ?? tls().rootCertificates;
    writeFileSync(path, [certificate, ...certificatesIn([...files.map(read), ...system])].join("\n"));
    return path;
  });
}

/** The relay makes a child's connections for it, so it trusts what the child would. */
export function upstreamTrust(env: Environment): Tls.SecureContext {
  const inFolder = (folder: string) => orNothing(() => readdirSync(folder).map((name) => join(folder, name))) ?? [];
  const files = [...namedFiles(env), ...(env.SSL_CERT_DIR?.split(delimiter).flatMap(inFolder) ?? [])];
  // From Node 22.15 this has the authorities of --use-system-ca too.
  const { getCACertificates } = tls() as { getCACertificates?: () => string[] };
  const own = getCACertificates?.() ?? tls().rootCertificates;
  return tls().createSecureContext({ ca: certificatesIn([...own, ...(systemBundle() ?? []), ...files.map(read)]) });
}

function namedFiles(env: Environment): string[] {
  return [...new Set([...BUNDLE_VARIABLES, ...OVERRIDING_VARIABLES].flatMap((name) => env[name] || []))];
}

function systemBundle(): string[] | undefined {
  const file = SYSTEM_BUNDLES.find((path) => existsSync(path));
  return file === undefined ? undefined : [read(file)];
}

/** A client goes on without a file that it cannot read, and so does the relay. */
function read(file: string): string {
  return orNothing(() => readFileSync(file, "utf8")) ?? "";
}

/** Each once. A private key in the same file is left out. */
function certificatesIn(texts: readonly string[]): string[] {
  const found = texts.flatMap((text) => text.match(/-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+/g) ?? []);
  return [...new Map(found.map((pem) => [pem.replace(/\s/g, ""), pem])).values()];
}

function asFlowtape<T>(work: () => T): T {
  return outsideOwners(() => unobserved(work));
}
