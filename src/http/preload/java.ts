/** Java takes its proxy and its trust from options, and gives a proxy no login. */

import { existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { orNothing } from "../../core/fallible.ts";
import { createHash } from "../../core/load/crypto.ts";
import { type Environment, findProgram } from "../../core/process/child-process.ts";
import { PRELOAD_VARIABLE, preloadSettings } from "./settings.ts";

const PASSWORD = "changeit";
const TRUSTED_CERTIFICATE = 2;

/** Nothing where there is no Java, or where `secretOfJavaAt` cannot work. `bundle` is a file of certificates. */
export function javaVariables(env: Environment, port: number, bundle: string): Record<string, string> {
  if (process.platform !== "linux" || !(env.JAVA_HOME || findProgram("java", ".", env))) return {};
  const store = `${bundle}.jks`;
  if (!existsSync(store)) writeFileSync(store, trustStore(readFileSync(bundle, "utf8")));
  const options = [
    ...["http", "https"].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${port}`),
    `-Djavax.net.ssl.trustStore="${store}" -Djavax.net.ssl.trustStorePassword=${PASSWORD}`,
  ];
  return { JAVA_TOOL_OPTIONS: [env.JAVA_TOOL_OPTIONS, ...options].filter(Boolean).join(" ") };
}

/** In the JKS format, which every Java reads: a header, the entries, and a salted digest of both. */
function trustStore(pem: string): Buffer {
  const int = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const text = (value: string) => Buffer.concat([int(value.length).subarray(2), Buffer.from(value)]);
  const entries = [...pem.matchAll(/BEGIN CERTIFICATE-+([^-]+)/g)].map(([, base64 = ""], index) => {
    const der = Buffer.from(base64, "base64");
    const date = Buffer.alloc(8);
    return Buffer.concat([int(TRUSTED_CERTIFICATE), text(`${index}`), date, text("X.509"), int(der.length), der]);
  });
  const content = Buffer.concat([int(0xfeedfeed), int(2), int(entries.length), ...entries]);
  const salt = Buffer.concat([Buffer.from(PASSWORD, "utf16le").swap16(), Buffer.from("Mighty Aphrodite")]);
  return Buffer.concat([content, createHash("sha1").update(salt).update(content).digest()]);
}

/** The relay's secret in the environment of the Java process at the other end of a connection, if it is one. */
export function secretOfJavaAt({ localPort = 0, remotePort = 0 }: Socket): string | undefined {
  const read = (path: string) => orNothing(() => readFileSync(`/proc/${path}`, "utf8")) ?? "";
  const end = (port: number) => `\\w*0100007F:${port.toString(16).padStart(4, "0")}`;
  // After the two addresses, proc(5) lists six more fields and then the socket's inode.
  const row = new RegExp(`: ${end(remotePort)} ${end(localPort)}(?: +\\S+){6} +(\\d+)`, "i");
  const [, inode] = row.exec(read("net/tcp") + read("net/tcp6")) ?? [];
  if (!inode) return undefined;
  const holdsSocket = (pid: string) =>
    orNothing(() => readdirSync(`/proc/${pid}/fd`))?.some(
      (fd) => orNothing(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) === `socket:[${inode}]`,
    );
  const java = readdirSync("/proc").find((pid) => read(`${pid}/comm`) === "java\n" && holdsSocket(pid));
  const pairs = java ? read(`${java}/environ`).split("\0") : [];
  const value = pairs.find((pair) => pair.startsWith(`${PRELOAD_VARIABLE}=`))?.slice(PRELOAD_VARIABLE.length + 1);
  return preloadSettings({ [PRELOAD_VARIABLE]: value })?.secret;
}
