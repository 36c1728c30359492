import type { HttpConfig, Prices } from "../core/config/http-config.ts";
import type { PathPlaceholders } from "../core/redact/path-placeholders.ts";
import type { Redactor } from "../core/redact/redactor.ts";
import type { Difference } from "../core/types/fingerprint.ts";
import type { Sight } from "../core/types/relay.ts";
import type { Usage } from "../core/types/task-result.ts";
import type { BlobSink, BlobSource } from "../tape/blobs.ts";
import type { StoredExchanges } from "../tape/exchanges/format.ts";
import type { TrafficFaults } from "./faults/contract.ts";
import type { PairedRequest } from "./match/pairing.ts";
import type { Purse } from "./models/meter.ts";

/** The recorded exchanges that an owner's requests are answered from. */
export interface Playable {
  exchanges: StoredExchanges;
  blobs: BlobSource;
  /** The positions that must not be played. Each one that is played is added, so several attempts can share a list. */
  used?: Set<number>;
  /** The exchanges from this position on were paid for by a run that did not store them. */
  unstoredFrom?: number;
}

/** Keeps each good answer on disk as it ends, in case its owner's tape is never stored. */
export interface PaidAnswers extends BlobSink {
  add(exchange: StoredExchanges): void;
}

/** `earlier` gives the tape that a recording would replace, and `isShared` says that other runs add to it. */
export interface NeedsAnswers {
  earlier(): Playable | undefined;
  isShared: boolean;
}

/** Fails an owner for `problem`, and returns the full message. */
export type Refuse = (problem: string, details?: MissDetails) => string;

export interface TrafficOptions {
  /** The attempt, test or command, as messages name it. */
  owner: string;
  /** What to run after a miss. */
  remedy: () => string;
  /** A miss does not name `remedy`, since whoever reports it proposes one command for all. */
  omitsRemedy?: boolean;
  /** What records the owner with no answer reused. */
  fromStart?: string;
  /** Its run can spend, so a mark in an answer that it plays may reach live work. */
  precedesLiveWork?: boolean;
  /** The exchanges to answer from. It is called at the first request. */
  play?: () => Playable | undefined;
  /** In a replay: the kinds of traffic that the recording captured. By default, all. */
  captured?: readonly string[];
  /** Under `accept`: a request with no answer gets that of the recorded one in its place, where that answer can stand. */
  pairs?: boolean;
  /** By cause, the first of a suite's tests whose miss has shown it. The later ones refer to that. */
  shownCauses?: Map<string, string>;
  paidAnswers?: PaidAnswers;
  faults?: TrafficFaults;
  /**
   * If set, exchanges are recorded, with their blobs stored here. A request that `play` cannot answer then goes to the
   * network, unless its call is sealed. Otherwise it is a miss.
   */
  record?: BlobSink;
  /**
   * With `record`: the result also keeps these exchanges, except those that a new answer replaces. `partSizes` says that
   * they lie on several tapes, with so many on each.
   */
  keep?: () => (Playable & { partSizes?: number[] }) | undefined;
  /** With `keep`: whether a request keeps its older answers when all its new ones are errors or cut streams. */
  keepsOverFailures?: () => boolean;
  /** With `record`: a request that got no answer leaves nothing to store, and is reported as the result's `unanswered`. */
  needsAnswers?: NeedsAnswers;
  /** False in a live run, whose record no replay reads. */
  isForDeck?: boolean;
  redactor: Redactor;
  places: PathPlaceholders;
  /** For an agent's attempt. */
  sight?: Sight;
  http?: HttpConfig;
  prices?: Prices;
  /** 1 plays at the recorded speed; by default nothing waits. */
  pace?: number;
  /** Pays for the requests that go to the network, or refuses them. */
  purse?: Purse;
  /** The owner's code runs again in a replay, as a test's does. So whatever it reaches untaped will then be refused. */
  rerunsInReplay?: boolean;
  isTest?: boolean;
  /** Ends the owner at once. It is called after a miss that the owner's own code would not see. */
  endOwner?: (miss: string | undefined) => void;
  /** With `record`: the owner can be run again from its start, without the recorded answers. */
  canStartOver?: boolean;
  warn: (message: string) => void;
}

/** Why recording the missing answer would not mend a miss. */
export interface MissDetails {
  /** Only a base URL or a generated value differs, which a setting mends. */
  needsSetting?: boolean;
  /** The server must see the earlier messages too, so none can be played. */
  needsFromStart?: boolean;
}

/** Its details are those of the first miss, since later ones often only follow from that. */
export interface TrafficResult extends MissDetails {
  /** What to store, when there is a `record` and anything to store. */
  exchanges?: StoredExchanges;
  /**
   * In place of `exchanges`, where `keep` gave `partSizes`: what each part now holds, or undefined if it is unchanged.
   * One more entry follows, for the requests that no part had.
   */
  parts?: (StoredExchanges | undefined)[];
  /** How many requests were answered from the tape, and how many by the network. */
  played: number;
  sent: number;
  /** Of those sent, not counting MCP: how many got an error or no answer, and so cost nothing. */
  failed?: number;
  /** How many of the played answers were not on a tape yet. See `Playable.unstoredFrom`. */
  recovered?: number;
  /** With `record`: what the played answers had used when they were paid for. */
  playedUsage?: Usage;
  /** What came in place of an answer. See `needsAnswers`. */
  unanswered?: string;
  /** Why it could not go on from the answers that were played. */
  cannotResume?: string;
  /** How many of the played and the sent requests were MCP messages, which cost nothing. */
  mcp?: { played: number; sent: number };
  /**
   * The positions of the calls that this run played or sent. They index `exchanges` or all the `parts` if one is
   * set, and else the exchanges of `play`.
   */
  used?: number[];
  /** Each miss, refused socket and call that outlived its owner, explained. Any of them fails the owner. */
  misses: string[];
  /** How the first request that had no answer differs from the recorded one, where an edit explains that. */
  why?: Difference[];
  /** With `pairs`: the requests that took over an answer, and why one could not. */
  paired?: PairedRequest[];
  unpaired?: string;
  /** The usage of the requests that went to the network. */
  usage?: Usage;
  model?: string;
}
