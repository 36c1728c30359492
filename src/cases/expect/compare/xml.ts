/** As much XML as a workbook's parts use. Names lose their namespace prefix, and no declared entity is expanded. */
export interface XmlElement {
  name: string;
  attributes: Map<string, string>;
  children: XmlElement[];
  text: string;
}

const TAG = /<(\/?)([^\s<>/!?]+)((?:\s+[^\s<>=/]+\s*=\s*(?:"[^"<]*"|'[^'<]*'))*)\s*(\/?)>/y;
const ATTRIBUTE = /([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)')/g;
const SKIPPED = [
  ["<?", "?>"],
  ["<!--", "-->"],
  ["<![CDATA[", "]]>"],
] as const;
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

/** Gives the root element. Throws on text that is not well formed. */
export function parseXml(source: string): XmlElement {
  const open: XmlElement[] = [{ name: "", attributes: new Map(), children: [], text: "" }];
  const malformed = () => new Error("it is not well-formed XML");
  for (let at = 0, next = source.indexOf("<"); next >= 0; next = source.indexOf("<", at)) {
    const parent = open.at(-1) as XmlElement;
    parent.text += unescaped(source.slice(at, next));
    const [start, end] = SKIPPED.find(([opening]) => source.startsWith(opening, next)) ?? [];
    if (start) {
      const closing = source.indexOf(end as string, next + start.length);
      if (closing < 0) throw malformed();
      if (end === "]]>") parent.text += source.slice(next + start.length, closing);
      at = closing + (end as string).length;
      continue;
    }
    TAG.lastIndex = next;
    const [, closes, name, attributes = "", isEmpty] = TAG.exec(source) ?? [];
    if (name === undefined || (closes && (open.length === 1 || open.pop()?.name !== local(name)))) throw malformed();
    at = TAG.lastIndex;
    if (closes) continue;
    const element: XmlElement = { name: local(name), attributes: new Map(), children: [], text: "" };
    for (const [, key = "", double, single] of attributes.matchAll(ATTRIBUTE))
      element.attributes.set(local(key), unescaped(double ?? single ?? ""));
    parent.children.push(element);
    if (!isEmpty) open.push(element);
  }
  const root = open[0]?.children[0];
  if (open.length > 1 || !root) throw malformed();
  return root;
}

/** The elements that lie at this path of names below `element`. */
export function below(element: XmlElement, ...path: string[]): XmlElement[] {
  return path.reduce(
    (found, name) => found.flatMap(({ children }) => children.filter((child) => child.name === name)),
    [element],
  );
}

function local(name: string): string {
  return name.slice(name.indexOf(":") + 1);
}

function unescaped(text: string): string {
  return text.replace(/&(?:(amp|lt|gt|quot|apos)|#(\d{1,7}|x[\da-fA-F]{1,6}));/g, (_, name?: string, code?: string) =>
    name ? (ENTITIES[name] as string) : String.fromCodePoint(Number(code?.replace("x", "0x"))),
  );
}
