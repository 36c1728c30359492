import { strToU8, zipSync } from "fflate";
import { vi } from "vitest";
import { stringify } from "yaml";
import { runCases } from "../../src/index.ts";
import { createProject } from "../support/project.ts";

// Some tests start a dozen processes, one after the other.
vi.setConfig({ testTimeout: 300_000 });

export const fuzzing = { seed: 6, numRuns: Number(process.env.FLOWTAPE_FUZZ_RUNS ?? 100) };

export const HEADER = `import * as fs from "node:fs";
import { agentTask, halt, task } from "flowtape";
import { z } from "zod";
`;

/** A project with `flow.ts`, whose export is `flow`, and a fixture in `setup`. Its default agent is a scripted one. */
export function suiteProject(flow, files = {}, script = undefined, config = {}) {
  const project = createProject({ "flow.ts": HEADER + flow, "setup/in.txt": "in\n", ...files });
  const agent = project.agent(script, config);
  const cases = (list, top = {}) =>
    project.write({ "a.cases.yaml": stringify({ flow: "flow.ts:flow", setup: "setup", ...top, cases: list }) });
  const run = (options = {}) => runCases([], { cwd: project.root, concurrency: 2, ...options });
  const record = (options = {}) => run({ profile: "record", confirmProviderUsage: true, ...options });
  return { project, agent, cases, run, record };
}

/** By case: `pass`, `skipped`, or its failures as one text. */
export function outcomes({ cases }) {
  return Object.fromEntries(cases.map(({ name, status, failures }) => [name, failures.join("\n") || status]));
}

/** An xlsx file whose sheets hold this XML as their rows. */
export function workbook(sheets, parts = {}) {
  const names = Object.keys(sheets);
  const relations = (list) => `<Relationships>${list.join("")}</Relationships>`;
  const all = {
    "_rels/.rels": relations(['<Relationship Id="w" Type="x/officeDocument" Target="xl/workbook.xml"/>']),
    "xl/workbook.xml": `<workbook><sheets>${names.map((name, at) => `<sheet name="${name}" r:id="s${at}"/>`).join("")}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": relations(
      names.map((_, at) => `<Relationship Id="s${at}" Type="x/worksheet" Target="sheets/${at}.xml"/>`),
    ),
    ...Object.fromEntries(
      names.map((name, at) => [`xl/sheets/${at}.xml`, `<worksheet><sheetData>${sheets[name]}</sheetData></worksheet>`]),
    ),
    ...parts,
  };
  const entries = Object.entries(all).map(([name, text]) => [name, strToU8(text)]);
  return Buffer.from(zipSync(Object.fromEntries(entries), { mtime: "2020-01-02" }));
}
