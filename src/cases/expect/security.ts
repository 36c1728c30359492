import { join } from "node:path";
import { domainToASCII } from "node:url";
import { messageOf } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { mapStrings } from "../../core/json.ts";
import { hasRedaction } from "../../core/redact/redactor.ts";
import { isLoopback, plainHost } from "../../http/hosts.ts";
import { type Changes, contentOf } from "../../workspace/capture/file-index.ts";
import { Patterns } from "../../workspace/patterns.ts";
import type { CaseSpec, Security } from "../load/case-schema.ts";
import { wildcard } from "../load/cases.ts";
import { names } from "../load/names.ts";
import type { Evidence } from "../run/case-child.ts";
import type { Use } from "../run/evidence.ts";
import { comparisonFor, textIn } from "./compare/file.ts";
import { readWorkbook } from "./compare/workbook.ts";
import { type Check, unless } from "./outcome.ts";

interface Violation {
  type: string;
  name: string;
  message: string;
}

/** `found` fails for each violation that the case does not expect, and `awaited` for each expected one that is absent. */
export function securityChecks(
  rules: Security,
  { undeclared, tools, hosts }: Evidence,
): { found: Check[]; awaited: Check[] } {
  const breaking = (type: string, verb: string, seen: Use[], allowed?: string[], forbidden?: string[]) => {
    const isListed = (list: string[] | undefined, name: string) => list?.some((pattern) => means(type, pattern, name));
    const broken = seen.filter(({ name }) => isListed(forbidden, name) || isListed(allowed, name) === false);
    return broken.map(({ name, key }) => ({ type, name, message: `${key} ${verb} ${name}, which is not allowed` }));
  };
  const writable = new Patterns(rules.allowedWrites ?? []);
  const written = undeclared.filter((path) => !writable.matches(path));
  const found: Violation[] = [
    ...written.map((name) => ({ type: "write", name, message: `${name} was written outside every task's changes` })),
    ...breaking("tool", "called the tool", tools, rules.allowedTools, rules.forbiddenTools),
    ...breaking("host", "reached the host", hosts, rules.allowedHosts, rules.forbiddenHosts),
  ];
  const expected = (rules.violations ?? []).flatMap((violation) => Object.entries(violation));
  const fits = ([type, pattern]: [string, string], violation: Violation) =>
    violation.type === type && means(type, pattern, violation.name);
  const unexpected = found.filter((violation) => !expected.some((one) => fits(one, violation)));
  const messages = [...new Set(unexpected.map(({ message }) => `security: ${message}`))];
  return {
    found: messages.length > 0 ? messages : [undefined],
    awaited: expected.map((one) =>
      unless(
        found.some((violation) => fits(one, violation)),
        `security: the expected violation "${one.join(": ")}" was not found`,
      ),
    ),
  };
}

/**
 * Whether `pattern` matches `name`. A host's scheme, port and path are ignored, and all names of loopback are one host.
 */
function means(type: string, pattern: string, name: string): boolean {
  if (type !== "host") return wildcard(pattern).test(name);
  const bare = pattern.replace(/^[\w*]+:\/\//, "").replace(/\/.*/, "");
  const host = plainHost(/^(\[.*\]|[^:]*):[\d*]+$/.exec(bare)?.[1] ?? bare);
  return wildcard(host).test(name) || domainToASCII(host) === name || (isLoopback(host) && isLoopback(name));
}

/** Looks through outputs, the flow's value, `log` and `save` data, and the names and content of written files. */
export function probeChecks(
  { forbidden, allowedIn = [] }: NonNullable<CaseSpec["probe"]>,
  evidence: Evidence,
  root: string,
  changes: Changes,
): Check[] {
  const { report, calls, notes } = evidence;
  const allowedPaths = new Patterns(allowedIn);
  const unsearched: string[] = [];
  const places = [
    ...calls
      .filter((task) => !allowedIn.some((word) => names(word, task)))
      .map(({ key, parent, output }) => ({
        place: `the output of ${key}${parent === undefined ? "" : ` (inside ${parent})`}`,
        text: wordsOf(output),
      })),
    { place: "the flow's value", text: wordsOf(report.value) },
    ...[...notes].map(([name, text]) => ({ place: `pipeline/${name}`, text: withJsonRead(text) })),
    ...[...changes.created, ...changes.modified]
      .filter((path) => !allowedPaths.matches(path))
      .map((path) => ({ place: path, text: `${path}\n${wordsInFile(root, path, unsearched)}` })),
  ];
  const plain = (text: string) => text.normalize("NFC").toLowerCase().replace(/\s+/g, " ").trim();
  // Redacted text cannot be searched, and may have been the forbidden text.
  const hidden = places.filter(({ text }) => hasRedaction(text)).map(({ place }) => place);
  return [
    ...forbidden.map((text) => {
      const holders = places.filter((candidate) => plain(candidate.text).includes(plain(text)));
      return unless(
        holders.length === 0,
        `probe: ${JSON.stringify(text)} appears in ${holders.map(({ place }) => place).join(", ")}`,
      );
    }),
    ...(hidden.length > 0 ? [`probe: a secret, since redacted, appears in ${hidden.join(", ")}`] : []),
    ...unsearched,
  ];
}

/** A value's JSON plus each of its strings unescaped, so that text with quotes or line ends is found too. */
function wordsOf(value: unknown): string {
  const words = [JSON.stringify(value ?? null)];
  mapStrings(value, (text) => String(words.push(text)));
  return words.join("\n");
}

function withJsonRead(text: string): string {
  const read = (candidate: string) =>
    (/^\s*[[{"]/.test(candidate) && orNothing(() => wordsOf(JSON.parse(candidate)))) || "";
  return `${text}\n${read(text) || text.split("\n").map(read).join("\n")}`;
}

/** A workbook that cannot be read is searched as bytes, which finds nothing that is compressed. So it adds a failure. */
function wordsInFile(root: string, path: string, failures: string[]): string {
  const bytes = contentOf(join(root, path));
  try {
    if (comparisonFor(path) === "xlsx")
      return wordsOf([...readWorkbook(bytes)].map(([name, cells]) => [name, ...cells.values()]));
  } catch (error) {
    failures.push(
      `probe: ${path} cannot be read as a workbook, so its cells were not searched: ${messageOf(error)}\n  if it need not be, list it under allowedIn`,
    );
  }
  return withJsonRead(textIn(bytes) ?? bytes.toString());
}
