import { gunzipSync } from "node:zlib";
import { andThen } from "../core/awaitable.ts";
import { FlowtapeError, messageOf } from "../core/errors.ts";
import { changesAny, mapStrings } from "../core/json.ts";
import { OLD_GUESS_WARNING } from "../core/redact/marks.ts";
import type { PathPlaceholders } from "../core/redact/path-placeholders.ts";
import { clip, indent, printable } from "../core/text.ts";
import { MAX_BODY_BYTES, textOf } from "./body/body.ts";
import { type Call, type Reply, refusal } from "./call.ts";
import { headerValue } from "./exchange.ts";
import { tapedUrl } from "./hosts.ts";
import type { Match } from "./match/matcher.ts";
import { Matcher } from "./match/matcher.ts";
import { MissExplainer } from "./match/miss-explainer.ts";
import { type Normalize, normalizer } from "./match/normalize.ts";
import type { PairedRequest } from "./match/pairing.ts";
import { Pairing } from "./match/pairing.ts";
import type { RawRequest } from "./match/request-view.ts";
import {
  checkLimits,
  headOf,
  hidePaths,
  type RequestView,
  redacting,
  redactRequest,
  viewRequest,
} from "./match/request-view.ts";
import { type SelectingHeaders, selectingHeaders } from "./match/selecting-headers.ts";
import { VolatileKinds } from "./match/volatile-kinds.ts";
import { VolatileValues } from "./match/volatile-values.ts";
import { AlikeServers } from "./mcp/alike-servers.ts";
import { isRpc, withTodaysIds } from "./mcp/json-rpc.ts";
import type { McpMessage } from "./mcp/server-histories.ts";
import { isMcpCall, ServerHistories } from "./mcp/server-histories.ts";
import { Meter } from "./models/meter.ts";
import { ExchangeReader } from "./play/exchange-reader.ts";
import { play } from "./play/play.ts";
import { learnFromRequest, redactUrl } from "./record/credentials.ts";
import { type CallEntry, exchangesToStore } from "./record/exchanges-to-store.ts";
import { LiveCalls } from "./record/live-calls.ts";
import { Resumption } from "./record/resumption.ts";
import { SideWork } from "./tool-results/side-work.ts";
import type { TrafficOptions, TrafficResult } from "./traffic-contract.ts";

/** A request with such a method changes nothing, so its last answer may be given again, as to a client that polls. */
const SAFE_METHOD = /^(GET|HEAD|OPTIONS)$/i;
const MOST_REPEATS = 100;
/** Comparing bytes takes two more copies of a body, which for a larger one costs more than parsing it. */
const LARGEST_VERBATIM = 4 * 2 ** 20;

/** How the calls of this process, or of one launch, are compared. */
interface MatchRules {
  normalize: Normalize;
  places: PathPlaceholders;
  /** `normalize` without the masking of `http.volatile`, where that is set. */
  unmasked?: Normalize;
  matcher?: Matcher;
  volatile?: VolatileValues;
  sideWork?: SideWork;
}

/** A request as it is compared. It is `redacted` only where that is needed, since that is slow. */
interface ReadRequest {
  view: RequestView;
  redacted(): RequestView;
}

/** Decides what becomes of each call of one owner: played, sent or refused. */
export class ExchangeRouter {
  readonly #options: TrafficOptions;
  /** Fails the owner. */
  readonly #noteMiss: (message: string) => void;
  readonly #rules = new Map<Call["launch"], MatchRules>();
  readonly #entries: CallEntry[] = [];
  #used = new Set<number>();
  /** What `#used` held each time that the owner started again. */
  readonly #earlierRounds: number[][] = [];
  #unstoredFrom = Number.POSITIVE_INFINITY;
  readonly #resumption: Resumption;
  readonly #servers = new ServerHistories();
  readonly #alikeServers = new AlikeServers();
  readonly #mcp = { played: 0, sent: 0 };
  readonly #closed = new AbortController();
  #reader: ExchangeReader | null | undefined;
  #played = 0;
  readonly #settingMisses = new Set<string>();
  readonly #meter: Meter;
  readonly #live: LiveCalls;
  readonly #explainer: MissExplainer;
  readonly #pairing: Pairing | undefined;

  constructor(options: TrafficOptions, noteMiss: (message: string) => void) {
    this.#options = options;
    this.#noteMiss = noteMiss;
    this.#resumption = new Resumption(options);
    this.#meter = new Meter(options);
    this.#live = new LiveCalls(options, {
      resumption: this.#resumption,
      nameOf: (call) => this.#name(call),
      miss: (call, problem) => this.#miss(call, problem),
    });
    this.#explainer = new MissExplainer(options);
    this.#pairing = options.pairs ? new Pairing() : undefined;
  }

  /** Rejects only as the network would: on an abort, or when the connection fails. */
  answer(call: Call): Reply | Promise<Reply> {
    call.signal?.throwIfAborted();
    try {
      return this.#decide(call);
    } catch (error) {
      const verb = error instanceof FlowtapeError && error.code.startsWith("body_") ? "tape" : "play";
      return refusal(this.#miss(call, `cannot ${verb} ${this.#name(call)}: ${messageOf(error)}`));
    }
  }

  #decide(call: Call): Reply | Promise<Reply> {
    const { redactor, record } = this.#options;
    if (call.mcp?.environment) redactor.learn(call.mcp.environment);
    const doubt = this.#alikeServers.problemWith(call);
    if (doubt) return refusal(this.#miss(call, doubt));
    const rules = this.#rulesFor(call);
    const body = uncompressed(call);
    const reader = this.#load();
    const maySend = record !== undefined && !call.sealed;
    if (maySend && (!reader || call.isPaid || call.follows === "sent")) {
      // With no tape to match against, the request is sent at once, and is parsed only when it is stored.
      checkLimits(body);
      return this.#send(call, rules, body);
    }

    const request = this.#read(call, rules, body);
    const { json } = request.view;
    const mcp = record && isMcpCall(call) && isRpc(json) ? this.#servers.messageOf(call, json) : undefined;
    const mayPlay = !maySend || !mcp || mcp.mayPlay(this.#live.sent > this.#mcp.sent);
    const match = reader && mayPlay ? this.#match(call, rules, reader, request) : undefined;
    if (reader && match && this.#isAnswer(call, reader, match)) {
      mcp?.notePlayed();
      return this.#play(call, rules, reader, match, request.view);
    }
    if (!maySend) return match ? this.#refuseRepeat(call) : this.#unmatched(call, rules, request);
    if (mcp) return this.#sendToServer(call, rules, body, mcp);
    if (call.follows)
      return this.#startOver(call, "the server never saw the messages that were played on that WebSocket");
    return this.#send(call, rules, body);
  }

  #read(call: Call, rules: MatchRules, body: string | Uint8Array): ReadRequest {
    const { redactor } = this.#options;
    const contentType = () => headerValue(call.headers(), "content-type");
    const raw = { method: call.method, url: call.url, selecting: this.#selecting(call, rules), body, contentType };
    const view = this.#verbatim(raw, rules) ?? hidePaths(viewRequest(raw), rules.places);
    const redacted = () => {
      learnFromRequest(call.url, call.headers(), redactor);
      const hasBytes = view.blob ?? view.parts;
      return redactRequest(hasBytes ? hidePaths(viewRequest(raw, redacting(redactor)), rules.places) : view, redactor);
    };
    return { view, redacted };
  }

  /** The next recorded request, if this is the same byte for byte and has no directory to hide. */
  #verbatim(raw: RawRequest, rules: MatchRules): RequestView | undefined {
    const text = this.#reader && raw.body.length <= LARGEST_VERBATIM ? textOf(raw.body) : undefined;
    const head = headOf(raw);
    if (!text || rules.places.mayHide(text) || changesAny(head, rules.places.hide)) return undefined;
    return this.#matcherFor(rules, this.#reader as ExchangeReader).nextIfSent(head, text);
  }

  #matcherFor(rules: MatchRules, reader: ExchangeReader): Matcher {
    rules.matcher ??= new Matcher(reader, rules.normalize, this.#used, this.#options.http?.headers);
    return rules.matcher;
  }

  #match(call: Call, rules: MatchRules, reader: ExchangeReader, { view, redacted }: ReadRequest): Match | undefined {
    const { http, owner, remedy, warn } = this.#options;
    const matcher = this.#matcherFor(rules, reader);
    if (rules.unmasked) rules.volatile ??= new VolatileValues(http?.volatile ?? [], reader, rules.unmasked);
    const match = matcher.take(view, redacted, rules.volatile?.testsFor(view));
    if (match?.repeats && this.#startsAgain(call)) return this.#match(call, rules, reader, { view, redacted });
    if (match && matcher.restsOnOldGuess(match.position, redacted))
      warn(`${owner}: ${this.#name(call)} ${OLD_GUESS_WARNING}\n${indent(remedy())}`);
    return match;
  }

  /** After a fault, code that repeats an answered request has gone back to its start. It is given every answer again. */
  #startsAgain({ method }: Call): boolean {
    const { faults, record } = this.#options;
    if (!faults?.hasStruck() || record || SAFE_METHOD.test(method) || this.#earlierRounds.length >= MOST_REPEATS)
      return false;
    this.#earlierRounds.push([...this.#used]);
    this.#used.clear();
    for (const rules of this.#rules.values()) rules.matcher = undefined;
    return true;
  }

  /** Whether a matching exchange may be given. It may have been given too often, or be one that a recording must pay for. */
  #isAnswer(call: Call, reader: ExchangeReader, { position, repeats }: Match): boolean {
    const maySend = this.#options.record !== undefined && !call.sealed;
    if (maySend && this.#meter.mustAskAgain(() => reader.outcome(position))) return false;
    return repeats <= (this.#mayRepeat(call) ? MOST_REPEATS : 0);
  }

  #mayRepeat({ method }: Call): boolean {
    return !this.#options.record && SAFE_METHOD.test(method);
  }

  #refuseRepeat(call: Call): Reply {
    if (this.#pairing) this.#pairing.refusal ??= "it makes a request more often than it was recorded";
    const often = this.#mayRepeat(call)
      ? `over ${MOST_REPEATS} times more than it was recorded: is it a loop?`
      : "more often than it was recorded";
    return refusal(this.#miss(call, `${this.#name(call)} was sent ${often}\n${indent(this.#options.remedy())}`));
  }

  #unmatched(call: Call, rules: MatchRules, request: ReadRequest): Reply | Promise<Reply> {
    const pairing = this.#pairing;
    const paired = pairing && this.#pair(pairing, rules, request);
    if (typeof paired === "object") {
      const reply = this.#play(call, rules, this.#reader as ExchangeReader, paired, request.view);
      paired.request = rules.volatile?.asRecorded(paired.request) ?? paired.request;
      return reply;
    }
    const { lines, needsSetting } = this.#explainer.explain(request.redacted(), rules, this.#used);
    if (pairing) pairing.refusal ??= paired;
    const refused = paired === undefined ? "" : `, and it cannot be accepted: ${paired}`;
    const miss = this.#miss(call, `no recorded answer to ${this.#name(call)}${refused}\n${indent(lines.join("\n"))}`);
    if (needsSetting) this.#settingMisses.add(miss);
    return refusal(miss);
  }

  #pair(pairing: Pairing, { matcher, normalize, sideWork }: MatchRules, request: ReadRequest): PairedRequest | string {
    if (!this.#reader || !matcher) return "no exchanges are recorded for it";
    if (sideWork?.hasStarted(request.view))
      return "its agent has started a subagent or a background command, whose ids differ in each run";
    this.#options.redactor.learn();
    return pairing.pair(request.redacted(), { reader: this.#reader, matcher, normalize }, this.#used);
  }

  #selecting(call: Call, { places }: MatchRules): SelectingHeaders | undefined {
    const { http, redactor } = this.#options;
    return selectingHeaders(call.headers(), {
      listed: http?.headers,
      holdsSecret: (value) => redactor.text(value) !== value,
      hidePaths: places.hide,
    });
  }

  #sendToServer(
    call: Call,
    rules: MatchRules,
    body: string | Uint8Array,
    { obstacle, toSend }: McpMessage,
  ): Reply | Promise<Reply> {
    if (obstacle !== undefined)
      return this.#startOver(
        call,
        obstacle,
        "\n  or, if no call depends on an earlier one, mark the server as stateless",
      );
    return this.#send(toSend(), rules, body);
  }

  /** For a call that cannot go live after the answers that were played. */
  #startOver(call: Call, obstacle: string, alternative = ""): Reply {
    const { canStartOver, endOwner, fromStart } = this.#options;
    if (!canStartOver) {
      const next = `record it from its start${fromStart ? `: ${fromStart}` : ", in the mode record"}${alternative}`;
      return refusal(this.#miss(call, `${this.#name(call)} has no recorded answer, and ${obstacle}\n  ${next}`));
    }
    this.#resumption.result.cannotResume = obstacle;
    endOwner?.(undefined);
    return refusal(obstacle);
  }

  #rulesFor({ launch }: Call): MatchRules {
    let rules = this.#rules.get(launch);
    if (!rules) {
      const { http, places, sight } = this.#options;
      const own = launch?.places ? places.with(launch.places) : places;
      const normalize = normalizer(launch?.normalizers, http, { sight });
      const plain: Normalize = own.hasCommonPath ? (view) => normalize(mapStrings(view, own.comparable)) : normalize;
      const signs = launch?.normalizers?.sideWork;
      const sideWork = signs && new SideWork(signs, plain, () => this.#reader);
      const unmasked = sideWork?.normalize ?? plain;
      const mask = http?.volatile?.length ? new VolatileKinds(http.volatile).mask : undefined;
      rules = { normalize: unmasked, places: own, sideWork };
      if (mask) rules = { ...rules, normalize: (view) => mask(unmasked(view)), unmasked };
      this.#rules.set(launch, rules);
    }
    return rules;
  }

  recordedRequestWith(text: string): string | undefined {
    const reader = this.#load();
    for (let position = 0; reader && position < reader.length; position++) {
      const request = this.#used.has(position) ? "" : JSON.stringify(reader.request(position));
      if (request.includes(text)) return request;
    }
    return undefined;
  }

  #load(): ExchangeReader | null {
    if (this.#reader === undefined) {
      const stored = this.#options.play?.();
      this.#reader = stored ? new ExchangeReader(stored.exchanges, stored.blobs) : null;
      this.#used = stored?.used ?? this.#used;
      this.#unstoredFrom = stored?.unstoredFrom ?? this.#unstoredFrom;
    }
    return this.#reader;
  }

  #play(
    call: Call,
    rules: MatchRules,
    reader: ExchangeReader,
    { position }: { position: number },
    view: RequestView,
  ): Promise<Reply> {
    const { record, remedy } = this.#options;
    const { sideWork } = rules;
    const pace = sideWork?.hasStarted(view) ? 1 : this.#options.pace;
    const stored = reader.outcome(position);
    const recorded = sideWork?.played(reader.request(position), view, stored) ?? stored;
    const outcome = rules.volatile?.played(position, view, recorded) ?? recorded;
    this.#played++;
    if (record) {
      if (isMcpCall(call)) this.#mcp.played++;
      learnFromRequest(call.url, call.headers(), this.#options.redactor);
      const isUnstored = position >= this.#unstoredFrom;
      this.#entries.push({ ...rules, reader, position, isUnstored });
      this.#meter.reused(outcome);
      this.#resumption.played(outcome, isUnstored);
    }
    const overrun = () => {
      const problem = `${this.#name(call)} was cut short when it was recorded, and now the client waits for the rest`;
      return new FlowtapeError("http_miss", this.#miss(call, `${problem}\n${indent(remedy())}`));
    };
    const isAnswerToRpc = isRpc(Array.isArray(view.json) ? view.json[0] : view.json);
    const reply = play(
      isAnswerToRpc ? withTodaysIds(outcome, reader.request(position).json, view.json) : outcome,
      call,
      {
        places: rules.places,
        pace,
        closed: this.#closed.signal,
        overrun,
      },
    );
    if (!this.#options.faults?.isActive()) return reply;
    return reply.then((played) => ({ ...played, taped: { position, isWhole: outcome.ended === "whole" } }));
  }

  #send(call: Call, rules: MatchRules, body: string | Uint8Array): Reply | Promise<Reply> {
    if (isMcpCall(call)) this.#mcp.sent++;
    if (this.#meter.sendsReusedMark(call, body))
      return this.#startOver(call, "a recorded answer lacks a secret that it needs");
    return andThen(this.#meter.admit(call, body), (admitted) => {
      if (typeof admitted === "string")
        return refusal(this.#miss(call, `${this.#name(call)} was not sent: ${admitted}`));
      const selecting = this.#selecting(call, rules);
      const { entry, reply } = this.#live.start(call, { selecting, body }, rules, admitted);
      this.#entries.push(entry);
      return reply;
    });
  }

  #name({ method, url }: { method: string; url: string }): string {
    return printable(`${method} ${clip(redactUrl(tapedUrl(url), this.#options.redactor), 200)}`);
  }

  #miss(call: Call, problem: string): string {
    learnFromRequest(call.url, call.headers(), this.#options.redactor);
    const message = printable(this.#options.redactor.text(`${this.#options.owner}: ${problem}`));
    this.#noteMiss(message);
    return message;
  }

  async close(): Promise<Omit<TrafficResult, "misses">> {
    this.#meter.close();
    await this.#live.end(this.#noteMiss);
    const [{ sent, refused }, { why }] = [this.#live, this.#explainer];
    this.#closed.abort();
    return {
      played: this.#played,
      sent,
      ...(refused > 0 && { refused }),
      ...(this.#settingMisses.size > 0 && { settingMisses: [...this.#settingMisses] }),
      ...(why && { why }),
      ...(this.#pairing && { paired: this.#pairing.pairs, unpaired: this.#pairing.refusal }),
      ...this.#resumption.result,
      ...(this.#mcp.played + this.#mcp.sent > 0 && { mcp: this.#mcp }),
      used: [...new Set([...this.#used, ...this.#earlierRounds.flat()])].sort((a, b) => a - b),
      ...this.#meter.result,
      ...exchangesToStore(this.#entries, this.#options),
    };
  }
}

/** The request's body, gunzipped if need be, so that it is matched, redacted and stored by its content. */
function uncompressed({ body, headers }: Call): string | Uint8Array {
  if (body[0] !== 0x1f || !/gzip/i.test(headerValue(headers(), "content-encoding") ?? "")) return body;
  return gunzipSync(body, { maxOutputLength: MAX_BODY_BYTES });
}
