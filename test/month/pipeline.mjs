// A help desk's pipeline, as its first author left it. No task declares `inputs`, `sources` or `outsideState`.
export const PIPELINE = {
  "package.json": '{ "type": "module" }\n',
  "README.md": "# Help desk\n",
  "flowtape.config.json": '{ "agents": { "editor": { "type": "command", "command": ["node", "editor.cjs"] } } }\n',
  "settings.json": '{ "model": "small", "temperature": 0 }\n',
  "tickets/login.md": "I cannot log in since Monday.\n",
  "tickets/refund.md": "Please refund order 17.\n",
  "faq/passwords.md": "Reset a password from the start page.\n",
  "faq/refunds.md": "A refund takes five days.\n",
  "prompts/reply.md": "Reply to this ticket.\n",
  "prompts/digest.md": "Sum up the day.\n",
  "HOUSE.md": "Use short sentences.\n",
  "llm.ts": `import settings from "./settings.json" with { type: "json" };

const SYSTEM = "You work at a help desk.";

export async function ask(content: string): Promise<string> {
  const messages = [{ role: "system", content: SYSTEM }, { role: "user", content }];
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
    method: "POST",
    body: JSON.stringify({ model: settings.model, temperature: settings.temperature, messages }),
  });
  if (!response.ok) throw new Error("the model said " + response.status);
  return (await response.json()).choices[0].message.content;
}
`,
  "prompts.ts": `import { readFileSync } from "node:fs";

export const LABELS = ["bug", "billing"];
export const DIGEST = readFileSync(new URL("./prompts/digest.md", import.meta.url), "utf8");

export const classify = (ticket: string) => "Label this as one of " + LABELS.join(", ") + ": " + ticket;
export const plan = (ticket: string, faq: string) => "Plan an answer to " + ticket + " from " + faq;
export const polish = (draft: string) => "Polish in a " + (process.env.TONE ?? "plain") + " tone: " + draft;
export const apology = () => "Say sorry.";
`,
  "lib/index.ts": 'export * from "./text.ts";\nexport { Report } from "./report.ts";\n',
  "lib/text.ts": `export const tidy = (text: string) => text.trim();
export const clip = (text: string, most = 200) => text.slice(0, most);
`,
  "lib/report.ts": `export class Report {
  lines: string[] = [];
  add(line: string) {
    this.lines.push("- " + line);
  }
  text() {
    return this.lines.join("\\n") + "\\n";
  }
}
`,
  "tasks.ts": `import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { agentTask, task } from "flowtape";
import { clip, Report, tidy } from "./lib/index.ts";
import { ask } from "./llm.ts";
import * as prompts from "./prompts.ts";

const read = (path: string) => tidy(readFileSync(path, "utf8"));

export const label = task("triage", {
  run: ({ unit }) => ask(prompts.classify(read("tickets/" + unit + ".md"))),
});

const headline = task("headline", { run: ({ params }) => ask("Give a title to " + params.summary) });

export const answer = task("respond", {
  run: async ({ unit, params }) => {
    const faq = readdirSync("faq").map((name) => read("faq/" + name));
    const steps = await ask(prompts.plan(clip(read("tickets/" + unit + ".md")), faq.join(" ")));
    const draft = await ask(read("prompts/reply.md") + " It is about " + params.label + ". " + steps);
    const signature = existsSync("signature.md") ? read("signature.md") : "";
    return (await ask(prompts.polish(draft))) + signature;
  },
});

export const digest = task("roundup", {
  changes: ["report.md"],
  run: async ({ params }) => {
    const summary = await ask(prompts.DIGEST + params.answers.join(" "));
    const report = new Report();
    report.add(await headline({ summary }));
    report.add(summary);
    writeFileSync("report.md", report.text());
  },
});

export const stamp = task("stamp", { changes: ["report.md"], run: () => appendFileSync("report.md", "Sent by the desk.\\n") });

export const review = agentTask("review", { agent: "editor", instructions: "Review report.md." });
`,
  "editor.cjs": `const { readFileSync } = require("node:fs");

async function ask(content) {
  const body = JSON.stringify({ model: "editor", messages: [{ role: "user", content }] });
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
  return (await response.json()).choices[0].message.content;
}

ask(readFileSync(0, "utf8") + readFileSync("HOUSE.md", "utf8"))
  .then((rules) => ask("Apply " + rules + " to " + readFileSync("report.md", "utf8")))
  .then(console.log);
`,
  "flow.ts": `import { readdirSync, readFileSync } from "node:fs";
import { answer, digest, label, review, stamp } from "./tasks.ts";

export async function desk() {
  const units = readdirSync("tickets").map((name) => name.replace(".md", ""));
  const answers = await Promise.all(units.map(async (unit) => answer(unit, { label: await label(unit) })));
  await digest({ answers });
  await stamp();
  return { answers, verdict: await review(), report: readFileSync("report.md", "utf8") };
}
`,
};
