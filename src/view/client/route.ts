import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { address, parseAddress, type Query } from "../protocol.ts";

const scrolled = new Map<string, number>();

export function link(page: string, query?: Query): string {
  return `#${address(page, query)}`;
}

/** Changes the address without adding to the history, as typing in a filter should. */
export function replaceRoute(hash: string): void {
  history.replaceState(history.state, "", hash);
  scrolled.set(location.hash, scrollY);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** The view that the URL's hash names. Going back to a view restores its scroll position. */
export function useRoute(): { name: string; query: Query } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    history.scrollRestoration = "manual";
    const follow = ({ oldURL }: HashChangeEvent) => {
      if (oldURL) scrolled.set(new URL(oldURL).hash, scrollY);
      setHash(location.hash);
    };
    addEventListener("hashchange", follow);
    setHash(location.hash);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const route = parseAddress(hash.slice(1));
  useLayoutEffect(() => {
    // A place that the address names scrolls itself into view.
    if (route.query.at === undefined) scrollTo(0, scrolled.get(hash) ?? 0);
  }, [hash]);
  return route;
}
