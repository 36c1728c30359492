/** The page as one file, with every answer that the server would give packed inside it. */
import { existsSync, readFileSync, statSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { timestamp } from "../core/clock.ts";
import { messageOf, UsageError } from "../core/errors.ts";
import { writeAtomically } from "../core/fs/atomic-write.ts";
import { shownPath } from "../core/fs/paths.ts";
import { printable } from "../core/text.ts";
import { address, type Query } from "./address.ts";
import type { Index, Resources } from "./model.ts";
import { page } from "./page.ts";
import type { Site } from "./site.ts";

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

  add(at: string, value: unknown): void {
    const entry = `${JSON.stringify(at)}:${JSON.stringify(value)}`;
    if (this.#size + entry.length > PACK_CHARACTERS) this.#seal();
    this.#contents[at] = this.#blocks.length;
    this.#open.push(entry);
    this.#size += entry.length;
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

export async function exportSite(site: Site, file: string): Promise<void> {
  refuseOthersFile(file);
  const packs = new Packs();
  const add = async <Name extends keyof Resources>(name: Name, query?: Query) => {
    const at = address(name, query);
    try {
      const { value, parts, part } = await site.make(at);
      packs.add(at, value);
      // Making a long body adds the address of its full text to `parts`, so this loop packs that too.
      for (const partAt of parts) packs.add(partAt, part(partAt));
      return value as Resources[Name];
    } catch (error) {
      packs.add(at, { problem: printable(messageOf(error)) });
      return undefined;
    }
  };

  const index = (await site.answer("index")) as Index;
  const { against } = index;
  packs.add("index", { ...index, exportedAt: timestamp() });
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
