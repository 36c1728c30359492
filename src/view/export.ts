/** The page as one file, with every answer that the server would give packed inside it. */

import { existsSync, readFileSync, statSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { messageOf, UsageError } from "../core/errors.ts";
import { writeAtomically } from "../core/fs/atomic-write.ts";
import { shownPath } from "../core/fs/paths.ts";
import { printable } from "../core/text.ts";
import type { SiteOptions } from "./catalog.ts";
import { page } from "./page.ts";
import { address, type Query } from "./protocol.ts";
import { type Answer, type Resources, Site } from "./site.ts";

const PACK_CHARACTERS = 512 * 1024;

/**
 * Packs answers into compressed blocks, so that the page unpacks only what it shows. They are base64, so no text from a
 * tape can be read as HTML.
 */
class Packs {
  readonly #blocks: string[] = [];
  readonly #contents: Record<string, number> = {};
  #open: string[] = [];
  #size = 0;

  add(at: string, { json, parts }: Pick<Answer, "json"> & Partial<Answer>): void {
    const entry = `${JSON.stringify(at)}:${json}`;
    if (this.#size + entry.length > PACK_CHARACTERS) this.#seal();
    this.#contents[at] = this.#blocks.length;
    this.#open.push(entry);
    this.#size += entry.length;
    for (const [partAt, load] of parts ?? []) this.add(partAt, load());
  }

  #seal(): void {
    this.#blocks.push(block(`pack-${this.#blocks.length}`, `{${this.#open.join()}}`));
    this.#open = [];
    this.#size = 0;
  }

  html(): string {
    this.#seal();
    return [block("contents", JSON.stringify(this.#contents)), ...this.#blocks].join("\n");
  }
}

function block(id: string, json: string): string {
  return `<script type="application/gzip" id="${id}">${gzipSync(json).toString("base64")}</script>`;
}

export async function exportSite(options: SiteOptions, file: string): Promise<void> {
  const site = new Site(options);
  refuseOthersFile(file);
  const packs = new Packs();
  const add = async <Name extends keyof Resources>(name: Name, query?: Query) => {
    const at = address(name, query);
    try {
      const answer = await site.answer(at);
      packs.add(at, answer);
      return answer.value as Resources[Name];
    } catch (error) {
      packs.add(at, { json: JSON.stringify({ problem: printable(messageOf(error)) }) });
      return undefined;
    }
  };

  const first = await site.answer("index");
  packs.add("index", first);
  const index = first.value as Resources["index"];
  const { against } = index;
  if (against !== undefined) site.revisions.fix([...site.catalog.decks.values()]);
  if (index.checksFreshness) await add("freshness");
  if (index.hasSweep) await add("sweep");
  if (index.hasSuite) await add("suite");
  for (const { deck } of index.decks) {
    const ids = (await add("deck", { deck }))?.ids ?? [];
    await add("rows", { deck });
    await add("words", { deck });
    for (const id of ids) await add("tape", { deck, id });
    const changes = against === undefined ? undefined : await add("changes", { deck, against });
    for (const { id } of changes?.tapes ?? []) await add("compare", { deck, id, against });
  }
  for (const { run, isSearched } of index.runs) {
    if (isSearched) await add("capturedWords", { run });
    const view = await add("run", { run });
    for (const { key, source, id, captureId } of view?.tasks ?? []) {
      if (captureId !== undefined) await add("capture", { run, id: captureId });
      else if (source !== "played" || id === undefined || view?.deck === undefined) await add("output", { run, key });
    }
  }
  writeAtomically(file, page(packs.html()), { durable: false });
}

/** Refuses to overwrite any file but an earlier page, because `--out flow.ts` or `--out index.html` is an easy slip. */
function refuseOthersFile(file: string): void {
  if (!existsSync(file)) return;
  const content = statSync(file).isFile() ? readFileSync(file) : undefined;
  if (content?.length === 0 || content?.subarray(0, 2048).includes("\n<title>flowtape</title>\n")) return;
  throw new UsageError(
    "not_a_report",
    `${shownPath(file)} exists, and is not a page that flowtape wrote`,
    "remove it, or name another file: --out report.html",
  );
}
