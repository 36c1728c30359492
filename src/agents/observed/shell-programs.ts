import { basename, join } from "node:path";
import { argumentsOf, type Invocation } from "./invocation.ts";
import { readSearch } from "./search-programs.ts";
import { absolutePath, isFolder } from "./workspace-paths.ts";

/** Programs that read no file of the project. */
const HARMLESS = new Set(
  ": true false echo printf pwd sleep mkdir exit set export which tr basename dirname".split(" "),
);

/** Programs that read the files that they are given, each with its options that take a value. */
const READERS = new Map(
  Object.entries({
    cat: "",
    tac: "",
    wc: "",
    cmp: "",
    file: "",
    md5sum: "",
    sha256sum: "",
    head: "n c",
    tail: "n c",
    nl: "b w s v n i",
    cut: "d f c b",
    sort: "k t",
    uniq: "f s w",
    diff: "U C",
    stat: "c",
  }),
);

/** Notes what an everyday program does. Returns false for a program, or a use of one, that is not understood. */
export function readProgram(program: string, run: Invocation): boolean {
  if (HARMLESS.has(program)) return true;
  if (/^([ef]?grep|rg)$/.test(program)) return readSearch(program, run);
  if (program === "git") {
    const [command, ...args] = run.args.slice(run.args[0] === "--no-pager" ? 1 : 0);
    return command === "grep" && readSearch(program, { ...run, args });
  }
  if (program === "cp" || program === "mv") return readCopy(program, run);
  if (program === "sed") return readSed(run);
  if (program === "find") return readFind(run);
  if (!READERS.has(program)) return readListing(program, run) || readWriting(program, run);
  const { paths, has } = argumentsOf(run, READERS.get(program));
  if (paths.some(isFolder) || (program === "sort" && has("o output"))) return false;
  paths.forEach(run.read);
  return true;
}

function readListing(program: string, run: Invocation): boolean {
  const { log, args, directory } = run;
  if (program === "ls" || program === "tree") {
    const { paths, has } = argumentsOf(run, program === "tree" ? "L I P" : "");
    const glob = program === "tree" || has("R recursive") ? "**" : "*";
    for (const path of paths.length > 0 ? paths : [directory]) log.look(path, glob);
  } else if (program === "test" || program === "[") {
    const tested = args.filter((_, index) => /^-[defrswxL]$/.test(args[index - 1] ?? ""));
    for (const name of tested) log.look(absolutePath(directory, name));
  } else return false;
  return true;
}

function readWriting(program: string, run: Invocation): boolean {
  const { paths, has } = argumentsOf(run);
  if (program === "touch" || (program === "tee" && has("a append"))) for (const path of paths) run.log.read(path);
  else if (program === "tee" || (program === "rm" && !has("r R recursive"))) paths.forEach(run.write);
  else return false;
  return true;
}

function readCopy(program: string, run: Invocation): boolean {
  const { paths, has } = argumentsOf(run);
  const sources = paths.slice(0, -1);
  const target = paths.at(-1);
  const isPlain = !has("r R a t n u") && !run.args.some((arg) => /^--./.test(arg));
  if (target === undefined || !isPlain) return false;
  for (const source of sources) {
    const copy = isFolder(target) ? join(target, basename(source)) : target;
    if (isFolder(copy)) return false;
    run.read(source);
    run.write(copy);
    if (program === "mv") run.write(source);
  }
  return true;
}

function readSed(run: Invocation): boolean {
  const { operands, paths, has } = argumentsOf(run, "e expression");
  const isNamed = has("e expression");
  const scripts = isNamed ? run.args : operands.slice(0, 1);
  // These commands of a script read, write or run something else.
  if (has("f file") || scripts.some((script) => /(^|[;{\d$/])\s*[rRwWe] /.test(script))) return false;
  paths.slice(isNamed ? 0 : 1).forEach(run.read);
  return true;
}

function readFind({ log, args, directory }: Invocation): boolean {
  if (args.some((arg) => /^-(exec|ok|delete|fprint|fls|newer|[acm](time|min)|size|empty|[HLP]$)/.test(arg)))
    return false;
  const end = args.findIndex((arg) => /^[-(!]/.test(arg));
  const roots = end === -1 ? args : args.slice(0, end);
  const value = (option: string) => (args.includes(option) ? args[args.indexOf(option) + 1] : undefined);
  const isOneName = !args.some((arg) => /^(-o|-or|-not|!|,|-prune)$/.test(arg));
  const name = (isOneName && value("-name")) || "*";
  for (const root of roots.length > 0 ? roots : ["."]) {
    log.look(absolutePath(directory, root), value("-maxdepth") === "1" ? name : `**/${name}`);
  }
  return true;
}
