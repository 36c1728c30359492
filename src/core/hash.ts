import { readFileSync } from "node:fs";
import { orNothing } from "./fallible.ts";
import { hash } from "./load/crypto.ts";

export function sha256(content: string | Uint8Array): string {
  return hash("sha256", content, "hex");
}

/** Empty for a file that cannot be read. */
export function fileHash(path: string): string {
  return orNothing(() => sha256(readFileSync(path))) ?? "";
}
