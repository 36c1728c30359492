import { changesAny, isObject, type Json, type JsonObject } from "../../core/json.ts";
import type { SideWorkSigns } from "../../core/types/relay.ts";
import type { Answer } from "../exchange.ts";
import type { Normalize } from "../match/normalize.ts";
import type { RequestView } from "../match/request-view.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import { GeneratedIds } from "./generated-ids.ts";

/**
 * What an agent's subagents and background commands do to its requests. They get new ids in each run, and the notice that one
 * has ended is slipped in at whichever turn is next. What a notice says counts, and where it stands does not.
 */
export class SideWork {
  readonly #plain: Normalize;
  readonly #tape: () => ExchangeReader | null | undefined;
  readonly #ids: GeneratedIds;
  readonly #notice: RegExp;
  readonly #status: RegExp;
  readonly #started: RegExp;
  #recordedNotices: Set<string> | undefined;

  constructor(signs: SideWorkSigns, plain: Normalize, tape: () => ExchangeReader | null | undefined) {
    this.#plain = plain;
    this.#tape = tape;
    this.#ids = new GeneratedIds(signs.ids);
    this.#notice = new RegExp(signs.notice ?? "(?!)");
    this.#status = new RegExp(signs.status ?? "(?!)");
    this.#started = new RegExp(signs.started ?? "(?!)");
  }

  /** A notice that the tape lacks stays in, and so shows as the difference. */
  readonly normalize: Normalize = (view) => {
    const normal = this.#masked(view);
    if (normal.json === undefined) return normal;
    return { ...normal, json: this.#without(normal.json, (notice) => this.#onTape().has(notice)) };
  };

  /** Whether the agent has left something running, which then needs the time that the model took. */
  hasStarted({ json }: RequestView): boolean {
    return changesAny(json, (text) => text.replace(this.#started, ""));
  }

  /** Notes that `outcome`, the answer to `recorded`, is played to `today`, and gives it with today's ids. */
  played(recorded: RequestView, today: RequestView, outcome: Answer): Answer {
    if (!this.#ids.isInUse) return outcome;
    const comparable = (view: RequestView) => this.#without(this.#plain(view).json ?? null, () => true);
    this.#ids.pair(comparable(recorded), comparable(today));
    return this.#ids.echo(outcome);
  }

  #masked(view: RequestView): RequestView {
    const normal = this.#plain(view);
    return normal.json === undefined ? normal : { ...normal, json: this.#ids.mask(normal.json) };
  }

  #onTape(): Set<string> {
    if (this.#recordedNotices) return this.#recordedNotices;
    const notices = new Set<string>();
    const tape = this.#tape();
    for (let position = 0; tape && position < tape.length; position++)
      this.#without(this.#masked(tape.request(position)).json ?? null, (notice) => notices.add(notice).size > 0);
    this.#recordedNotices = notices;
    return notices;
  }

  /** Takes out the blocks that are such a notice or a status, and the messages that held nothing else. */
  #without(value: Json, isDropped: (notice: string) => boolean): Json {
    if (Array.isArray(value)) {
      const isGone = (item: Json | undefined): boolean => {
        if (!isObject(item) || item.role === "assistant") return false;
        const text = item.text ?? (item.role && item.content);
        if (Array.isArray(text)) return text.length > 0 && text.every(isGone);
        if (typeof text !== "string") return false;
        return this.#status.test(text) || (this.#notice.test(text) && isDropped(text.trim()));
      };
      return value.filter((item) => !isGone(item)).map((item) => this.#without(item, isDropped));
    }
    if (!isObject(value)) return value;
    const entries = Object.entries(value).map(([key, item]) => [key, this.#without(item, isDropped)]);
    return withPlainPrompt(Object.fromEntries(entries));
  }
}

/** A prompt is sent as a block where it is the last message, and as a plain text where a status follows it. */
function withPlainPrompt(message: JsonObject): JsonObject {
  const [block, ...others] = message.role === "user" && Array.isArray(message.content) ? message.content : [];
  const isPlain = isObject(block) && block.type === "text" && others.length === 0;
  return isPlain ? { ...message, content: block.text as Json } : message;
}
