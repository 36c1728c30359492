import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/**
 * A `command` agent that is a real child process. It lives outside the workspace, and notes each launch there.
 *
 * Its script is a function, or the source of one, and so can use nothing from around it. It is given the fields of
 * `FLOWTAPE_CALL`, and `prompt`, `launch` (from 1), `fs`, `say(text)` and `cost(usd)`. What it returns is the output
 * where the task has a schema, and the final message otherwise.
 */
export class ScriptedAgent {
  #program;
  #log;

  constructor(directory, script = () => "done") {
    this.#program = join(directory, "agent.cjs");
    this.#log = join(directory, "launches.jsonl");
    this.settings = { type: "command", command: [process.execPath, this.#program] };
    this.script(script);
  }

  /** A config in which this is the default agent, named `scripted`. */
  config(rest = {}) {
    return {
      ...rest,
      agents: { scripted: this.settings, ...rest.agents },
      defaults: { agent: "scripted", ...rest.defaults },
    };
  }

  /** Replaces the script, which changes no fingerprint. */
  script(script) {
    const log = JSON.stringify(this.#log);
    writeFileSync(
      this.#program,
      `const fs = require("node:fs");
const call = { ...JSON.parse(fs.readFileSync(process.env.FLOWTAPE_CALL, "utf8")), prompt: fs.readFileSync(0, "utf8") };
fs.appendFileSync(${log}, JSON.stringify({ ...call, pid: process.pid }) + "\\n");
const launch = fs.readFileSync(${log}, "utf8").split("\\n").length - 1;
const cost = (costUsd) => fs.writeFileSync(call.usagePath, JSON.stringify({ costUsd }));
Promise.resolve((${script})({ ...call, launch, fs, say: console.log, cost })).then((value) => {
  if (value === undefined) return;
  if (call.outputSchema) fs.writeFileSync(call.outputPath, JSON.stringify(value));
  else console.log(value);
});
`,
    );
    return this;
  }

  /** Each launch so far: the call, with its `prompt` and `pid`. */
  get calls() {
    const lines = existsSync(this.#log) ? readFileSync(this.#log, "utf8").split("\n") : [];
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  }

  get launches() {
    return this.calls.length;
  }
}
