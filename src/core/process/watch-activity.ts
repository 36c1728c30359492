import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { ACCESSES, CHANGES, opensToWrite } from "../fs/file-calls.ts";
import { isInstalled } from "../load/own-files.ts";
import { processWide } from "../scope.ts";
import { activityListener, askGuards, tellListener, unobserved } from "./activity.ts";
import { type Around, cwdOf, type NodeCall, pathOf, wrap } from "./node-call.ts";
import { watchStarts } from "./starts.ts";

/** Wraps Node's functions, once in a process. The wrappers stay, and do nothing for code that has no listener or guard. */
export function watchActivity(): void {
  processWide("activity.watching", () => {
    for (const name of Object.keys({ ...ACCESSES, ...CHANGES }))
      wrapFileCalls(name, (call) => reportFileCall(name, call));
    wrapFileCalls("glob", reportGlob);
    wrap(process, "loadEnvFile", reportEnvFile);
    watchStarts();
    process.on("worker", () => activityListener()?.worker?.());
    syncBuiltinESMExports();
    return true;
  });
}

function wrapFileCalls(name: string, report: (call: NodeCall) => void): void {
  const around: Around = (call, proceed) => {
    report(call);
    // The functions of `fs` call each other. Where the user has wrapped them too, an inner call would look like theirs.
    return call.isKnownAsOwn ? unobserved(proceed) : proceed();
  };
  wrap(fs, name, around);
  wrap(fs, `${name}Sync`, around);
  wrap(fs.promises, name, around);
}

function reportFileCall(name: string, call: NodeCall): void {
  const { args } = call;
  const changes = CHANGES[name];
  if (changes && (name !== "open" || opensToWrite(args[1]))) {
    askGuards(call, (guard) => {
      for (const [index, kind] of changes.entries()) {
        const path = kind && pathOf(args[index]);
        if (kind && path !== undefined) guard.write?.(path, kind);
      }
    });
  }
  tellListener((listener) => {
    for (const [index, access] of ACCESSES[name]?.(args[1], args[2]).entries() ?? []) {
      const path = pathOf(args[index]);
      if (access && path !== undefined && !isInstalled(path) && call.caller) listener.file(access, path, call.caller);
    }
  });
}

function reportGlob(call: NodeCall): void {
  const [patterns, options] = call.args;
  tellListener((listener) => call.caller && listener.glob?.([patterns].flat().map(String), cwdOf(options)));
}

const reportEnvFile: Around = (call, proceed) => {
  const [path = ".env"] = call.args;
  tellListener(
    (listener) => call.caller && listener.file("read", pathOf(path) ?? "", { ...call.caller, isPackage: true }),
  );
  return proceed();
};
