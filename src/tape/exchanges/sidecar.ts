import stableStringify from "fast-json-stable-stringify";
import { sha256 } from "../../core/hash.ts";
import { isObject, type Json } from "../../core/json.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { getOrInsert, lazy } from "../../core/memo.ts";
import type { BlobSink, BlobSource } from "../blobs.ts";
import type { StoredExchanges } from "./format.ts";
import { corruptExchanges, isText } from "./values.ts";

/** The details of one call that are kept out of the tape's readable JSON. A sidecar is a MessagePack array of these. */
export interface CallDetail {
  requestHeaders?: [string, string][];
  /** Whether a request with other selecting headers is another request. */
  matchesHeaders?: boolean;
  /** Whether the request has every header that counts. Format 2 stored only those that it knew. */
  hasAllHeaders?: boolean;
  /** A known agent program sent the request. */
  isAgents?: boolean;
  statusText?: string;
  headers?: [string, string][];
  /** The response's bytes, where the tape's text does not give them exactly. */
  body?: Uint8Array;
  /** How to print the tape's `json` to get the bytes: the indent, and what follows the value. */
  layout?: [number, string];
  /** The SHA-256 of the tape's `reply`, by which an edit of it is noticed. */
  replyHash?: string;
  chunks?: number[];
  delaysMs?: number[];
}

const isFlag = (value: unknown) => typeof value === "boolean";
const isCount = (value: unknown) => Number.isInteger(value) && (value as number) >= 0;
const areCounts = (list: unknown) => Array.isArray(list) && list.every(isCount);
const isHeader = (pair: unknown) => Array.isArray(pair) && isText(pair[0]) && isText(pair[1]);
const areHeaders = (list: unknown) => Array.isArray(list) && list.every(isHeader);

/** Plain functions, since a schema would cost more than the rest of playing a call. */
const CHECKS = Object.entries({
  requestHeaders: areHeaders,
  matchesHeaders: isFlag,
  hasAllHeaders: isFlag,
  isAgents: isFlag,
  statusText: isText,
  headers: areHeaders,
  body: ArrayBuffer.isView,
  layout: (pair) => Array.isArray(pair) && isCount(pair[0]) && pair[0] <= 8 && isText(pair[1]),
  replyHash: isText,
  chunks: areCounts,
  delaysMs: areCounts,
} satisfies Record<keyof CallDetail, (value: unknown) => boolean>);

function isDetail(detail: unknown): detail is CallDetail {
  return isObject(detail) && CHECKS.every(([name, fits]) => detail[name] === undefined || fits(detail[name]));
}

/** Sidecars are cut at about this size, so that a replay holds a few in memory however long the tape is. */
const SIDECAR_BYTES = 256 * 1024;
const SIDECARS_HELD = 8;

const msgpackr = onDemand<typeof import("msgpackr")>("msgpackr/index-no-eval");
const messagePack = lazy(
  () => new (msgpackr().Packr)({ useRecords: false, mapsAsObjects: true, structuredClone: false }),
);

export function writeSidecars(details: CallDetail[], blobs: BlobSink): StoredExchanges["sidecars"] {
  const sidecars: StoredExchanges["sidecars"] = [];
  let batch: object[] = [];
  let bytes = 0;
  for (const [index, detail] of details.entries()) {
    batch.push(Object.fromEntries(Object.entries(detail).filter(([, field]) => field !== undefined)));
    bytes += (detail.body?.length ?? 0) + 512;
    if (bytes < SIDECAR_BYTES && index < details.length - 1) continue;
    sidecars.push({ calls: batch.length, blob: blobs.put(messagePack().pack(batch)) });
    batch = [];
    bytes = 0;
  }
  return sidecars;
}

/** Gives the detail of the call at a position, reading sidecars as they are needed. */
export function readSidecars(sidecars: StoredExchanges["sidecars"], blobs: BlobSource): (call: number) => CallDetail {
  const held = new Map<number, unknown[]>();
  let end = 0;
  const ends = sidecars.map(({ calls }) => (end += calls));
  /** The call that was asked for last. The next one is nearly always the same, or in the same sidecar. */
  let latest: { call: number; index: number; detail: CallDetail } | undefined;
  return (call) => {
    if (latest?.call === call) return latest.detail;
    let index = latest && latest.call < call ? latest.index : 0;
    while (call >= (ends[index] ?? Infinity)) index++;
    const sidecar = sidecars[index];
    if (!sidecar) throw corruptExchanges(`call ${call + 1} has no sidecar`);
    // A sidecar that was read to its end is dropped early, while the garbage collector can still free it promptly.
    if (latest && latest.index !== index && latest.call + 1 === ends[latest.index]) held.delete(latest.index);
    const details = getOrInsert(held, index, () => unpack(blobs.get(sidecar.blob)));
    if (held.size > SIDECARS_HELD) held.delete(held.keys().next().value as number);
    const detail = details[call - (ends[index] as number) + sidecar.calls];
    if (details.length !== sidecar.calls || !isDetail(detail))
      throw corruptExchanges(`the blob ${sidecar.blob} is not the sidecar of these calls`);
    latest = { call, index, detail };
    return detail;
  };
}

function unpack(content: Buffer): unknown[] {
  const reader = messagePack();
  try {
    const details: unknown = reader.unpack(content);
    return Array.isArray(details) ? details : [];
  } catch {
    return [];
  }
}

export function hashOfReply(reply: Json): string {
  return sha256(stableStringify(reply));
}
