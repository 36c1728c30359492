import { address, isLoaded, isProblem } from "../../protocol.ts";
import type { Resources } from "../../site.ts";
import { isExported, refresh, useData } from "../data.ts";
import { counted } from "../format.ts";
import {
  Badge,
  Facts,
  Fold,
  Heading,
  LinkButton,
  ListSection,
  Note,
  Section,
  Some,
  Waiting,
} from "../parts/basics.tsx";
import { Patch } from "../parts/patch.tsx";
import { File, TapeFacts } from "../parts/recording.tsx";
import { Rows } from "../parts/rows.tsx";
import { Code } from "../parts/text.tsx";
import { link } from "../route.ts";
import { Neighbours } from "./tape.tsx";

type Comparison = Resources["compare"];
type TurnRow = Comparison["conversations"][number]["turns"][number];

function RevisionForm({ deck, against }: { deck: string; against: string }) {
  const submit = (event: Event) => {
    event.preventDefault();
    const typed = String(new FormData(event.target as HTMLFormElement).get("against")).trim();
    location.hash = link("changes", { deck, against: typed || "HEAD" });
    // The address may be the same while the revision names another commit.
    void refresh(address("changes", { deck, against }));
  };
  return (
    <form class="actions" onSubmit={submit}>
      <input
        key={against}
        name="against"
        aria-label="Git revision"
        defaultValue={against}
        size={14}
        spellcheck={false}
      />
      <button type="submit" class="button">
        Compare
      </button>
    </form>
  );
}

export function ChangesPage({ deck, against }: { deck: string; against: string }) {
  const changes = useData("changes", { deck, against });
  const form = !isExported && <RevisionForm deck={deck} against={against} />;
  return (
    <>
      <Heading title={`Changes since ${against}`} within={{ deck }} actions={form} />
      {isLoaded(changes) ? <Changes deck={deck} against={against} {...changes} /> : <Waiting for={changes} />}
    </>
  );
}

function Changes({
  deck,
  against,
  commit,
  tapes,
  unchanged,
}: Resources["changes"] & { deck: string; against: string }) {
  return (
    <>
      <Facts
        facts={{ Commit: commit, Different: counted(tapes.length, "tape"), "The same": counted(unchanged, "tape") }}
      />
      <Rows
        label="Changed tapes"
        layout="changes"
        items={tapes}
        href={({ id }) => link("compare", { deck, id, against })}
      >
        {({ key, change, summary }) => (
          <>
            <span>
              <Badge word={change} />
            </span>
            <span class="strong clipped">{key}</span>
            <span class="dim clipped wide">{summary}</span>
          </>
        )}
      </Rows>
    </>
  );
}

function SideCard({ title, side }: { title: string; side: Comparison["before"] }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {side && <Badge word={isProblem(side) ? "corrupt" : side.stop} />}
      </header>
      {!side && <p class="dim">There is no such tape.</p>}
      {isProblem(side) && <pre class="cause">{side.problem}</pre>}
      {isLoaded(side) && <TapeFacts tape={side} isList />}
    </section>
  );
}

function Outcomes({ lost, changed }: NonNullable<Comparison["outcomes"]>) {
  const lines = [...lost.map((text) => ["lost", text] as const), ...changed.map((text) => ["changed", text] as const)];
  return (
    <ListSection title="Outcomes" of={lines} first={20}>
      {([word, text]) => (
        <p key={text}>
          <Badge word={word} /> {text}
        </p>
      )}
    </ListSection>
  );
}

function Patches({ sections }: { sections: Comparison["sections"] }) {
  return sections.map(({ title, patch }) => (
    <Section key={title} title={title}>
      <div class="framed">
        <Patch patch={patch} isSplit />
      </div>
    </Section>
  ));
}

function Turn({ row: { before, after, isSame, gist, text } }: { row: TurnRow }) {
  const name = before === after || !before || !after ? `Turn ${after ?? before}` : `Turn ${before}, now ${after}`;
  if (isSame) {
    const summary = (
      <>
        <span class="turn">{name}</span>
        <Badge word="same" />
        <span class="dim clipped">{gist}</span>
      </>
    );
    return (
      <Fold summary={summary}>
        <Code text={text} />
      </Fold>
    );
  }
  return (
    <figure class="framed" aria-label={name}>
      <figcaption>
        <span class="strong">{name}</span>
        {before ? <Badge word={after ? "changed" : "removed"} /> : <Badge word="added" />}
      </figcaption>
      <Patch patch={text} isSplit />
    </figure>
  );
}

function Conversations({ title, partsAt, turns }: Comparison["conversations"][number]) {
  const rows = (some: TurnRow[]) => (
    <Some of={some} first={30}>
      {(row, at) => <Turn key={at} row={row} />}
    </Some>
  );
  const shared = turns.slice(0, partsAt - 1);
  return (
    <Section title={title}>
      {shared.length > 3 ? (
        <Fold summary={`${shared.length} turns that are the same`}>{rows(shared)}</Fold>
      ) : (
        rows(shared)
      )}
      <Note tone="warn">
        <b>They part at turn {partsAt}.</b>
      </Note>
      {rows(turns.slice(partsAt - 1))}
    </Section>
  );
}

export function ComparePage({ deck, id, against }: { deck: string; id: string; against: string }) {
  const changes = useData("changes", { deck, against });
  const ids = isLoaded(changes) ? changes.tapes.map((tape) => tape.id) : [];
  const at = ids.indexOf(id);
  const loaded = useData("compare", at >= 0 && { deck, id, against });
  const view = useData("deck", { deck });
  if (!isLoaded(changes)) return <Waiting for={changes} />;
  if (!isLoaded(view)) return <Waiting for={view} />;
  if (at < 0 && !view.ids.includes(id))
    return <Note tone="bad">{`${deck} has no tape ${id}, now or at ${against}.`}</Note>;

  const actions = (
    <>
      <LinkButton href={changes.tapes[at]?.change !== "removed" && link("tape", { deck, id })}>
        Open the tape
      </LinkButton>
      <Neighbours of={ids} at={at} href={(id) => link("compare", { deck, id, against })} />
    </>
  );
  const title = changes.tapes[at]?.key ?? id.slice(id.lastIndexOf("/") + 1);
  return (
    <>
      <Heading title={title} within={{ deck, against }} actions={actions} />
      {at < 0 && <Note tone="plain">What this tape was asked, and what it did, are the same as at {against}.</Note>}
      {at >= 0 && !isLoaded(loaded) && <Waiting for={loaded} />}
      {isLoaded(loaded) && (
        <>
          {loaded.outcomes && <Outcomes {...loaded.outcomes} />}
          <div class="sides">
            <SideCard title={`At ${against}`} side={loaded.before} />
            <SideCard title="Now" side={loaded.after} />
          </div>
          <Patches sections={loaded.sections.filter(({ isDetail }) => !isDetail)} />
          <ListSection title="Files" of={loaded.files} first={20}>
            {(file) => <File key={file.path} file={file} isSplit />}
          </ListSection>
          {loaded.conversations.map((conversation) => (
            <Conversations key={conversation.title} {...conversation} />
          ))}
          <Patches sections={loaded.sections.filter(({ isDetail }) => isDetail)} />
          {loaded.same.length > 0 && <p class="dim">The same on both sides: {loaded.same.join(", ")}.</p>}
        </>
      )}
    </>
  );
}
