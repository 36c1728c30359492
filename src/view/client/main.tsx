import { render } from "preact";
import { useErrorBoundary, useRef } from "preact/hooks";
import { isLoaded, isProblem, type Query } from "../protocol.ts";
import { useData, usePolling } from "./data.ts";
import { onKey } from "./keyboard.ts";
import { ChangesPage, ComparePage } from "./pages/compare.tsx";
import { DeckPage } from "./pages/deck.tsx";
import { FaultsPage } from "./pages/faults.tsx";
import { OverviewPage } from "./pages/overview.tsx";
import { RunPage, TaskPage } from "./pages/run.tsx";
import { SearchPage } from "./pages/search.tsx";
import { SuitePage } from "./pages/suite.tsx";
import { TapePage } from "./pages/tape.tsx";
import { Note, Waiting } from "./parts/basics.tsx";
import { Target } from "./parts/place.tsx";
import { Sidebar } from "./parts/sidebar.tsx";
import { useRoute } from "./route.ts";
import { type Index, SiteContext, useSiteState } from "./site.ts";
import { restoreTheme } from "./theme.ts";

function Page({ name, query }: { name: string; query: Query }) {
  const [error] = useErrorBoundary();
  const { deck = "", id = "", run = "", against = "HEAD", q = "" } = query;
  if (error) return <Note tone="bad">This page cannot be shown: {String(error)}</Note>;
  if (name === "overview") return <OverviewPage />;
  if (name === "deck") return <DeckPage deck={deck} filter={q} status={query.status} />;
  if (name === "tape") return <TapePage deck={deck} id={id} search={q} />;
  if (name === "changes") return <ChangesPage deck={deck} against={against} />;
  if (name === "compare") return <ComparePage deck={deck} id={id} against={against} />;
  if (name === "run") return <RunPage run={run} />;
  if (name === "task") return <TaskPage run={run} query={query} />;
  if (name === "search") return <SearchPage text={q} />;
  if (name === "faults") return <FaultsPage opened={query.trial} />;
  if (name === "suite") return <SuitePage />;
  return <Note tone="warn">There is no such page.</Note>;
}

function Frame({ index, problem }: { index: Index; problem?: string }) {
  const { name: named, query } = useRoute();
  const name = named || (index.hasSuite ? "suite" : "overview");
  const site = useSiteState(index);
  return (
    <SiteContext.Provider value={site}>
      <Sidebar page={name} query={query} />
      <main>
        {problem && <Note tone="bad">{problem}</Note>}
        <Target.Provider value={query.at ?? ""}>
          <Page
            key={[name, query.deck, query.run, query.id, query.key, query.kind, query.call].join()}
            name={name}
            query={query}
          />
        </Target.Provider>
      </main>
    </SiteContext.Provider>
  );
}

function App() {
  const index = useData("index");
  const lastKnown = useRef<Index>(undefined);
  if (isLoaded(index)) lastKnown.current = index;
  usePolling("index", 3000, true);
  const problem = isProblem(index) ? index.problem : undefined;
  if (lastKnown.current) return <Frame index={lastKnown.current} problem={problem} />;
  return (
    <main class="alone">
      <Waiting for={isProblem(index) ? index : undefined} />
    </main>
  );
}

restoreTheme();
addEventListener("keydown", onKey);
render(<App />, document.getElementById("app") as HTMLElement);
