import { z } from "zod";
import type { BlobSource } from "./blobs.ts";

/** The `exchanges` field of an attempt. */
export const exchangesSchema = z.array(z.unknown());

export type StoredExchanges = z.infer<typeof exchangesSchema>;

/** Every blob that these exchanges need. */
export function exchangeBlobs(_exchanges: StoredExchanges, _blobs: BlobSource): string[] {
  return [];
}
