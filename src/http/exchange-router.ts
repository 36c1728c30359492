import { gunzipSync } from "node:zlib";
import { type Awaitable, andThen } from "../core/awaitable.ts";
import { codeOf, FlowtapeError, messageOf } from "../core/errors.ts";
import { getOrInsert, lazy } from "../core/memo.ts";
import { OLD_GUESS_WARNING } from "../core/redact/marks.ts";
import { indent, joinLines } from "../core/text.ts";
import { MAX_BODY_BYTES } from "./body/body.ts";
import { type Call, type Reply, refusal } from "./call.ts";
import { headerValue } from "./exchange.ts";
import { MatchRules, type ReadRequest, type Recording } from "./match/match-rules.ts";
import type { Match } from "./match/matcher.ts";
import { MissExplainer } from "./match/miss-explainer.ts";
import { Pairing } from "./match/pairing.ts";
import { checkLimits, type RequestView } from "./match/request-view.ts";
import { isRpc, withTodaysIds } from "./mcp/json-rpc.ts";
import { isMcpCall, ServerHistories } from "./mcp/server-histories.ts";
import { AlikeServers } from "./mcp/server-identity.ts";
import { Meter } from "./models/meter.ts";
import { ExchangeReader } from "./play/exchange-reader.ts";
import { play } from "./play/play.ts";
import { learnFromRequest, requestName } from "./record/credentials.ts";
import { exchangesForTape } from "./record/exchanges-for-tape.ts";
import { Journal } from "./record/journal.ts";
import { LiveCalls } from "./record/live-calls.ts";
import type { Refuse, TrafficOptions, TrafficResult } from "./traffic-contract.ts";

/** A request with such a method changes nothing, so its last answer may be given again, as to a client that polls. */
const SAFE_METHOD = /^(GET|HEAD|OPTIONS)$/i;
const MOST_REPEATS = 100;

/** A call, with its body uncompressed and the rules by which it is compared. */
interface Incoming {
  call: Call;
  body: string | Uint8Array;
  rules: MatchRules;
}

/** Decides what becomes of each call of one owner: played, sent or refused. */
export class ExchangeRouter {
  readonly #options: TrafficOptions;
  readonly #failOwner: Refuse;
  readonly #recording: () => Recording | undefined;
  readonly #rules = new Map<Call["launch"], MatchRules>();
  /** The positions that had been played, each time that the owner started again. */
  readonly #earlierRounds: number[][] = [];
  readonly #servers = new ServerHistories();
  readonly #alikeServers = new AlikeServers();
  readonly #mcp = { played: 0, sent: 0 };
  readonly #closed = new AbortController();
  readonly #journal: Journal;
  readonly #meter: Meter;
  readonly #live: LiveCalls;
  readonly #explainer: MissExplainer;
  readonly #pairing: Pairing | undefined;
  #used = new Set<number>();
  #played = 0;

  constructor(options: TrafficOptions, failOwner: Refuse) {
    this.#options = options;
    this.#failOwner = failOwner;
    this.#recording = lazy(() => {
      const stored = options.play?.();
      this.#used = stored?.used ?? this.#used;
      return stored && { reader: new ExchangeReader(stored.exchanges, stored.blobs), used: this.#used };
    });
    this.#journal = new Journal(options);
    this.#meter = new Meter(options);
    this.#live = new LiveCalls(options, failOwner);
    this.#explainer = new MissExplainer(options);
    this.#pairing = options.pairs ? new Pairing() : undefined;
  }

  /** Rejects only as the network would: on an abort, or when the connection fails. */
  answer(call: Call): Awaitable<Reply> {
    call.signal?.throwIfAborted();
    try {
      return this.#decide(call);
    } catch (error) {
      const verb = codeOf(error)?.startsWith("body_") ? "tape" : "play";
      return this.#refuse(call, `cannot ${verb} ${this.#name(call)}: ${messageOf(error)}`);
    }
  }

  #decide(call: Call): Awaitable<Reply> {
    const { redactor, record } = this.#options;
    if (call.mcp?.environment) redactor.learn(call.mcp.environment);
    const doubt = this.#alikeServers.problemWith(call);
    if (doubt) return this.#refuse(call, doubt);

    const body = uncompressed(call);
    const recording = this.#recording();
    const rules = getOrInsert(this.#rules, call.launch, () => new MatchRules(this.#options, call.launch, recording));
    const incoming = { call, body, rules };
    const maySend = record !== undefined && !call.sealed;
    if (maySend && (!recording || call.isPaid || call.follows === "sent")) {
      // With no tape to match against, the request is sent at once, and is parsed only when it is stored.
      checkLimits(body);
      return this.#send(incoming);
    }

    const request = rules.read(call, body);
    const { json } = request.view;
    const mcp = record && isMcpCall(call) && isRpc(json) ? this.#servers.messageOf(call, json) : undefined;
    const mayPlay = !maySend || !mcp || mcp.mayPlay(this.#live.sent > this.#mcp.sent);
    const match = mayPlay ? this.#match(incoming, request) : undefined;
    if (match && this.#mayGive(call, match, maySend)) {
      mcp?.notePlayed();
      return this.#play(incoming, request.view, match.position);
    }
    if (!maySend) return match ? this.#refuseRepeat(call) : this.#unmatched(incoming, request);
    if (mcp?.obstacle !== undefined)
      return this.#startOver(
        call,
        mcp.obstacle,
        "or, if no call depends on an earlier one, mark the server as stateless",
      );
    if (call.follows)
      return this.#startOver(call, "the server never saw the messages that were played on that WebSocket");
    return this.#send({ ...incoming, call: mcp?.toSend() ?? call });
  }

  /** For a call that has matched, and so has a recording. */
  get #reader(): ExchangeReader {
    return (this.#recording() as Recording).reader;
  }

  #match({ call, rules }: Incoming, request: ReadRequest): Match | undefined {
    const { owner, remedy, warn } = this.#options;
    let match = rules.take(request);
    if (match?.repeats && this.#startsAgain(call)) match = rules.take(request);
    if (match && rules.matcher?.restsOnOldGuess(match.position, request.redacted))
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
    for (const { matcher } of this.#rules.values()) matcher?.rewind();
    return true;
  }

  /** A matching answer may have been given too often, or be one that a recording must pay for again. */
  #mayGive(call: Call, { position, repeats }: Match, maySend: boolean): boolean {
    if (maySend && this.#meter.mustAskAgain(() => this.#reader.answer(position))) return false;
    return repeats <= (this.#mayRepeat(call) ? MOST_REPEATS : 0);
  }

  #mayRepeat({ method }: Call): boolean {
    return !this.#options.record && SAFE_METHOD.test(method);
  }

  #play({ call, rules }: Incoming, view: RequestView, position: number): Promise<Reply> {
    const { record, redactor, faults } = this.#options;
    const reader = this.#reader;
    const pace = rules.sideWork?.hasStarted(view) ? 1 : this.#options.pace;
    const outcome = rules.answerFor(view, reader, position);
    this.#played++;
    if (record) {
      if (isMcpCall(call)) this.#mcp.played++;
      learnFromRequest(call.url, call.headers(), redactor);
      this.#journal.played(rules, reader, position, outcome);
    }
    if (record || this.#options.precedesLiveWork) this.#meter.reused(outcome);
    const overrun = () => {
      const problem = `${this.#name(call)} was cut short when it was recorded, and now the client waits for the rest`;
      return new FlowtapeError("http_miss", this.#miss(call, this.#withRemedy(problem)));
    };
    const isAnswerToRpc = isRpc(Array.isArray(view.json) ? view.json[0] : view.json);
    const given = isAnswerToRpc ? withTodaysIds(outcome, reader.request(position).json, view.json) : outcome;
    const reply = play(given, call, { places: rules.places, pace, closed: this.#closed.signal, overrun });
    if (!faults?.isActive()) return reply;
    return reply.then((played) => ({ ...played, taped: { position, isWhole: outcome.ended === "whole" } }));
  }

  #send({ call, body, rules }: Incoming): Awaitable<Reply> {
    if (isMcpCall(call)) this.#mcp.sent++;
    if (this.#meter.sendsReusedMark(call, body))
      return this.#startOver(call, "a recorded answer lacks a secret that it needs");
    return andThen(this.#meter.admit(call, body), (admitted) => {
      if (typeof admitted === "string") return this.#refuse(call, `${this.#name(call)} was not sent: ${admitted}`);
      const { method, url } = call;
      const request = {
        method,
        url,
        headers: call.headers(),
        selecting: rules.selecting(call),
        body: Buffer.from(body),
      };
      return this.#live.start(call, request, admitted, this.#journal.begin(rules));
    });
  }

  #refuseRepeat(call: Call): Reply {
    if (this.#pairing) this.#pairing.refusal ??= "it makes a request more often than it was recorded";
    const often = this.#mayRepeat(call)
      ? `over ${MOST_REPEATS} times more than it was recorded: is it a loop?`
      : "more often than it was recorded";
    return this.#refuse(call, this.#withRemedy(`${this.#name(call)} was sent ${often}`));
  }

  /** A request that has no answer is a miss, unless `accept` gives it that of the recorded request in its place. */
  #unmatched(incoming: Incoming, request: ReadRequest): Awaitable<Reply> {
    const { call, rules } = incoming;
    let problem = `no recorded answer to ${this.#name(call)}`;
    if (this.#pairing) {
      this.#options.redactor.learn();
      const paired = this.#pairing.pair(request, rules, this.#recording());
      if (typeof paired === "object") {
        const reply = this.#play(incoming, request.view, paired.position);
        paired.request = rules.volatile?.asRecorded(paired.request) ?? paired.request;
        return reply;
      }
      this.#pairing.refusal ??= paired;
      problem += `, and it cannot be accepted: ${paired}`;
    }
    const needsFromStart = call.follows !== undefined && !this.#options.canStartOver;
    const remedy = needsFromStart ? this.#fromStart : this.#remedy;
    const { lines, needsSetting } = this.#explainer.explain(request.redacted(), rules, this.#used, remedy);
    return refusal(this.#failOwner(`${problem}\n${indent(joinLines(lines))}`, { needsSetting, needsFromStart }));
  }

  /** For a call that cannot go live after the answers that were played. */
  #startOver(call: Call, obstacle: string, alternative?: string): Reply {
    const { canStartOver, endOwner } = this.#options;
    if (!canStartOver) {
      const next = joinLines(this.#fromStart, alternative);
      return this.#refuse(call, `${this.#name(call)} has no recorded answer, and ${obstacle}\n${indent(next)}`);
    }
    this.#journal.result.cannotResume = obstacle;
    endOwner?.(undefined);
    return refusal(obstacle);
  }

  get #remedy(): string {
    return this.#options.omitsRemedy ? "" : this.#options.remedy();
  }

  #withRemedy(problem: string): string {
    const remedy = this.#remedy;
    return joinLines(problem, remedy && indent(remedy));
  }

  get #fromStart(): string {
    const { fromStart } = this.#options;
    return `record it from its start${fromStart ? `: ${fromStart}` : ", in the mode record"}`;
  }

  #name(call: Call): string {
    return requestName(call, this.#options.redactor);
  }

  /** Fails the owner, and returns the message. */
  #miss(call: Call, problem: string): string {
    learnFromRequest(call.url, call.headers(), this.#options.redactor);
    return this.#failOwner(problem);
  }

  #refuse(call: Call, problem: string): Reply {
    return refusal(this.#miss(call, problem));
  }

  /** The first recorded request that is still to come and holds `text`, as JSON. */
  recordedRequestWith(text: string): string | undefined {
    const reader = this.#recording()?.reader;
    for (let position = 0; reader && position < reader.length; position++) {
      const request = this.#used.has(position) ? "" : JSON.stringify(reader.request(position));
      if (request.includes(text)) return request;
    }
    return undefined;
  }

  async close(): Promise<Omit<TrafficResult, "misses">> {
    this.#meter.close();
    await this.#live.end();
    this.#closed.abort();
    return {
      played: this.#played,
      sent: this.#live.sent,
      failed: this.#live.failed,
      mcp: this.#mcp,
      why: this.#explainer.why,
      paired: this.#pairing?.pairs,
      unpaired: this.#pairing?.refusal,
      used: [...new Set([...this.#used, ...this.#earlierRounds.flat()])].sort((a, b) => a - b),
      ...this.#journal.result,
      ...this.#meter.result,
      ...exchangesForTape(this.#journal.entries, this.#options),
    };
  }
}

/** The request's body, gunzipped if need be, so that it is matched, redacted and stored by its content. */
function uncompressed({ body, headers }: Call): string | Uint8Array {
  if (body[0] !== 0x1f || !/gzip/i.test(headerValue(headers(), "content-encoding") ?? "")) return body;
  return gunzipSync(body, { maxOutputLength: MAX_BODY_BYTES });
}
