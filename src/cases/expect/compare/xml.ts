import type * as Sax from "sax";
import { onDemand } from "../../../core/load/on-demand.ts";

const sax = onDemand<typeof Sax>("sax");

/** Names have no namespace prefix, and entities that the document declares are not expanded. */
export interface XmlElement {
  name: string;
  attributes: Map<string, string>;
  children: XmlElement[];
  text: string;
}

/** An `&` that starts no entity is read as text, so that a carelessly written workbook can still be searched by a probe. */
const STRAY_AMPERSAND_OR_CDATA = /&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)|<!\[CDATA\[.*?(?:\]\]>|$)/gs;

/** Returns the root element. Throws on text that is not well formed. */
export function parseXml(source: string): XmlElement {
  const document: XmlElement = { name: "", attributes: new Map(), children: [], text: "" };
  const open: XmlElement[] = [];
  const current = () => open.at(-1) ?? document;
  const malformed = () => new Error("it is not well-formed XML");
  const parser = sax().parser(true, { strictEntities: true } as Sax.SAXOptions);
  parser.onopentag = (tag) => {
    const attributes = new Map(Object.entries(tag.attributes).map(([name, value]) => [local(name), String(value)]));
    const element: XmlElement = { name: local(tag.name), attributes, children: [], text: "" };
    current().children.push(element);
    open.push(element);
  };
  parser.onclosetag = () => open.pop();
  parser.ontext = parser.oncdata = (text) => (current().text += text);
  parser.onerror = () => {
    // A reference to a character that XML forbids, such as `&#1;`, stays as it is written. sax holds it in `entity`.
    if (!Reflect.get(parser, "entity")) throw malformed();
    parser.resume();
  };
  parser.write(source.replace(STRAY_AMPERSAND_OR_CDATA, (found) => (found === "&" ? "&amp;" : found))).close();
  if (!document.children[0]) throw malformed();
  return document.children[0];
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
