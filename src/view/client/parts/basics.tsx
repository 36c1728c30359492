import type { ComponentChildren } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import type { Problem } from "../../protocol.ts";
import { DASH } from "../format.ts";
import { link } from "../route.ts";
import { Place, useLeadsTo, useTargetNumber } from "./place.tsx";

type Tone = "good" | "warn" | "bad" | "info" | "other" | "plain";
type Parent = { children?: ComponentChildren };

const TONES: Record<Exclude<Tone, "plain">, string[]> = {
  good: ["fresh", "completed", "ok", "pass", "created", "added", "updated", "merged", "recovered"],
  warn: [
    ...["changed", "stale", "expired", "missing", "partial", "halted"],
    ...["modified", "renamed", "borrowed", "rate_limited", "unprovable"],
  ],
  bad: [
    ...["corrupt", "unplayable", "error", "timeout", "invalid_input", "invalid_output"],
    ...[
      "failed",
      "fail",
      "killed",
      "deleted",
      "removed",
      "diverged",
      "lost",
      "conflict",
      "refused",
      "wrong",
      "repeated",
      "hung",
    ],
  ],
  info: ["running", "working", "played"],
  other: ["live", "executed"],
};

export function toneOf(word: string): Tone {
  return (Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] as Tone | undefined) ?? "plain";
}

/** A status word in its colour. */
export function Badge({ word, children }: { word: string } & Parent) {
  return <span class={`badge ${toneOf(word)}`}>{children ?? word.replace("_", " ")}</span>;
}

export function Note({ tone, children }: { tone: Tone } & Parent) {
  return (
    <div class={`note ${tone}`} role={tone === "bad" ? "alert" : "note"}>
      {children}
    </div>
  );
}

/** One note for each text that is there. */
export function Notes({ tone, of }: { tone: Tone; of: (string | false | undefined)[] }) {
  return of.filter(Boolean).map((text, at) => (
    <Note key={at} tone={tone}>
      {text}
    </Note>
  ));
}

/** Draws nothing without an `href`. */
export function LinkButton({ href, rel, children }: { href?: string | false; rel?: string } & Parent) {
  return href ? (
    <a class="button" href={href} rel={rel}>
      {children}
    </a>
  ) : null;
}

/** Shown in place of data that is still loading, or could not be read. */
export function Waiting({ for: value }: { for: Problem | undefined }) {
  if (value) return <Note tone="bad">{value.problem}</Note>;
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  );
}

interface HeadingProps extends Parent {
  title: string;
  /** The pages that lead to this one from the overview. Absent for the overview itself. */
  within?: { deck?: string; against?: string; run?: string };
  actions?: ComponentChildren;
}

export function Heading({ title, within, actions, children }: HeadingProps) {
  const { deck, against, run } = within ?? {};
  useEffect(() => {
    document.title = `${title} · flowtape`;
  }, [title]);
  return (
    <header class="heading">
      {within && (
        <nav class="crumbs" aria-label="Breadcrumb">
          <a href={link("overview")}>Overview</a>
          {deck && <a href={link("deck", { deck })}>{deck}</a>}
          {against && <a href={link("changes", within)}>Changes since {against}</a>}
          {run && <a href={link("run", { run })}>{run}</a>}
        </nav>
      )}
      <div class="line">
        <h1>{title}</h1>
        {children}
        <div class="actions">{actions}</div>
      </div>
    </header>
  );
}

/** Draws nothing while it has no content. */
export function Section({ title, level = 2, children }: { title: string; level?: 2 | 3 } & Parent) {
  const id = useId();
  if (!children) return null;
  const Title = `h${level}` as const;
  return (
    <section aria-labelledby={id}>
      <Title id={id}>{title}</Title>
      {children}
    </section>
  );
}

export function Facts({ facts, isList }: { facts: Record<string, ComponentChildren>; isList?: boolean }) {
  return (
    <dl class={isList ? "facts list" : "facts strip"}>
      {Object.entries(facts).map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value ?? DASH}</dd>
        </div>
      ))}
    </dl>
  );
}

interface FoldProps extends Parent {
  summary: ComponentChildren;
  open?: boolean;
  /** Its name in a link. A link to it, or to a place inside it, opens it. */
  place?: string;
}

/** A collapsible section, whose content is neither drawn nor loaded until it is opened. */
export function Fold({ summary, open = false, place, children }: FoldProps) {
  const isWanted = useLeadsTo(place) || open;
  const [isOpen, setOpen] = useState(isWanted);
  useEffect(() => {
    if (isWanted) setOpen(true);
  }, [isWanted]);
  return (
    <Place name={place}>
      <details class="fold" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>{summary}</summary>
        {isOpen && <div class="folded">{children}</div>}
      </details>
    </Place>
  );
}

interface SomeProps<Item> {
  of: Item[];
  first: number;
  /** What the items' places are called, so that the one to which a link leads is drawn. */
  places?: string;
  children: (item: Item, at: number) => ComponentChildren;
}

/** A section that holds one list, or nothing if the list is empty. */
export function ListSection<Item>({ title, level, ...list }: SomeProps<Item> & { title: string; level?: 3 }) {
  return (
    <Section title={title} level={level}>
      {list.of.length > 0 && <Some {...list} />}
    </Section>
  );
}

/** Draws the start of a long list, and more of it on request. */
export function Some<Item>(props: SomeProps<Item>) {
  const [asked, setMost] = useState(props.first);
  const most = Math.max(asked, useTargetNumber(props.places));
  const left = props.of.length - most;
  return (
    <>
      {props.of.slice(0, most).map(props.children)}
      {left > 0 && (
        <button type="button" class="button more" onClick={() => setMost(most * 5)}>
          Show {Math.min(left, most * 4)} more{left > most * 4 && ` of ${left}`}
        </button>
      )}
    </>
  );
}

export function Command({ text }: { text: string }) {
  const code = useRef<HTMLElement>(null);
  const [label, setLabel] = useState("Copy");
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setLabel("Copied");
    } catch {
      if (code.current) getSelection()?.selectAllChildren(code.current);
      setLabel("Selected");
    }
    setTimeout(() => setLabel("Copy"), 1500);
  };
  return (
    <div class="command">
      <code ref={code}>{text}</code>
      <button type="button" class="button" onClick={copy} aria-live="polite">
        {label}
      </button>
    </div>
  );
}
