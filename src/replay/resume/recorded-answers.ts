import { orError, unlessError } from "../../core/fallible.ts";
import { isOk } from "../../core/types/task-result.ts";
import type { Playable } from "../../http/traffic-contract.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalAttempt } from "../../tape/contents.ts";
import { type Ending, isMcpUrl, isOutageStatus, type StoredCall } from "../../tape/exchanges/format.ts";
import { inSequence } from "../../tape/exchanges/parts.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import type { LoggedAnswers } from "./answer-log.ts";

type WithExchanges = Pick<Attempt, "exchanges">;

interface Source extends LoggedAnswers {
  isLogged?: boolean;
  mayPlay(call: StoredCall, position: number): boolean;
}

/** The answers that a task which really runs is given while its requests match. Each is given once, over all its attempts. */
export class RecordedAnswers {
  readonly playable: Playable | undefined;
  /** By position, the source of each answer that may be played. */
  readonly #sources: (Source | undefined)[];

  /** Every answer of these attempts as it was recorded, and then the `logged` ones. */
  static all(attempts: readonly WithExchanges[], blobs?: BlobSource, logged: LoggedAnswers[] = []): RecordedAnswers {
    return new RecordedAnswers(blobs ? sourcesOf({ attempts, recordedAt: "" }, blobs, () => true) : [], logged);
  }

  /**
   * The answers that are worth going on from: those of `tape` before the `kept`-th, and then the `logged` ones. The last
   * attempt's come first, since the earlier ones led to a failure.
   */
  static reusable(
    tape: Tape | undefined,
    blobs: BlobSource,
    kept: number,
    logged: LoggedAnswers[],
    asksServers = false,
  ): RecordedAnswers {
    const endedWell = tape !== undefined && isOk(finalAttempt(tape).stop);
    // An agent goes on from the part of an answer that came before a break, so its later answers are of no use without that part.
    const mayBePartial = (ended: Ending) =>
      endedWell && (ended === "client" || (ended === "server" && tape.type === "agent"));
    const isReusable = ({ response, ended }: StoredCall, position: number) => {
      if (!response || position >= kept || (ended && !mayBePartial(ended))) return false;
      return response.status < 400 || (endedWell && !isOutageStatus(response.status));
    };
    return new RecordedAnswers(sourcesOf(tape, blobs, isReusable).reverse(), logged, asksServers);
  }

  private constructor(stored: Source[], logged: LoggedAnswers[], asksServers = false) {
    const sources = [...stored, ...logged.map((answers) => ({ ...answers, isLogged: true, mayPlay: () => true }))];
    this.#sources = sources.flatMap((source) =>
      source.exchanges.calls.map((call, position) => {
        const isAskedAgain = asksServers && isMcpUrl(call.request.url);
        return !isAskedAgain && source.mayPlay(call, position) ? source : undefined;
      }),
    );
    const used = new Set(this.#sources.flatMap((source, at) => (source ? [] : at)));
    const exchanges = inSequence(sources.map((source) => source.exchanges));
    const blobs = firstHolding(sources.map((source) => source.blobs));
    const unstoredFrom = stored.reduce((count, source) => count + source.exchanges.calls.length, 0);
    this.playable = exchanges && { exchanges, blobs, used, unstoredFrom };
  }

  /** The source of each answer that has been played. */
  get played(): Pick<Source, "recordedAt" | "isLogged">[] {
    return [...(this.playable?.used ?? [])].flatMap((at) => this.#sources[at] ?? []);
  }
}

function sourcesOf(
  tape: { attempts: readonly WithExchanges[]; recordedAt: string } | undefined,
  blobs: BlobSource,
  mayPlay: Source["mayPlay"],
): Source[] {
  const { attempts = [], recordedAt = "" } = tape ?? {};
  return attempts.flatMap(({ exchanges }) => (exchanges ? [{ exchanges, blobs, recordedAt, mayPlay }] : []));
}

/** Several stores of blobs as one. */
function firstHolding(stores: readonly BlobSource[]): BlobSource {
  const [first, ...others] = new Set(stores);
  return {
    get(hash) {
      for (const store of others) {
        const content = unlessError(orError(() => store.get(hash)));
        if (content) return content;
      }
      return (first as BlobSource).get(hash);
    },
  };
}
