/**
 * A month of edits, in order. Each is its title, whether it is meant to change what a live run does, and the edit.
 * `replace` changes the first match in a file, `env` is the shell's, and `flowtape` runs a command in the project.
 */
const real = (title, edit) => ({ title, isReal: true, edit });
const harmless = (title, edit) => ({ title, isReal: false, edit });

export const EDITS = [
  harmless("write in the README", (p) => p.write("README.md", "# Help desk\n\nIt answers tickets.\n")),
  real("reword the last prompt of a task", (p) => p.replace("prompts.ts", "Polish in a", "Rewrite in a")),
  harmless("comment a helper", (p) => p.replace("llm.ts", "export async", "/** One request. */\nexport async")),
  real("edit a Markdown prompt", (p) => p.write("prompts/reply.md", "Reply to this ticket, kindly.\n")),
  harmless("change a helper's quotes", (p) => p.replace("llm.ts", /"/g, "'")),
  real("edit one ticket", (p) => p.write("tickets/login.md", "I cannot log in since Tuesday.\n")),
  harmless("edit an unused prompt", (p) => p.replace("prompts.ts", "Say sorry.", "Apologise.")),
  real("add a label, which changes no answer", (p) => p.replace("prompts.ts", '"billing"]', '"billing", "other"]')),
  harmless("build a prompt in another way", (p) =>
    p.replace(
      "prompts.ts",
      '"Plan an answer to " + ticket + " from " + faq',
      '["Plan an answer to", ticket, "from", faq].join(" ")',
    ),
  ),
  real("add a file to a listed folder", (p) => p.write("faq/shipping.md", "We ship on Fridays.\n")),
  harmless("add a blank line that the task trims", (p) => p.write("faq/refunds.md", "A refund takes five days.\n\n")),
  real("change the model in a JSON file", (p) => p.replace("settings.json", "small", "large")),
  harmless("format that file", (p) => p.write("settings.json", '{\n  "temperature": 0,\n  "model": "large"\n}\n')),
  real("set a variable", (p) => Object.assign(p.env, { TONE: "warm" })),
  harmless("set a variable that nothing reads", (p) => Object.assign(p.env, { EDITOR_THEME: "dark" })),
  real("edit a prompt that a module reads as it loads", (p) => p.write("prompts/digest.md", "Sum up the week.\n")),
  harmless("reword an error message", (p) => p.replace("llm.ts", "the model said", "the provider said")),
  real("create a file that a task looked for", (p) => p.write("signature.md", "The desk\n")),
  harmless("move a module", (p) => {
    p.move("lib/text.ts", "lib/strings/text.ts");
    p.replace("lib/index.ts", "./text.ts", "./strings/text.ts");
  }),
  real("edit a class that formats the report", (p) => p.replace("lib/report.ts", '"- "', '"* "')),
  harmless("rename a local variable", (p) => p.replace("tasks.ts", /\bsteps\b/g, "outline")),
  real("add a ticket", (p) => p.write("tickets/invoice.md", "Where is my invoice?\n")),
  harmless("annotate types", (p) => p.replace("prompts.ts", "LABELS =", "LABELS: readonly string[] =")),
  real("edit the agent's house rules", (p) => p.write("HOUSE.md", "Use short, plain sentences.\n")),
  harmless("comment the agent's script", (p) =>
    p.replace("editor.cjs", "async function", "// One request.\nasync function"),
  ),
  real("edit the second prompt in the agent's script", (p) => p.replace("editor.cjs", '"Apply "', '"Now apply "')),
  harmless("raise a limit that nothing reaches", (p) => p.replace("lib/strings/text.ts", "200", "400")),
  real("lower it, so that it cuts one ticket", (p) => p.replace("lib/strings/text.ts", "400", "25")),
  harmless("rename a kind", (p) => {
    p.replace("tasks.ts", '"triage"', '"sort"');
    return p.flowtape("mv", "tapes/desk", "--kind", "triage", "--to", "sort");
  }),
  real("edit the prompt of a nested task", (p) => p.replace("tasks.ts", "Give a title to", "Find a title for")),
  harmless("move a function to a new module", (p) => {
    const polish = /^export const polish.*\n/m;
    p.write("tone.ts", polish.exec(p.read("prompts.ts"))[0]);
    p.replace("prompts.ts", polish, 'export { polish } from "./tone.ts";\n');
  }),
  real("change that variable", (p) => Object.assign(p.env, { TONE: "brisk" })),
  harmless("widen a task's changes", (p) => p.replace("tasks.ts", '["report.md"]', '["report.md", "charts/**"]')),
  real("change the line that a task appends", (p) => p.replace("tasks.ts", "Sent by the desk.", "Sent by the team.")),
  harmless("add a setting that nothing uses", (p) => p.replace("settings.json", "{", '{\n  "owner": "support",')),
  real("ask one more thing in a task", (p) =>
    p.replace(
      "tasks.ts",
      "report.add(summary);",
      'report.add(summary);\n    report.add(await ask("List the risks in " + summary));',
    ),
  ),
  harmless("ask two things in the other order", (p) => {
    p.replace(
      "tasks.ts",
      "const report =",
      'const risks = await ask("List the risks in " + summary);\n    const report =',
    );
    p.replace("tasks.ts", 'report.add(await ask("List the risks in " + summary));', "report.add(risks);");
  }),
  real("delete a file from the listed folder", (p) => p.remove("faq/passwords.md")),
  harmless("rename a file there, keeping its place", (p) => p.move("faq/shipping.md", "faq/shipments.md")),
  real("drop a request", (p) => p.replace("tasks.ts", /await ask\("List the risks.*;/, '"No risks.";')),
  harmless("save a prompt with CRLF", (p) => p.replace("prompts/reply.md", "\n", "\r\n")),
  real("edit the system prompt", (p) => p.replace("llm.ts", "a help desk", "a busy help desk")),
  real("delete a ticket", (p) => p.remove("tickets/refund.md")),
  real("edit the agent's instructions", (p) => p.replace("tasks.ts", "Review report.md.", "Proofread report.md.")),
];
