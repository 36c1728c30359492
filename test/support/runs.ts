import { cpSync } from "node:fs";
import { runFlow, task } from "../../src/index.ts";
import { Project, temporaryDirectory } from "./project.ts";

/** A workspace in which flows run in this process. Every flow is named `demo`, so its deck is `tapes/demo`. */
export function createWorkspace(files = {}) {
  return new Runs(temporaryDirectory()).write(files);
}

class Runs extends Project {
  run(flow, { kwargs, ...options } = {}) {
    return runFlow(flow, kwargs, { cwd: this.root, name: "demo", onEvent() {}, ...options });
  }

  record(flow, options) {
    return this.run(flow, { record: true, ...options });
  }

  replay(flow, options) {
    return this.run(flow, { replay: true, ...options });
  }

  recordMissing(flow, options) {
    return this.run(flow, { recordMissing: true, ...options });
  }

  /** Another workspace, which holds `files` and this one's decks. */
  elsewhere(files = {}) {
    const other = createWorkspace(files);
    cpSync(this.path("tapes"), other.path("tapes"), { recursive: true });
    return other;
  }

  tape(id) {
    return this.readJson(`tapes/demo/${id}.json`);
  }

  editTape(id, edit) {
    const tape = this.tape(id);
    edit(tape);
    return this.write({ [`tapes/demo/${id}.json`]: tape });
  }

  tapeIds() {
    const tapes = Object.keys(this.tree("tapes/demo")).filter((path) => /\/.*\.json$/.test(path));
    return tapes.map((path) => path.slice(0, -".json".length));
  }
}

/** A function task whose code is no part of its fingerprint. `runs` lists the key of each attempt that really ran. */
export function counted(kind, run, options = {}) {
  const runs = [];
  const declared = task(kind, {
    version: 1,
    ...options,
    run: (context) => {
      runs.push(context.key);
      return run(context, runs.length);
    },
  });
  return Object.assign(declared, { runs });
}

/** Calls `call` on each item, one after another. */
export async function inTurn(items, call) {
  const results = [];
  for (const item of items) results.push(await call(item));
  return results;
}

export function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export function fail(message, fields = {}) {
  throw Object.assign(new Error(message), fields);
}
