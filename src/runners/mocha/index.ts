/**
 * `mocha --require flowtape/mocha`. Root hooks would not do: they cannot put a test in a scope, nor fail it without
 * stopping its suite. So this wraps methods of the Mocha that is running.
 */

import { badOptions } from "../../core/errors.ts";
import { intercept } from "../../http/intercept/intercept.ts";
import { patch } from "../../http/patch.ts";
import { sealIfReplaying } from "../../run/owners/test/early-seal.ts";
import { MochaFiles } from "./files.ts";
import { loadedModule } from "./flags.ts";
import type { MochaModule, Runner } from "./mocha-types.ts";
import { TapedRun } from "./taped-run.ts";

const Mocha = runningMocha();
const files = new MochaFiles();
let run: TapedRun | undefined;

intercept();
// For the modules that Mocha requires after this one, and for its global fixtures.
sealIfReplaying();

patch(Mocha.prototype, "loadFilesAsync", (load) => {
  return async function (...args) {
    const all = this.files;
    try {
      for (const path of all) {
        this.files = [path];
        await files.load(path, this.suite, () => load.apply(this, args));
      }
    } finally {
      this.files = all;
    }
  };
});

const runner = Mocha.Runner.prototype;
patch(runner, "run", (start) => {
  return function (...args) {
    run = new TapedRun(this, files, Mocha);
    return start.apply(this, args);
  };
});
patch(runner, "runSuite", (runSuite) => {
  return function (suite, done) {
    if (!suite.root || !run) return runSuite.call(this, suite, done);
    run.runRoot((ended) => runSuite.call(this, suite, ended), done);
  };
});
patch(runner, "hookDown", (runHooks) => {
  return function (this: Runner, name, done) {
    const next = () => runHooks.call(this, name, done);
    if (run) run.beginTry(next);
    else next();
  };
});
patch(runner, "hookUp", (runHooks) => {
  return function (this: Runner, name, done) {
    runHooks.call(this, name, (...args) => (run ? run.endTry(() => done(...args)) : done(...args)));
  };
});
patch(Mocha.Runnable.prototype, "run", (start) => {
  return function (done) {
    return run ? run.enter(this, (ended) => start.call(this, ended), done) : start.call(this, done);
  };
});

function runningMocha(): MochaModule {
  const found = loadedModule(/[\\/]lib[\\/]mocha\.c?js$/, "Runner");
  if (found) return found as MochaModule;
  throw badOptions("flowtape/mocha was loaded outside Mocha", "run: mocha --require flowtape/mocha");
}
