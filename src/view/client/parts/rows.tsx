import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

const ROW_HEIGHT = 40;
const SPARE_ROWS = 20;
/** A list this short is drawn whole, so that the browser's own search and printing see all of it. */
const DRAWN_WHOLE = 200;

interface RowsProps<Item> {
  label: string;
  /** Names the columns' layout in the style sheet. */
  layout: string;
  head?: ComponentChildren;
  items: Item[];
  href: (item: Item) => string;
  children: (item: Item) => ComponentChildren;
}

/** A list of links, one row each. Of a long list only the rows near the window are in the document. */
export function Rows<Item>({ label, layout, head, items, href, children }: RowsProps<Item>) {
  const list = useRef<HTMLUListElement>(null);
  const [top, setTop] = useState(0);
  const [fitting, setFitting] = useState(0);
  useLayoutEffect(() => {
    const measure = () => {
      const above = -(list.current?.getBoundingClientRect().top ?? 0) / ROW_HEIGHT;
      setTop(Math.max(0, Math.floor(above / 5) * 5));
      setFitting(Math.ceil(innerHeight / ROW_HEIGHT));
    };
    measure();
    for (const event of ["scroll", "resize"]) addEventListener(event, measure, { passive: true });
    return () => {
      for (const event of ["scroll", "resize"]) removeEventListener(event, measure);
    };
  }, [items.length]);
  const isWhole = items.length <= DRAWN_WHOLE;
  const from = isWhole ? 0 : Math.max(0, Math.min(top, items.length) - SPARE_ROWS);
  const shown = isWhole ? items : items.slice(from, top + fitting + SPARE_ROWS);
  // Preact does not redraw an element that it is given again, so with this cache scrolling draws only the new rows.
  const drawn = useMemo(() => new Map<number, ComponentChildren>(), [items, href, children]);
  const draw = (item: Item, at: number) => (
    <li key={at} aria-posinset={at + 1} aria-setsize={items.length}>
      <a class="row" data-row href={href(item)} style={{ height: `${ROW_HEIGHT}px` }}>
        {children(item)}
      </a>
    </li>
  );
  const rows = shown.map((item, at) => drawn.get(from + at) ?? draw(item, from + at));
  drawn.clear();
  for (const [at, row] of rows.entries()) drawn.set(from + at, row);
  return (
    <div class={`rows ${layout}`}>
      {head && <div class="row head">{head}</div>}
      <ul
        ref={list}
        aria-label={label}
        style={{ height: `${items.length * ROW_HEIGHT}px`, paddingTop: `${from * ROW_HEIGHT}px` }}
      >
        {rows}
      </ul>
      {items.length === 0 && <p class="empty">Nothing here.</p>}
    </div>
  );
}

/** The cells of a `head`, from each title and its class. */
export function headings(classes: Record<string, string>) {
  return Object.entries(classes).map(([title, name]) => (
    <span key={title} class={name}>
      {title}
    </span>
  ));
}
