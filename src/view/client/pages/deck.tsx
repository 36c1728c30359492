import { useMemo } from "preact/hooks";
import { total } from "../../../core/lists.ts";
import { formatCost, someOf } from "../../../core/text.ts";
import { isLoaded, isProblem } from "../../protocol.ts";
import type { TapeRow } from "../../resources/decks.ts";
import type { StandingView } from "../../resources/reports.ts";
import { useData } from "../data.ts";
import { counted, DASH, formatAge, formatCount, formatTime } from "../format.ts";
import { Badge, Facts, Fold, Heading, Notes, Section, Some, Waiting } from "../parts/basics.tsx";
import { CheckAgain, CheckProblem, Trouble } from "../parts/freshness.tsx";
import { headings, Rows } from "../parts/rows.tsx";
import { Code } from "../parts/text.tsx";
import { link, replaceRoute } from "../route.ts";
import { useSite } from "../site.ts";
import { CompareButton } from "./tape.tsx";

const HEAD = { Status: "", Tape: "", Asked: "wide", Took: "figure wide", Cost: "figure wide", Recorded: "figure wide" };

/** The tapes that are not fresh. If there are several they are folded away, so that the list of tapes stays in view. */
function Troubles({ deck, tapes, rows }: { deck: string; tapes: StandingView[]; rows: TapeRow[] }) {
  const cards = (
    <Some of={tapes} first={5}>
      {(tape) => <Trouble key={tape.id} deck={deck} tape={tape} rows={rows} />}
    </Some>
  );
  if (tapes.length <= 1) return cards;
  const keys = tapes.map(({ key }) => key);
  const summary = (
    <>
      <Badge word="stale">{counted(tapes.length, "tape")} to record</Badge>
      <span class="dim clipped">{someOf(keys, 20)}</span>
    </>
  );
  return <Fold summary={summary}>{cards}</Fold>;
}

export function DeckPage({ deck, filter, status }: { deck: string; filter: string; status?: string }) {
  const health = useSite().health.get(deck);
  const view = useData("deck", { deck });
  const loaded = useData("rows", view !== undefined && { deck });
  const isRead = Array.isArray(loaded);
  // File names are known at once, so a large deck is listed while its tapes are still being read.
  const rows = useMemo((): TapeRow[] => {
    if (isRead) return loaded;
    if (!isLoaded(view)) return [];
    return view.ids.map((id, at) => view.firstRows[at] ?? { id, key: id.slice(id.lastIndexOf("/") + 1) });
  }, [view, loaded]);
  const statusOf = (row: TapeRow) => (isRead && !row.stop ? "corrupt" : health?.tapes.get(row.id)?.status);
  const shown = useMemo(() => {
    const wanted = filter.toLowerCase();
    return rows.filter(
      (row) =>
        (!status || statusOf(row) === status) &&
        (!wanted || [row.key, row.scope, row.gist].join(" ").toLowerCase().includes(wanted)),
    );
  }, [rows, filter, status, health]);
  if (!isLoaded(view)) return <Waiting for={view} />;

  const refreshed = new Map(view.refreshed.map(({ id, outcome }) => [id, outcome]));
  const narrow = (q: string, status?: string) => replaceRoute(link("deck", { deck, q: q || undefined, status }));
  const actions = (
    <>
      <CompareButton deck={deck} />
      <CheckAgain />
    </>
  );

  return (
    <>
      <Heading title={deck} within={{}} actions={actions} />
      <Facts
        facts={{
          [view.type === "flow" ? "Flow" : "Recorded by"]: view.origin,
          Tapes: formatCount(rows.length),
          "Recorded time": formatTime(isRead ? total(rows.map((row) => row.durationMs)) : undefined),
          "Recorded cost": formatCost(isRead ? total(rows.map((row) => row.usage?.costUsd)) : undefined),
        }}
      />
      <CheckProblem />
      <Notes tone="warn" of={[...view.warnings, health?.note, isProblem(loaded) && loaded.problem]} />
      <Troubles deck={deck} tapes={health?.troubled ?? []} rows={rows} />
      <Section title="Tapes">
        <div class="filters">
          <input
            type="search"
            aria-label="Filter tapes"
            placeholder="Filter"
            autocomplete="off"
            value={filter}
            onInput={(event) => narrow(event.currentTarget.value, status)}
          />
          {health?.counts
            .filter(([each]) => each !== "missing")
            .map(([each, count]) => (
              <button
                key={each}
                type="button"
                class="button"
                aria-pressed={each === status}
                onClick={() => narrow(filter, each === status ? undefined : each)}
              >
                {formatCount(count)} {each}
              </button>
            ))}
        </div>
        <Rows
          label="Tapes"
          layout="tapes"
          head={headings(HEAD)}
          items={shown}
          href={({ id }) => link("tape", { deck, id })}
        >
          {(row) => {
            const word = statusOf(row);
            return (
              <>
                <span class="dim">{word ? <Badge word={word} /> : DASH}</span>
                <span class="titled">
                  <span class="strong clipped">{row.key}</span>
                  {row.stop && row.stop !== "completed" && <Badge word={row.stop} />}
                  {(row.attemptCount ?? 1) > 1 && <Badge word="retry">{row.attemptCount} attempts</Badge>}
                  {refreshed.has(row.id) && (
                    <Badge word={refreshed.get(row.id) as string}>refresh: {refreshed.get(row.id)}</Badge>
                  )}
                  {row.blindSpots && <Badge word="blind">{counted(row.blindSpots, "blind spot")}</Badge>}
                </span>
                <span class="dim clipped wide">{[row.scope, row.gist].filter(Boolean).join(": ")}</span>
                <span class="figure dim wide">{formatTime(row.durationMs)}</span>
                <span class="figure dim wide">{formatCost(row.usage?.costUsd)}</span>
                <span class="figure dim wide">{formatAge(row.recordedAt)}</span>
              </>
            );
          }}
        </Rows>
      </Section>
      {view.kwargs !== undefined && (
        <Fold summary="Recorded with these kwargs">
          <Code text={view.kwargs} isData />
        </Fold>
      )}
    </>
  );
}
