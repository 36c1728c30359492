import { posix } from "node:path";
import type * as Fflate from "fflate";
import { FlowtapeError, messageOf } from "../../../core/errors.ts";
import { decodeText } from "../../../core/fs/typed-file.ts";
import { onDemand } from "../../../core/load/on-demand.ts";
import { formatBytes } from "../../../core/text.ts";
import { below, parseXml, type XmlElement } from "./xml.ts";

const fflate = onDemand<typeof Fflate>("fflate");
const MOST_BYTES = 128 * 2 ** 20;

export interface Cell {
  /** Absent for a formula that no program has calculated. */
  value?: string | number | boolean;
  formula?: string;
}

/** The sheets in order, each with its cells that are not empty, by reference. */
export type Workbook = Map<string, Map<string, Cell>>;

/**
 * Reads a workbook's cells. Throws a `FlowtapeError` for bytes that are not an xlsx workbook.
 *
 * No xlsx package does this job: read-excel-file 9 drops formulas, which a golden compares, and exceljs 4 would add
 * 194 packages and 36 MB to every install.
 */
export function readWorkbook(bytes: Uint8Array): Workbook {
  try {
    const part = partsOf(bytes);
    const main = relationsOf(part, "").find(({ type }) => type.endsWith("/officeDocument"))?.path ?? "xl/workbook.xml";
    const relations = relationsOf(part, main);
    const stringsPath = relations.find(({ type }) => type.endsWith("/sharedStrings"))?.path;
    const strings = stringsPath ? below(part(stringsPath), "si").map(textOf) : [];
    const sheets = below(part(main), "sheets", "sheet");
    if (sheets.length === 0) throw new Error("it has no sheet");
    return new Map(
      sheets.map(({ attributes }) => {
        const name = attributes.get("name") ?? "";
        const path = relations.find(({ id }) => id === attributes.get("id"))?.path;
        if (path === undefined) throw new Error(`its sheet "${name}" has no part`);
        return [name, cellsOf(part(path), strings)];
      }),
    );
  } catch (error) {
    throw new FlowtapeError("bad_workbook", `it is not an xlsx workbook (${messageOf(error)})`);
  }
}

function partsOf(bytes: Uint8Array): (path: string) => XmlElement {
  // A zip64 directory may claim billions of entries, which the unzipper would walk one by one.
  let [size, entries] = [0, 0];
  const unzipped = fflate().unzipSync(bytes, {
    filter: ({ name, originalSize }) => {
      if (++entries > bytes.length) throw new Error("its list of parts is damaged");
      if (!/\.(xml|rels)$/i.test(name)) return false;
      size += originalSize;
      if (size > MOST_BYTES) throw new Error(`it unpacks to more than ${formatBytes(MOST_BYTES)}`);
      return true;
    },
  });
  const parts = new Map(
    Object.entries(unzipped).map(([name, part]) => [name.replaceAll("\\", "/").toLowerCase(), part]),
  );
  return (path) => {
    const part = parts.get(path.toLowerCase());
    if (!part) throw new Error(`it lacks ${path}`);
    return parseXml(decodeText(part).replaceAll("\r\n", "\n"));
  };
}

function relationsOf(part: (path: string) => XmlElement, owner: string) {
  const directory = posix.dirname(owner);
  const list = part(posix.join(directory, "_rels", `${posix.basename(owner)}.rels`));
  return below(list, "Relationship").map(({ attributes }) => ({
    id: attributes.get("Id"),
    type: attributes.get("Type") ?? "",
    path: posix.resolve("/", directory, attributes.get("Target") ?? "").slice(1),
  }));
}

/** The text of a string item, whether plain or split into runs of rich text. Phonetic hints are left out. */
function textOf(item: XmlElement): string {
  const text = [...below(item, "t"), ...below(item, "r", "t")].map((run) => run.text).join("");
  return text.replace(/_x([\da-f]{4})_/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
}

function cellsOf(sheet: XmlElement, strings: string[]): Map<string, Cell> {
  const cells = new Map<string, Cell>();
  const sharedFormulas = new Map<string | undefined, { text: string; row: number; column: number }>();
  let row = 0;
  for (const line of below(sheet, "sheetData", "row")) {
    row = Number(line.attributes.get("r") ?? row + 1);
    let column = 0;
    for (const element of below(line, "c")) {
      const [, letters, digits] = /^([A-Z]{1,3})(\d+)$/.exec(element.attributes.get("r") ?? "") ?? [];
      [column, row] = letters ? [columnNumber(letters), Number(digits)] : [column + 1, row];
      const [written] = below(element, "f");
      let formula = written?.text;
      if (written?.attributes.get("t") === "shared") {
        const id = written.attributes.get("si");
        if (formula) sharedFormulas.set(id, { text: formula, row, column });
        const first = sharedFormulas.get(id);
        if (first) formula = moved(first.text, row - first.row, column - first.column);
      }
      const value = cellValue(element, strings);
      if (value !== undefined || formula !== undefined) cells.set(`${columnName(column)}${row}`, { value, formula });
    }
  }
  return cells;
}

function cellValue(cell: XmlElement, strings: string[]): Cell["value"] {
  const type = cell.attributes.get("t") ?? "n";
  if (type === "inlineStr") return below(cell, "is").map(textOf).join("") || undefined;
  const text = below(cell, "v")[0]?.text;
  if (!text) return undefined;
  if (type === "b") return text === "1" || text === "true";
  if (type === "n") return Number.isFinite(Number(text)) ? Number(text) : text;
  if (type !== "s") return text;
  const shared = strings[Number(text)];
  if (shared === undefined) throw new Error(`a cell names the shared string ${text}, which it lacks`);
  return shared || undefined;
}

const COLUMN = String.raw`\$?[A-Z]{1,3}`;
const ROW = String.raw`\$?\d+`;
const REFERENCE = new RegExp(
  String.raw`"[^"]*"|'[^']*'|\[[^\]]*\]|(?<![\w.$])(${COLUMN}${ROW}|${COLUMN}:${COLUMN}|${ROW}:${ROW})(?![\w.(!])`,
  "g",
);

/** The formula with its relative references shifted, as when it is copied `rows` down and `columns` across. */
function moved(formula: string, rows: number, columns: number): string {
  const move = (step: string) => {
    if (step[0] === "$") return step;
    return /\d/.test(step) ? String(Number(step) + rows) : columnName(columnNumber(step) + columns);
  };
  return formula.replace(
    REFERENCE,
    (found, reference?: string) => reference?.replace(/\$?([A-Z]+|\d+)/g, move) ?? found,
  );
}

function columnNumber(letters: string): number {
  return [...letters].reduce((number, letter) => number * 26 + letter.charCodeAt(0) - 64, 0);
}

function columnName(number: number): string {
  return number > 0 ? columnName(Math.floor((number - 1) / 26)) + String.fromCharCode(65 + ((number - 1) % 26)) : "";
}
