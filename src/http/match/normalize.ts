import stableStringify from "fast-json-stable-stringify";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { changesAny, isObject, type Json, mapStrings } from "../../core/json.ts";
import type { Normalizers } from "../../core/types/relay.ts";
import { comparedRpc } from "../mcp/json-rpc.ts";
import { apiPath, providerUrl } from "../models/providers.ts";
import { asksModel } from "../record/failure.ts";
import { withResultsByMeaning } from "../tool-results/by-meaning.ts";
import { withQueryByValue } from "./query.ts";
import type { RequestView } from "./request-view.ts";

export type Normalize = (view: RequestView) => RequestView;

/** Returns the function that reduces a request to what is compared. That function never changes its argument. */
export function normalizer(...sets: (Normalizers | undefined)[]): Normalize {
  const entries = sets.flatMap((set) => set?.ignore ?? []);
  const ignored = entries.map(parsePath);
  const ignoredHeaders = new Set(entries.map((entry) => entry.toLowerCase()));
  const toolTimes = sets.some((set) => set?.toolTimes);
  const sight = sets.find((set) => set?.sight)?.sight;
  const anyAddress = sets.some((set) => set?.anyAddress);
  const replacements = sets
    .flatMap((set) => set?.replace ?? [])
    .map(({ pattern, with: text = "" }) => {
      const flags = typeof pattern === "string" ? "" : pattern.flags.replace(/[gy]/g, "");
      return { pattern: new RegExp(pattern, `${flags}g`), text };
    });
  const sortedPaths = sets.flatMap((set) => set?.unordered?.paths ?? []).map(parsePath);
  const lists = sets
    .flatMap((set) => set?.unordered?.texts ?? [])
    .map(({ list, item }) => ({ list: new RegExp(list, "g"), item: new RegExp(item, "g") }));
  const replace = (given: string) =>
    lists.reduce(
      (done, { list, item }) => done.replace(list, (found) => found.match(item)?.sort().join("\n") ?? found),
      replacements.reduce((done, { pattern, text }) => done.replace(pattern, text), given),
    );
  const isKept = (name: string) => !ignored.some((path) => path.length === 1 && path[0] === name);

  return (sent) => {
    const view = withLineFeeds(sent);
    const normal = { ...view, url: withQueryByValue(replace(anyAddress ? apiPath(view.url) : providerUrl(view.url))) };
    if (view.headers) {
      const kept = Object.entries(view.headers).filter(([name]) => !ignoredHeaders.has(`header:${name}`));
      if (kept.length === 0) delete normal.headers;
      else normal.headers = Object.fromEntries(kept.map(([name, value]) => [name, replace(value)]));
    }
    if (view.json !== undefined) {
      const given = toolTimes ? withResultsByMeaning(comparedRpc(view.json), sight) : comparedRpc(view.json);
      const json = sortedPaths.reduce(sortedAt, ignored.reduce(without, given));
      normal.json = replacements.length + lists.length > 0 ? mapValues(json, replace) : json;
    }
    if (view.text !== undefined) normal.text = replace(view.text);
    if (view.form) {
      const fields = view.form.filter(([name]) => isKept(name)).sort(([a], [b]) => byCodeUnit(a, b));
      normal.form = mapStrings(fields, replace);
    }
    if (view.parts) {
      const parts = view.parts.filter(({ name }) => isKept(name)).sort((a, b) => byCodeUnit(a.name, b.name));
      normal.parts = mapStrings(parts, (text, key) => (key === "text" || key === "filename" ? replace(text) : text));
    }
    return normal;
  };
}

/** Git may give a prompt's file other line ends in another checkout, so they do not count in a request to a model. */
function withLineFeeds(view: RequestView): RequestView {
  const change = (text: string) => text.replaceAll("\r\n", "\n");
  const { url, json, text } = view;
  if (!changesAny(json ?? text, change) || !asksModel(url)) return view;
  return json === undefined ? { ...view, text: change(text as string) } : { ...view, json: mapValues(json, change) };
}

/**
 * Changes every string value. Keys are left alone: if two became equal, one's value would drop out of the comparison.
 */
function mapValues(value: Json, change: (text: string) => string): Json {
  if (typeof value === "string") return change(value);
  if (Array.isArray(value)) return value.map((item) => mapValues(item, change));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapValues(item, change)]));
}

/** The steps of `a.b`, `a[0]`, `a[*].b`, `a.*` or `a["b.c"]`, with or without a leading `$.`. */
function parsePath(path: string): string[] {
  const steps = path.replace(/^\$(?=[.[])/, "").matchAll(/\["([^"]*)"\]|\['([^']*)'\]|\[([^\]]*)\]|([^.[]+)/g);
  return Array.from(steps, ([, double, single, index, name]) => double ?? single ?? name ?? (index || "*"));
}

const without = (value: Json, path: string[]) => changedAt(value, path, () => undefined);
const sortedAt = (value: Json, path: string[]) =>
  changedAt(value, path, (list) => (Array.isArray(list) ? list.toSorted(byText) : list));
const byText = (a: Json, b: Json) => byCodeUnit(stableStringify(a), stableStringify(b));

/** A copy in which `change` has replaced what lies at the path. What it turns into undefined is left out. */
function changedAt(value: Json, [step, ...rest]: string[], change: (item: Json) => Json | undefined): Json {
  if (step === undefined || typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).flatMap(([key, item]): [string, Json][] => {
    if (step !== "*" && step !== key) return [[key, item]];
    const changed = rest.length > 0 ? changedAt(item, rest, change) : change(item);
    return changed === undefined ? [] : [[key, changed]];
  });
  return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
}
