import { changesAny, mapStrings } from "../../core/json.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { textOf } from "../body/body.ts";
import type { Call } from "../call.ts";
import { type Answer, headerValue } from "../exchange.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import { learnFromRequest } from "../record/credentials.ts";
import { SideWork } from "../tool-results/side-work.ts";
import type { TrafficOptions } from "../traffic-contract.ts";
import { type Match, Matcher } from "./matcher.ts";
import { type Normalize, normalizer } from "./normalize.ts";
import {
  headOf,
  hidePaths,
  type RawRequest,
  type RequestView,
  redacting,
  redactRequest,
  viewRequest,
} from "./request-view.ts";
import { type SelectingHeaders, selectingHeaders } from "./selecting-headers.ts";
import { VolatileKinds } from "./volatile-kinds.ts";
import { VolatileValues } from "./volatile-values.ts";

/** Comparing bytes takes two more copies of a body, which for a larger one costs more than parsing it. */
const LARGEST_VERBATIM = 4 * 2 ** 20;

/** An owner's recorded exchanges, and the positions of those that have been played. */
export interface Recording {
  reader: ExchangeReader;
  used: Set<number>;
}

/** A request as it is compared. It is `redacted` only where that is needed, since that is slow. */
export interface ReadRequest {
  view: RequestView;
  redacted(): RequestView;
}

/**
 * How the calls of this process, or of one launch of a child, are compared with the recorded ones. A launch has rules of
 * its own, since each agent program has its own noise and directories.
 */
export class MatchRules {
  readonly normalize: Normalize;
  readonly places: PathPlaceholders;
  /** Undefined where nothing is recorded. */
  readonly matcher: Matcher | undefined;
  readonly volatile: VolatileValues | undefined;
  readonly sideWork: SideWork | undefined;
  readonly #options: TrafficOptions;

  constructor(options: TrafficOptions, launch: Call["launch"], recording: Recording | undefined) {
    const { http = {}, sight } = options;
    const places = launch?.places ? options.places.with(launch.places) : options.places;
    const byRules = normalizer(launch?.normalizers, http, { sight });
    const plain: Normalize = places.hasCommonPath ? (view) => byRules(mapStrings(view, places.comparable)) : byRules;
    const signs = launch?.normalizers?.sideWork;
    this.#options = options;
    this.places = places;
    this.sideWork = signs && new SideWork(signs, plain, () => recording?.reader);
    this.normalize = this.sideWork?.normalize ?? plain;
    if (http.volatile?.length) {
      const unmasked = this.normalize;
      const kinds = new VolatileKinds(http.volatile);
      this.normalize = (view) => kinds.mask(unmasked(view));
      this.volatile = recording && new VolatileValues(kinds, recording.reader, unmasked);
    }
    this.matcher = recording && new Matcher(recording.reader, this.normalize, recording.used, http.headers);
  }

  selecting(call: Call): SelectingHeaders | undefined {
    const { http, redactor } = this.#options;
    return selectingHeaders(call.headers(), {
      listed: http?.headers,
      holdsSecret: (value) => redactor.text(value) !== value,
      hidePaths: this.places.hide,
    });
  }

  read(call: Call, body: string | Uint8Array): ReadRequest {
    const { redactor } = this.#options;
    const contentType = () => headerValue(call.headers(), "content-type");
    const raw = { method: call.method, url: call.url, selecting: this.selecting(call), body, contentType };
    const view = this.#verbatim(raw) ?? hidePaths(viewRequest(raw), this.places);
    const redacted = () => {
      learnFromRequest(call.url, call.headers(), redactor);
      const hasBytes = view.blob ?? view.parts;
      return redactRequest(hasBytes ? hidePaths(viewRequest(raw, redacting(redactor)), this.places) : view, redactor);
    };
    return { view, redacted };
  }

  /** The next recorded request, if this is the same byte for byte and has no directory to hide. */
  #verbatim(raw: RawRequest): RequestView | undefined {
    const text = this.matcher && raw.body.length <= LARGEST_VERBATIM ? textOf(raw.body) : undefined;
    const head = headOf(raw);
    if (!text || this.places.mayHide(text) || changesAny(head, this.places.hide)) return undefined;
    return this.matcher?.nextIfIdentical(head, text);
  }

  /** Finds the answer to a request, and marks it as played. */
  take({ view, redacted }: ReadRequest): Match | undefined {
    return this.matcher?.take(view, redacted, this.volatile?.testsFor(view));
  }

  /** The answer at `position`, with today's ids and volatile values in place of the recorded ones. */
  answerFor(view: RequestView, reader: ExchangeReader, position: number): Answer {
    const stored = reader.answer(position);
    const withIds = this.sideWork?.played(reader.request(position), view, stored) ?? stored;
    return this.volatile?.played(position, view, withIds) ?? withIds;
  }
}
