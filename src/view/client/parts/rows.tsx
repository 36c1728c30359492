import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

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
  return (
    <div class={`rows ${layout}`}>
      {head && <div class="row head">{head}</div>}
      <ul
        ref={list}
        aria-label={label}
        style={{ height: `${items.length * ROW_HEIGHT}px`, paddingTop: `${from * ROW_HEIGHT}px` }}
      >
        {shown.map((item, at) => (
          <li key={from + at} aria-posinset={from + at + 1} aria-setsize={items.length}>
            <a class="row" data-row href={href(item)} style={{ height: `${ROW_HEIGHT}px` }}>
              {children(item)}
            </a>
          </li>
        ))}
      </ul>
      {items.length === 0 && <p class="empty">Nothing here.</p>}
    </div>
  );
}
