import type { HttpConfig } from "../../core/config/http-config.ts";
import type { Environment } from "../../core/process/child-process.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import type { RelayRequest } from "../../core/types/relay.ts";
import type { StoredExchanges } from "../../tape/exchanges/format.ts";
import type { Call, Reply } from "../call.ts";
import type { Header } from "../exchange.ts";
import type { ThreadLimit } from "../models/thread-purse.ts";
import type { RunAuthority } from "../proxy/trust.ts";

/** What the main thread and the worker of `sync-child.ts` tell each other. */

/** What the worker needs of an owner. It is sent once. */
export interface OwnerCopy {
  owner: string;
  records: boolean;
  pairs: boolean;
  http: HttpConfig | undefined;
  paths: PathPlaceholders["paths"];
  tape?: { exchanges: StoredExchanges; blobs: Uint8Array[] };
  /** The positions on the tape that have been played. */
  used: Set<number>;
}

export interface Opening {
  type: "open";
  secret: string;
  request: RelayRequest;
  sealed: boolean;
  authority: RunAuthority;
  /** The owner's. */
  id: number;
  copy?: OwnerCopy;
  used: number[];
  costLimit?: ThreadLimit;
  env: Environment;
}

export type ToWorker = Opening | { type: "close"; secret: string; isAwaited: boolean } | { type: "forget"; id: number };

/** A call that the worker answered. `reply` is there if it went to the network. */
export interface WorkerCall extends Pick<Call, "method" | "url" | "launch" | "mcp"> {
  headers: Header[];
  body: Uint8Array;
  isSent?: boolean;
  reply?: Omit<Reply, "body">;
  chunks: Uint8Array[];
  ending?: "whole" | "timeout" | { code?: string; message: string };
}

export interface WorkerReport {
  calls: WorkerCall[];
  problems: string[];
  warnings: string[];
}

/** The positions in the shared array: the worker's port, how many connections it has had, and how many reports it has sent. */
export const PORT = 0;
export const CONNECTIONS = 1;
export const REPORTS = 2;
