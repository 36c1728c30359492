import { isLoaded, isProblem } from "../../protocol.ts";
import { useData } from "../data.ts";
import { Badge, Heading, LinkButton, Note, Waiting } from "../parts/basics.tsx";
import { Refresh, Trouble } from "../parts/freshness.tsx";
import { SearchedRecording, TapeFacts } from "../parts/recording.tsx";
import { link } from "../route.ts";
import { useSite } from "../site.ts";

/** Links to the previous and the next tape or task, which the keys `[` and `]` follow. */
export function Neighbours<Item>({ of, at, href }: { of: Item[]; at: number; href: (item: Item) => string }) {
  const [previous, next] = [of[at - 1], of[at + 1]].map((item) => at >= 0 && item !== undefined && href(item));
  return (
    <>
      <LinkButton rel="prev" href={previous}>
        Previous
      </LinkButton>
      <LinkButton rel="next" href={next}>
        Next
      </LinkButton>
    </>
  );
}

/** Leads to the comparison of one tape, or with no `id` of the whole deck. */
export function CompareButton({ deck, id }: { deck: string; id?: string }) {
  const { against } = useSite().index;
  if (!against) return <span class="dim small">To compare recordings, commit this deck to git first.</span>;
  return <LinkButton href={link(id ? "compare" : "changes", { deck, id, against })}>Compare with {against}</LinkButton>;
}

export function TapePage({ deck, id, search }: { deck: string; id: string; search: string }) {
  const { health } = useSite();
  const view = useData("deck", { deck });
  const ids = isLoaded(view) ? view.ids : [];
  const at = ids.indexOf(id);
  const loaded = useData("tape", at >= 0 && { deck, id });
  const freshness = health.get(deck)?.tapes.get(id);
  const tape = isProblem(loaded) ? undefined : loaded;
  if (!isLoaded(view)) return <Waiting for={view} />;

  const actions = (
    <>
      {at >= 0 && <CompareButton deck={deck} id={id} />}
      <Neighbours of={ids} at={at} href={(id) => link("tape", { deck, id })} />
    </>
  );
  return (
    <>
      <Heading
        title={tape?.key ?? freshness?.key ?? id.slice(id.lastIndexOf("/") + 1)}
        within={{ deck }}
        actions={actions}
      >
        {tape && <Badge word={tape.type} />}
        {freshness?.status === "fresh" && <Badge word="fresh" />}
      </Heading>
      {tape && <TapeFacts tape={tape} />}
      {freshness && freshness.status !== "fresh" && (
        <Trouble tape={isProblem(loaded) ? { ...freshness, note: undefined } : freshness} />
      )}
      {view.refreshed.map((found) => found.id === id && <Refresh key={id} found={found} />)}
      {freshness?.follows !== undefined && (
        <Note tone="plain">It ran after {freshness.follows}, so it may go stale once that task is recorded again.</Note>
      )}
      {at < 0 && !freshness && <Note tone="warn">This deck has no such tape.</Note>}
      {at >= 0 && !isLoaded(loaded) && <Waiting for={loaded} />}
      {tape && <SearchedRecording tape={tape} search={search} />}
    </>
  );
}
