/**
 * X.509 certificates for the relay. They are encoded here because a child's environment is made without waiting, and the
 * libraries for this sign asynchronously and take longer to load than all the rest of `exec`.
 */

import type { KeyObject } from "node:crypto";
import { isIPv4 } from "node:net";
import { now } from "../../core/clock.ts";
import { createHash, generateKeyPairSync, randomBytes, sign } from "../../core/load/crypto.ts";

/** A worker thread can be sent this. The key is never written anywhere. */
export interface Authority {
  name: string;
  publicKey: KeyObject;
  privateKey: KeyObject;
  /** As PEM. */
  certificate: string;
}

type Subject = Pick<Authority, "name" | "publicKey">;

const DAY_MS = 86_400_000;

/** Object identifiers, encoded. */
const OID = {
  commonName: "550403",
  ecdsaWithSha256: "2a8648ce3d040302",
  subjectKeyIdentifier: "551d0e",
  keyUsage: "551d0f",
  subjectAltName: "551d11",
  basicConstraints: "551d13",
  authorityKeyIdentifier: "551d23",
  extendedKeyUsage: "551d25",
  serverAuth: "2b06010505070301",
};

export function newAuthority(): Authority {
  const self = { name: `flowtape ${randomBytes(4).toString("hex")}`, ...newKeys() };
  const signsCertificates = bitString(Buffer.of(0b110), 1);
  const certificate = certify(self, self, [
    extension("basicConstraints", sequence(TRUE), TRUE),
    extension("keyUsage", signsCertificates, TRUE),
  ]);
  return { ...self, certificate };
}

/** The key and the certificate, as PEM, with which the relay answers for a host. */
export function serverCertificate(authority: Authority, host: string): { key: string; cert: string } {
  const { publicKey, privateKey } = newKeys();
  const cert = certify({ name: "flowtape relay", publicKey }, authority, [
    extension("subjectAltName", sequence(generalName(host))),
    extension("extendedKeyUsage", sequence(oid("serverAuth"))),
  ]);
  return { key: privateKey.export({ type: "pkcs8", format: "pem" }) as string, cert };
}

function newKeys() {
  return generateKeyPairSync("ec", { namedCurve: "P-256" });
}

/** RFC 5280, section 4.1. Python 3.13 refuses a certificate that lacks the key identifiers. */
function certify(subject: Subject, issuer: Omit<Authority, "certificate">, extensions: Buffer[]): string {
  const algorithm = sequence(oid("ecdsaWithSha256"));
  const version3 = der(0xa0, der(0x02, Buffer.of(2)));
  const serialNumber = der(0x02, Buffer.of(1), randomBytes(15));
  const identifiers = [
    extension("subjectKeyIdentifier", der(0x04, keyIdentifier(subject))),
    extension("authorityKeyIdentifier", sequence(der(0x80, keyIdentifier(issuer)))),
  ];
  const signed = sequence(
    version3,
    serialNumber,
    algorithm,
    distinguishedName(issuer),
    sequence(utcTime(now() - DAY_MS), utcTime(now() + 90 * DAY_MS)),
    distinguishedName(subject),
    publicKeyInfo(subject),
    der(0xa3, sequence(...extensions, ...identifiers)),
  );
  const whole = sequence(signed, algorithm, bitString(sign("sha256", signed, issuer.privateKey)));
  const lines = whole.toString("base64").replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
}

function generalName(host: string): Buffer {
  if (isIPv4(host)) return der(0x87, Buffer.from(host.split(".").map(Number)));
  if (!host.includes(":")) return der(0x82, Buffer.from(host));
  const [start = "", end = ""] = host.split("::").map((half) => half.replace(/\w+:?/g, ipv6Group));
  return der(0x87, Buffer.from(start + end.padStart(32 - start.length, "0"), "hex"));
}

const ipv6Group = (group: string) => group.replace(":", "").padStart(4, "0");

function distinguishedName({ name }: Subject): Buffer {
  return sequence(der(0x31, sequence(oid("commonName"), der(0x0c, Buffer.from(name)))));
}

function publicKeyInfo({ publicKey }: Subject): Buffer {
  return publicKey.export({ type: "spki", format: "der" });
}

function keyIdentifier(subject: Subject): Buffer {
  return createHash("sha256").update(publicKeyInfo(subject)).digest().subarray(0, 20);
}

function extension(name: keyof typeof OID, value: Buffer, critical?: Buffer): Buffer {
  return sequence(oid(name), critical ?? Buffer.of(), der(0x04, value));
}

/** A tag, the content's length in as few bytes as it takes, and the content. */
function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const { length } = content;
  const head = [tag];
  if (length >= 256) head.push(0x82, length >> 8);
  else if (length >= 128) head.push(0x81);
  return Buffer.concat([Buffer.of(...head, length & 0xff), content]);
}

const TRUE = der(0x01, Buffer.of(0xff));
const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
const oid = (name: keyof typeof OID) => der(0x06, Buffer.from(OID[name], "hex"));
const bitString = (bits: Buffer, unused = 0) => der(0x03, Buffer.of(unused), bits);
const utcTime = (ms: number) => der(0x17, Buffer.from(new Date(ms).toISOString().replace(/^\d\d|[-:T]|\.\d+/g, "")));
