import { useMemo } from "preact/hooks";
import { escapeRegExp } from "../../../core/text.ts";
import { address, isLoaded, isProblem } from "../../protocol.ts";
import type { Resources } from "../../site.ts";
import { useAddresses } from "../data.ts";
import { counted } from "../format.ts";
import { Heading, Notes } from "../parts/basics.tsx";
import { Rows } from "../parts/rows.tsx";
import { link } from "../route.ts";
import { useSite } from "../site.ts";

type Words = Resources["words"][number];

interface Hit {
  href: string;
  name: string;
  place: string;
  text: string;
}

function Excerpt({ text, patterns }: { text: string; patterns: RegExp[] }) {
  const found = patterns.map((pattern) => pattern.exec(text)).find(Boolean);
  if (!found) return <>{text.slice(0, 160)}</>;
  const end = found.index + found[0].length;
  return (
    <>
      {found.index > 24 ? `…${text.slice(found.index - 24, found.index)}` : text.slice(0, found.index)}
      <mark>{found[0]}</mark>
      {text.slice(end, end + 160)}
    </>
  );
}

/** A long name without the start that it shares with a neighbour's, which would fill its column. */
function distinctName(hits: Hit[], at: number): string {
  const { name } = hits[at] as Hit;
  const shared = [hits[at - 1], hits[at + 1]].map((other) =>
    name.split("").findIndex((unit, i) => unit !== other?.name[i]),
  );
  const from = Math.max(...shared);
  return from > 20 ? `…${name.slice(from - 8)}` : name;
}

export function SearchPage({ text }: { text: string }) {
  const { decks, runs } = useSite().index;
  const sources = [
    ...decks.map(({ deck }) => ({
      place: deck,
      at: address("words", { deck }),
      to: ({ id }: Words) => link("tape", { deck, id }),
    })),
    ...runs
      .filter(({ isSearched }) => isSearched)
      .map(({ run }) => ({
        place: run,
        at: address("capturedWords", { run }),
        to: ({ key }: Words) => link("task", { run, key }),
      })),
  ];
  const loaded = useAddresses<Words[]>(sources.map(({ at }) => at));
  const patterns = (text.match(/\S+/g) ?? []).map((word) => new RegExp(escapeRegExp(word), "i"));
  const all = useMemo((): Hit[] => {
    const inTapes = sources.flatMap(({ place, to }, at) => {
      const read = loaded[at];
      return (isLoaded(read) ? read : []).map((tape) => ({ href: to(tape), name: tape.key, place, text: tape.words }));
    });
    const page = (place: string, name: string) => ({ href: link(place, { [place]: name }), name, place, text: "" });
    return [...decks.map(({ deck }) => page("deck", deck)), ...inTapes, ...runs.map(({ run }) => page("run", run))];
  }, [runs.length, ...loaded]);
  const isNamed = (hit: Hit) => patterns.every((pattern) => pattern.test(hit.name));
  const found = all.filter((hit) => patterns.every((pattern) => pattern.test(hit.name) || pattern.test(hit.text)));
  const hits = [...found.filter(isNamed), ...found.filter((hit) => !isNamed(hit))];
  return (
    <>
      <Heading title="Search" within={{}}>
        <span class="dim" role="status">
          {loaded.includes(undefined) ? "reading tapes…" : `${counted(hits.length, "result")} in tapes and runs`}
        </span>
      </Heading>
      <Notes tone="bad" of={loaded.filter(isProblem).map(({ problem }) => problem)} />
      <Rows
        label="Results"
        layout="hits"
        items={hits.map((hit, at) => ({ ...hit, label: distinctName(hits, at) }))}
        href={({ href, text: words }) => (words && text ? `${href}&q=${encodeURIComponent(text)}` : href)}
      >
        {(hit) => (
          <>
            <span class="strong clipped" title={hit.name}>
              {hit.label}
            </span>
            <span class="dim clipped wide">
              <Excerpt text={hit.text} patterns={patterns} />
            </span>
            <span class="figure dim clipped">{hit.place}</span>
          </>
        )}
      </Rows>
    </>
  );
}
