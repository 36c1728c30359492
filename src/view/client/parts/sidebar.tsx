import type { ComponentChildren } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { Query } from "../../protocol.ts";
import { formatCount, formatDate } from "../format.ts";
import { SHORTCUTS, showShortcuts } from "../keyboard.ts";
import { link, replaceRoute } from "../route.ts";
import { useSite } from "../site.ts";
import { switchTheme } from "../theme.ts";
import { Some, toneOf } from "./basics.tsx";

function Item(props: { href: string; isCurrent: boolean; state?: string; name: string; children?: ComponentChildren }) {
  return (
    <a href={props.href} aria-current={props.isCurrent ? "page" : undefined} title={props.name}>
      {props.state && <span class={`dot ${toneOf(props.state)}`} role="img" aria-label={props.state} />}
      <span class="name">{props.name}</span>
      <span class="dim">{props.children}</span>
    </a>
  );
}

export function Sidebar({ page, query }: { page: string; query: Query }) {
  const { index, health } = useSite();
  const [isOpen, setOpen] = useState(false);
  const [typed, setTyped] = useState("");
  useLayoutEffect(() => setOpen(false), [page, query.deck, query.run]);
  useLayoutEffect(() => setTyped(page === "search" ? (query.q ?? "") : ""), [page, query.q]);
  const search = (q: string) => {
    setTyped(q);
    if (location.hash.startsWith("#search")) replaceRoute(link("search", { q }));
    else location.hash = link("search", { q });
  };
  return (
    <aside class={isOpen ? "sidebar open" : "sidebar"}>
      <div class="top">
        <a class="brand" href={link("")}>
          <svg viewBox="0 0 32 32" aria-hidden="true">
            <circle cx="8" cy="16" r="5.500" />
            <circle cx="24" cy="16" r="5.500" />
            <path d="M8 21.500h16" />
          </svg>
          flowtape
        </a>
        <input
          id="search"
          type="search"
          aria-label="Search"
          placeholder="Search"
          autocomplete="off"
          value={typed}
          onInput={(event) => search(event.currentTarget.value)}
        />
        <button type="button" class="button menu" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          Menu
        </button>
      </div>
      <nav aria-label="Decks and runs">
        <Item href={link("overview")} isCurrent={page === "overview"} name="Overview" />
        {index.hasSuite && <Item href={link("suite")} isCurrent={page === "suite"} name="Cases" />}
        {index.hasSweep && <Item href={link("faults")} isCurrent={page === "faults"} name="Faults" />}
        {index.decks.length > 0 && <h2>Decks</h2>}
        {index.decks.map(({ deck, tapes }) => {
          const state = health.get(deck)?.counts.find(([status]) => status !== "unused")?.[0] ?? "not checked";
          return (
            <Item key={deck} href={link("deck", { deck })} isCurrent={query.deck === deck} state={state} name={deck}>
              {formatCount(tapes)}
            </Item>
          );
        })}
        {index.runs.length > 0 && <h2>Runs</h2>}
        <Some of={index.runs} first={12}>
          {({ run, state }) => (
            <Item key={run} href={link("run", { run })} isCurrent={query.run === run} state={state} name={run} />
          )}
        </Some>
      </nav>
      <footer>
        {index.exportedAt && <p>Exported {formatDate(index.exportedAt)}</p>}
        <button type="button" onClick={switchTheme}>
          Switch theme
        </button>
        <button type="button" onClick={showShortcuts}>
          Shortcuts
        </button>
      </footer>
      <dialog aria-label="Keyboard shortcuts">
        <h2>Keyboard shortcuts</h2>
        {SHORTCUTS.map(([keys, action]) => (
          <p key={keys}>
            <span>{action}</span>
            {keys.split(" ").map((key) => (
              <kbd key={key}>{key}</kbd>
            ))}
          </p>
        ))}
        <form method="dialog">
          <button type="submit" class="button">
            Close
          </button>
        </form>
      </dialog>
    </aside>
  );
}
