/** What a deck keeps of its recording's environment: the names of its keys, and its base URLs that are no secret. */

import type { Budget } from "../../context/budget.ts";
import { memoized } from "../../core/memo.ts";
import { unobserved } from "../../core/process/activity.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { looksGenerated } from "../../core/redact/likeness.ts";
import { addressOf, isLoopback, parseUrl, reconnected, splitEntry, tapedUrl } from "../../http/hosts.ts";
import { BASE_URL_VARIABLES, OPTIONAL_KEYS } from "../../http/models/providers.ts";
import { sentVariables } from "../../http/seal/sent-variables.ts";
import { VARIABLE_NAME } from "../../tape/environment.ts";
import type { DeckEnvironment } from "../../tape/format.ts";
import type { Run } from "../create-run.ts";
import { dotenvOf } from "./dotenv.ts";

const API_KEY = /API_?KEY(_?\d+)?$/i;

/** By the budget that a test file shares with its tests: the variables as they were before any of its code ran. */
const startingVariables = memoized((_: Budget) => currentVariables());

export class RecordedEnvironment {
  readonly #run: Run;
  readonly #atStart: Environment;

  constructor(run: Run) {
    this.#run = run;
    this.#atStart = startingVariables(run.budget.outermost);
  }

  /**
   * The environment of a deck that had `earlier`, once this recording is in it. The keys add up, since other tapes need
   * theirs. The URLs are this recording's, since a variable has one value.
   */
  addedTo(earlier?: DeckEnvironment): DeckEnvironment {
    this.#run.codec.redactor.learn();
    const given = this.#givenVariables().filter(([name]) => VARIABLE_NAME.test(name));
    const keys = given.map(([name]) => name).filter(isKey);
    const urls = given.flatMap(([name, value]) => {
      const isUsed = sentVariables.urls.has(name) || earlier?.urls[name] !== undefined;
      const url = isUsed || BASE_URL_VARIABLES.includes(name) ? this.#storableUrl(value, isUsed) : undefined;
      return url === undefined ? [] : [[name, url] as const];
    });
    return {
      keys: [...new Set([...(earlier?.keys ?? []), ...keys, ...sentVariables.logins])].sort(),
      urls: Object.fromEntries(urls.sort()),
    };
  }

  /**
   * The variables that came from outside the code. One that a test made up, as with `vi.stubEnv`, is left out: that test
   * sets it again in a replay, and the other tests must not find it set.
   */
  #givenVariables(): [name: string, value: string][] {
    const { plan } = this.#run;
    const dotenv = dotenvOf(plan.project);
    const isLoaded = ([name, value = ""]: [string, string | undefined]) =>
      Boolean(dotenv[name]) || (isKey(name) && looksGenerated(value));
    // What a command loads cannot be seen from here.
    const loaded = Object.entries(plan.subject.type === "command" ? dotenv : currentVariables()).filter(isLoaded);
    const given = [...loaded, ...Object.entries(this.#atStart)].flatMap(([name, value = ""]) =>
      value.trim() ? [[name, value.trim()] as const] : [],
    );
    return [...new Map(given)];
  }

  /** Undefined for a URL that may hold a secret. One that `isUsed` by a request is on a tape already, if it is clean. */
  #storableUrl(value: string, isUsed: boolean): string | undefined {
    const plain = reconnected(value);
    const url = parseUrl(plain);
    if (!url || !/^https?:\/\//.test(plain) || url.username || url.password || url.search || url.hash) return undefined;
    if (this.#run.codec.redactor.text(plain) !== plain) return undefined;
    if (!isUsed && url.pathname.split("/").some(looksGenerated)) return undefined;
    const namesPort = (entry: string) => splitEntry(entry).host.endsWith(`:${url.port}`);
    if (!isLoopback(addressOf(url).host) || this.#run.config.http?.hosts?.some(namesPort)) return plain;
    // Any other local port may differ between runs, and no tape holds it.
    return plain.endsWith("/") ? tapedUrl(plain) : tapedUrl(plain).replace(/\/$/, "");
  }
}

function currentVariables(): Environment {
  return unobserved(() => ({ ...process.env }));
}

function isKey(name: string): boolean {
  if (API_KEY.test(name) || OPTIONAL_KEYS.includes(name)) return true;
  // The parts of an AWS login work only together, so they are noted as one of the `logins`.
  return sentVariables.secrets.has(name) && !name.startsWith("AWS_");
}
