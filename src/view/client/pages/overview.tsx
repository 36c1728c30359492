import { total } from "../../../core/lists.ts";
import { formatCost } from "../../../core/text.ts";
import { address, isLoaded } from "../../protocol.ts";
import type { TapeRow } from "../../resources/decks.ts";
import { useAddresses } from "../data.ts";
import { counted, formatAge, formatCount } from "../format.ts";
import { Badge, Command, Heading, ListSection, Notes, Section, Some } from "../parts/basics.tsx";
import { CheckAgain, CheckProblem, Meter, SharedCause, Trouble } from "../parts/freshness.tsx";
import { headings, Rows } from "../parts/rows.tsx";
import { link } from "../route.ts";
import { useSite } from "../site.ts";

export function OverviewPage() {
  const { index, health, commands, causes } = useSite();
  const loaded = useAddresses<TapeRow[]>(index.decks.map(({ deck }) => address("rows", { deck })));
  const decks = index.decks.map((entry, at) => {
    const rows = loaded[at];
    return { ...entry, rows: isLoaded(rows) ? rows : [], health: health.get(entry.deck) };
  });
  const troubled = decks.flatMap(
    ({ deck, rows, health }) => health?.troubled.map((tape) => ({ deck, rows, tape })) ?? [],
  );
  const alone = troubled.filter(({ tape }) => !causes.some(({ id }) => id === tape.cause));
  const tapes = total(decks.map((deck) => deck.tapes)) ?? 0;
  const isAllFresh = tapes > 0 && decks.every((deck) => deck.health?.counts.every(([status]) => status === "fresh"));
  const deckHead = headings({ Deck: "", Freshness: "", Tapes: "figure wide", "Recorded cost": "figure wide" });
  return (
    <>
      <Heading title={index.project} actions={<CheckAgain />}>
        {troubled.length > 0 && <Badge word="stale">{counted(troubled.length, "tape")} to record</Badge>}
        {isAllFresh && <Badge word="fresh">all fresh</Badge>}
      </Heading>
      <CheckProblem />
      <Section title="Decks">
        {decks.length === 0 ? (
          <div class="card">
            <p>There are no tapes here yet. Record a flow, and its deck will appear.</p>
            <Command text={index.recordCommand} />
          </div>
        ) : (
          <Rows label="Decks" layout="decks" head={deckHead} items={decks} href={({ deck }) => link("deck", { deck })}>
            {({ deck, tapes, rows, health }) => (
              <>
                <span class="strong clipped">{deck}</span>
                <span class="titled">
                  <Meter health={health} />
                </span>
                <span class="figure wide">{formatCount(tapes)}</span>
                <span class="figure wide">{formatCost(total(rows.map((row) => row.usage?.costUsd)))}</span>
              </>
            )}
          </Rows>
        )}
        {index.against && decks.length > 0 && (
          <p class="names dim small">
            Changes since {index.against}:
            <Some of={decks} first={5}>
              {({ deck }) => (
                <a
                  key={deck}
                  href={link("changes", { deck, against: index.against })}
                  aria-label={`Changes of ${deck}`}
                >
                  {deck}
                </a>
              )}
            </Some>
          </p>
        )}
        <Notes tone="warn" of={decks.map(({ deck, health }) => health?.note && `${deck}: ${health.note}`)} />
      </Section>
      <ListSection title="Needs recording" of={[...causes, ...alone]} first={5}>
        {(one) =>
          "why" in one ? <SharedCause key={one.id} cause={one} /> : <Trouble key={one.deck + one.tape.id} {...one} />
        }
      </ListSection>
      {commands.some((command) => command !== alone[0]?.tape.command) && (
        <Section title="To bring every deck up to date">
          {commands.map((command) => (
            <Command key={command} text={command} />
          ))}
        </Section>
      )}
      {index.runs.length > 0 && (
        <Section title="Runs">
          <Rows label="Runs" layout="runs" items={index.runs} href={({ run }) => link("run", { run })}>
            {({ run, state, mode, startedAt }) => (
              <>
                <span class="titled">
                  <span class="strong clipped">{run}</span>
                  <Badge word={state} />
                </span>
                <span class="dim wide">{mode}</span>
                <span class="figure dim">{formatAge(startedAt)}</span>
              </>
            )}
          </Rows>
        </Section>
      )}
    </>
  );
}
