import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { formatBytes } from "../../../core/text.ts";
import type { Field } from "../../protocol.ts";
import { useAddresses } from "../data.ts";
import { Waiting } from "./basics.tsx";

type Draw = (text: string) => ComponentChildren;

/** Draws a field. Of a long one it draws the start and the end, with a button between them that loads the whole. */
export function Whole({ field, children: draw }: { field: Field; children: Draw }) {
  const [isWanted, setWanted] = useState(false);
  const [whole] = useAddresses<string>(isWanted && typeof field !== "string" ? [field.address] : []);
  if (typeof field === "string") return <>{draw(field)}</>;
  if (typeof whole === "string") return <>{draw(whole)}</>;
  return (
    <>
      {draw(field.start)}
      <div class="gap">
        <span>The middle is left out.</span>
        <button type="button" class="button" disabled={isWanted} onClick={() => setWanted(true)}>
          Show all {formatBytes(field.bytes)}
        </button>
      </div>
      {whole && <Waiting for={whole} />}
      {draw(field.end)}
    </>
  );
}

const MOST_TINTED = 40_000;
const KEY = /^( *(?:- )*)("[^"]*"|[^\s"'][^:]*)?(:(?= |$))?/;

/** Colours YAML's keys. What looks like a key inside a block of text is left alone. */
function tinted(yaml: string): ComponentChildren {
  let blockDepth = Number.POSITIVE_INFINITY;
  return yaml.split(/(?<=\n)/).map((line) => {
    if (line.trim() === "" || line.search(/\S/) > blockDepth) return line;
    const [head = "", lead = "", key, colon] = KEY.exec(line.trimEnd()) ?? [];
    const opensBlock = /(^|[:-] )\|[-+\d]*\n$/.test(line);
    blockDepth = opensBlock ? lead.length - (colon ? 0 : 2) : Number.POSITIVE_INFINITY;
    if (!colon) return line;
    return (
      <>
        {lead}
        <span class="key">{key}:</span>
        {line.slice(head.length)}
      </>
    );
  });
}

export function Code({ text, isData = false }: { text: Field; isData?: boolean }) {
  return (
    <div class="code">
      <Whole field={text}>{(part) => <pre>{isData && part.length < MOST_TINTED ? tinted(part) : part}</pre>}</Whole>
    </div>
  );
}

export function Prose({ text }: { text: Field }) {
  return <Whole field={text}>{(part) => <div class="prose">{part}</div>}</Whole>;
}
