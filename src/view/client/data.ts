/** Where the page gets its data: from the server, or from the packs inside an exported file. */
import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../core/errors.ts";
import { address, type Problem, type Query } from "../protocol.ts";
import type { Resources } from "../site.ts";

export const isExported = document.getElementById("contents") !== null;

const packs = new Map<string, Promise<Record<string, unknown>>>();

function unpack(id: string): Promise<Record<string, unknown>> {
  const read = () => {
    const binary = atob(document.getElementById(id)?.textContent ?? "");
    const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  };
  const pack = packs.get(id) ?? read();
  packs.set(id, pack);
  return pack;
}

async function read(at: string): Promise<unknown> {
  try {
    if (!isExported) return await (await fetch(`api/${at}`)).json();
    const pack = (await unpack("contents"))[at];
    return pack === undefined ? { problem: "This file does not hold that." } : (await unpack(`pack-${pack}`))[at];
  } catch (error) {
    const cause = isExported ? "This file is damaged" : "The viewer does not answer; start flowtape view again";
    return { problem: `${cause} (${messageOf(error)})` };
  }
}

const known = new Map<string, unknown>();
const pending = new Map<string, Promise<void>>();
/** For each mounted component: the function that redraws it, and the addresses that it shows. */
const watchers = new Map<() => void, string[]>();

/** Loads an address again. Components keep showing the old value until the new one arrives. */
export function refresh(at: string): Promise<void> {
  const reading =
    pending.get(at) ??
    read(at).then((value) => {
      known.set(at, value);
      pending.delete(at);
      for (const [redraw, addresses] of watchers) if (addresses.includes(at)) redraw();
    });
  pending.set(at, reading);
  return reading;
}

export async function refreshAll(except?: string): Promise<void> {
  await Promise.all(
    [...watchers.values()]
      .flat()
      .filter((at) => at !== except)
      .map(refresh),
  );
}

/** Resolves when the first of the addresses that are loading has arrived, or at once if none is. */
export async function firstLoaded(): Promise<void> {
  if (pending.size > 0) await Promise.race(pending.values());
}

/** The value at each address; undefined while it loads. */
export function useAddresses<T>(addresses: string[]): (T | Problem | undefined)[] {
  const [, redraw] = useState({});
  useEffect(() => {
    const watcher = () => redraw({});
    watchers.set(watcher, addresses);
    for (const at of addresses) void refresh(at);
    return () => void watchers.delete(watcher);
  }, [addresses.join(" ")]);
  return addresses.map((at) => known.get(at) as T | Problem | undefined);
}

/** With a query of `false`, nothing is loaded. */
export function useData<Name extends keyof Resources>(name: Name, query: Query | false = {}) {
  return useAddresses<Resources[Name]>(query ? [address(name, query)] : [])[0];
}

/** Reads an address again and again, while the tab is in view. */
export function usePolling(at: string, everyMs: number, isOn: boolean): void {
  useEffect(() => {
    if (!isOn || isExported) return;
    const timer = setInterval(() => document.hidden || refresh(at), everyMs);
    return () => clearInterval(timer);
  }, [at, everyMs, isOn]);
}
