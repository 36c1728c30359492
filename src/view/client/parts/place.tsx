/** Places inside a page that a link can lead to, such as `at=attempt-1/exchange-3/step-2`. */
import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useRef } from "preact/hooks";
import { parseAddress } from "../../protocol.ts";
import { link } from "../route.ts";

/** The place that the page's address names. */
export const Target = createContext("");
const Enclosing = createContext("");

/** The rest of the way to the target, from the enclosing place. Empty if it lies elsewhere. */
function useWay(): string {
  const [target, enclosing] = [useContext(Target), useContext(Enclosing)];
  return target.startsWith(enclosing) ? target.slice(enclosing.length) : "";
}

/** Whether the target is the place `name`, or lies inside it. */
export function useLeadsTo(name: string | undefined): boolean {
  return useWay().split("/")[0] === name;
}

/** The number of the item that holds the target, in a list whose places are `name-1`, `name-2` and so on. Else 0. */
export function useTargetNumber(name: string | undefined): number {
  const [, found, number] = /^([a-z]+)-(\d+)/.exec(useWay()) ?? [];
  return name !== undefined && found === name ? Number(number) : 0;
}

export function Place({ name, children }: { name: string | undefined; children: ComponentChildren }) {
  const path = useContext(Enclosing) + name;
  const isTarget = useContext(Target) === path;
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (isTarget) element.current?.scrollIntoView({ block: "start" });
  }, [isTarget]);
  if (name === undefined) return <>{children}</>;
  const page = parseAddress(location.hash.slice(1));
  const href = link(page.name, { ...page.query, q: undefined, at: path });
  return (
    <div ref={element} class="place" aria-current={isTarget ? "location" : undefined}>
      {/* biome-ignore lint/a11y/useAnchorContent: the style sheet draws its sign, so that copied text does not hold it */}
      <a class="anchor" href={href} aria-label={`Link to ${path}`} />
      <Enclosing.Provider value={`${path}/`}>{children}</Enclosing.Provider>
    </div>
  );
}
