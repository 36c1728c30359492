import { createRequire } from "node:module";
import { flagsIn, nameOf, nodeFlags, oneValue, portable, without } from "../started-with.ts";

/** Hands the flags on to Mocha's workers, which have a command line of their own. */
const VARIABLE = "FLOWTAPE_MOCHA_FLAGS";
const FILTER = /^([fgi]|f?grep|invert)$/;
/** The flags that choose tests, or say how one run is spread, watched or reported. */
const OF_ONE_RUN = /^([bcCfgijOpRw]|bail|colors?|dry-run|f?grep|invert|jobs|parallel|reporter.*|spec|watch.*)$/;

/** https://github.com/mochajs/mocha/blob/v10.8.2/lib/cli/run-option-metadata.js */
interface OptionMetadata {
  types: { boolean: string[] };
  aliases: Record<string, string[]>;
}

/** The flags that load and run a file as this run does, and those by which it leaves tests out. */
export function mochaFlags(): { kept: string[]; filter: string[] } {
  const inherited = process.env.MOCHA_WORKER_ID && process.env[VARIABLE];
  if (inherited) return JSON.parse(inherited);
  const metadata = loadedModule(/[\\/]lib[\\/]cli[\\/]run-option-metadata\.c?js$/, "types") as
    | OptionMetadata
    | undefined;
  const switches = metadata?.types.boolean.flatMap((name) => [name, ...(metadata.aliases[name] ?? [])]) ?? [];
  const isValue = oneValue((name) => switches.includes(name));
  const flags = flagsIn(metadata ? process.argv.slice(2) : [], isValue);
  // Mocha takes Node's flags too, and starts itself again with them.
  const kept = portable([...nodeFlags(), ...without(OF_ONE_RUN, flags)], process.cwd(), process.cwd());
  if (!kept.some((word) => word.endsWith("flowtape/mocha"))) kept.unshift("--require", "flowtape/mocha");
  const found = { kept, filter: flags.filter((flag) => FILTER.test(nameOf(flag))).flat() };
  process.env[VARIABLE] = JSON.stringify(found);
  return found;
}

/** A module of the running Mocha that exports `name`. Under pnpm, or if Mocha is global, flowtape could not import it. */
export function loadedModule(path: RegExp, name: string): unknown {
  const loaded = Object.entries(createRequire(import.meta.url).cache);
  return loaded.find(([file, module]) => path.test(file) && module?.exports[name])?.[1]?.exports;
}
