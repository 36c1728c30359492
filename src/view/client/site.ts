/** What every page knows: the decks and runs, and how fresh each tape is. */

import { createContext } from "preact";
import { useContext, useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Status } from "../../upkeep/survey/statuses.ts";
import { isLoaded, isProblem } from "../protocol.ts";
import type { Resources } from "../site.ts";
import { firstLoaded, isExported, refreshAll, useData } from "./data.ts";

export type DeckHealth = ReturnType<typeof healthOf>;

export type Index = Resources["index"];

export const SiteContext = createContext<ReturnType<typeof useSiteState>>(undefined as never);

export const useSite = () => useContext(SiteContext);

export function useSiteState(index: Index) {
  const freshness = useFreshness(index);
  const [isRepeating, setRepeating] = useState(false);
  const found = isLoaded(freshness) ? freshness : undefined;
  return {
    index,
    health: useMemo(() => new Map(found?.decks.map((one) => [one.deck, healthOf(one)])), [found]),
    commands: found?.commands ?? [],
    causes: found?.causes ?? [],
    isChecking: index.checksFreshness && (isRepeating || !freshness),
    checkProblem: isProblem(freshness) ? freshness.problem : undefined,
    checkAgain() {
      setRepeating(true);
      void refreshAll().then(() => setRepeating(false));
    },
  };
}

const TROUBLES: Status[] = ["corrupt", "unplayable", "failed", "changed", "missing", "expired"];
const STATUSES: Status[] = [...TROUBLES, "unknown", "unused", "fresh"];

/** `troubled` are the tapes that someone has to act on, the gravest first. */
function healthOf({ tapes, note }: Resources["freshness"]["decks"][number]) {
  const having = (status: Status) => tapes.filter((tape) => tape.status === status);
  const counts = STATUSES.map((status) => [status, having(status).length] as const);
  return {
    tapes: new Map(tapes.map((tape) => [tape.id, tape])),
    counts: counts.filter(([, count]) => count > 0),
    troubled: TROUBLES.flatMap(having),
    note,
  };
}

/**
 * The check starts once the page has what it first shows, since it takes the processor from that. When a deck has
 * changed, as after `rerecord`, the old verdict is dropped and all is loaded again.
 */
function useFreshness(index: Index) {
  const [mayStart, setMayStart] = useState(isExported);
  useEffect(() => void firstLoaded().then(() => setMayStart(true)), []);
  const loaded = useData("freshness", index.checksFreshness && mayStart && {});
  const isOutdated = !isExported && isLoaded(loaded) && loaded.stamp !== index.stamp;
  const lastStamp = useRef(index.stamp);
  const shownStamp = useRef(index.stamp);
  useEffect(() => {
    // While a recording goes on, each poll of the index brings another stamp.
    const isSteady = lastStamp.current === index.stamp;
    lastStamp.current = index.stamp;
    if (!isSteady || (!isOutdated && shownStamp.current === index.stamp)) return;
    shownStamp.current = index.stamp;
    void refreshAll("index");
  }, [index]);
  return isOutdated ? undefined : loaded;
}
