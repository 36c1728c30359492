import { tmpdir } from "node:os";
import { isObject, type Json, pathTo } from "../../core/json.ts";
import { clip, escapeRegExp } from "../../core/text.ts";
import type { Fingerprinted } from "../../core/types/fingerprint.ts";

const SIGNS: [what: string, pattern: RegExp][] = [
  [
    "a timestamp",
    /\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?|\b\d\d:\d\d:\d\d GMT|(?<![\w.])1[6-9]\d{11}(?![\w.])/,
  ],
  ["a UUID", /\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/i],
  [
    "a temp path",
    new RegExp(
      `(?<![\\w.}/-])(${escapeRegExp(tmpdir())}|/tmp|(/private)?/var/folders)[\\\\/][^\\s"']+|\\\\AppData\\\\Local\\\\Temp\\\\\\S+`,
    ),
  ],
];

/** The places in a call's params and instructions that look as if they will differ in the next run. */
export function volatilePlaces({
  definition,
  params,
}: Fingerprinted): { path: string; what: string; sample: string }[] {
  const texts = [
    ...leaves(params.params, "params"),
    ...[definition.instructions ?? []].flat().map((line) => ["instructions", String(line)]),
  ];
  return texts.flatMap(([path = "", text = ""]) =>
    SIGNS.flatMap(([what, pattern]) => {
      const sample = pattern.exec(text)?.[0];
      return sample === undefined ? [] : [{ path, what, sample: clip(sample, 60) }];
    }),
  );
}

function leaves(value: Json | undefined, path: string): [path: string, text: string][] {
  if (Array.isArray(value)) return value.flatMap((item, index) => leaves(item, pathTo(path, index)));
  if (!isObject(value)) return value === undefined ? [] : [[path, String(value)]];
  if ("$type" in value) return leaves(value.value, path);
  return Object.entries(value).flatMap(([key, item]) => leaves(item, pathTo(path, key)));
}
