import { readFileSync } from "node:fs";
import { dirname, isAbsolute, join, posix, relative } from "node:path";
import type { AgentType } from "../../core/config/agent-config.ts";
import { orNothing } from "../../core/fallible.ts";
import { ancestorsOf, escapeGlob, pathWithin, toPosix } from "../../core/fs/paths.ts";
import { fromRepositoryRoot } from "../../core/fs/repository-root.ts";
import { decodeText } from "../../core/fs/typed-file.ts";
import { fields, strings } from "../launch/loose-json.ts";
import { type AgentSettings, isGemini } from "../launch/settings.ts";
import { readSettings } from "../launch/user-files.ts";
import { absolutePath, expandGlob, isFile, reportedPath, splitGlob } from "./workspace-paths.ts";

interface Unasked {
  /** The names of the program's instruction files, in any folder from which it loads them. */
  names: string[];
  /** What else it loads from the workspace: settings, rules, skills and the like. */
  globs: string[];
  /** How far above the workspace it looks for `names`. */
  above?: "repository" | "root";
  /** What it also loads from each folder above the workspace, as far as the repository's root. */
  globsAbove?: string[];
  /** Whether it loads `names` from the folders of a file that it reads. */
  nested?: boolean;
  /** Whether `@path` in an instruction file includes another file. */
  imports?: boolean;
}

const GEMINI: Unasked = {
  names: ["GEMINI.md"],
  globs: [
    ".gemini/settings.json",
    ".gemini/{agents,commands,policies,skills}/**",
    ".agents/skills/**",
    ".geminiignore",
  ],
  above: "repository",
  imports: true,
};

const CODEX_GLOBS = [".codex/{config.toml,hooks.json}", ".codex/{agents,rules,skills}/**", ".agents/skills/**"];
const OPENCODE_GLOBS = [
  "opencode.{json,jsonc}",
  ".opencode/opencode.{json,jsonc}",
  ".opencode/{agent,agents,command,commands,mode,modes,plugin,plugins,skill,skills,tool,tools}/**",
];

/** omp also loads what a project keeps for other agents and editors. */
const OMP_GLOBS = [
  ".{omp,agent,agents}/**",
  ".{claude,codex,cursor,gemini,opencode,windsurf}/*.{md,json,jsonc,toml}",
  ".{claude,codex,cursor,gemini,opencode,windsurf}/{agents,commands,extensions,hooks,plugins,prompts,rules,skills,tools}/**",
  ".github/{copilot-instructions.md,instructions/**,prompts/**,skills/**}",
  "{.clinerules,.clinerules/**,.cursorrules,.windsurfrules}",
  "{mcp.json,.mcp.json,.vscode/mcp.json,opencode.json,opencode.jsonc}",
];

const UNASKED: Record<AgentType, Unasked> = {
  claude: {
    names: ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"],
    globs: [".claude/settings.json", ".claude/{agents,commands,output-styles,rules,skills}/**"],
    globsAbove: [".claude/{agents,commands,output-styles,skills}/**"],
    nested: true,
    imports: true,
  },
  codex: {
    names: ["AGENTS.md", "AGENTS.override.md"],
    globs: CODEX_GLOBS,
    globsAbove: CODEX_GLOBS,
    above: "repository",
  },
  opencode: {
    names: ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"],
    globs: OPENCODE_GLOBS,
    globsAbove: OPENCODE_GLOBS,
    above: "repository",
    nested: true,
  },
  pi: {
    names: ["AGENTS.md", "CLAUDE.md"],
    globs: [
      ".pi/{settings.json,SYSTEM.md,APPEND_SYSTEM.md}",
      ".pi/{extensions,prompts,skills}/**",
      ".agents/skills/**",
    ],
    above: "root",
  },
  omp: {
    names: ["AGENTS.md", "CLAUDE.md", ".omp/AGENTS.md"],
    // Its prompt names the instruction files of the folders below.
    globs: [...OMP_GLOBS, "**/AGENTS.md"],
    globsAbove: OMP_GLOBS,
    above: "root",
    imports: true,
  },
  acp: { names: ["AGENTS.md", "CLAUDE.md", "GEMINI.md"], globs: [".agents/skills/**"], nested: true, imports: true },
  command: { names: [], globs: [] },
};

interface InstructionFiles {
  /** Relative to the workspace. */
  globs: string[];
  files: string[];
  blindSpots: string[];
}

/** What the agent reads without being asked, whether or not it exists. */
export function instructionFiles(settings: AgentSettings, cwd: string): InstructionFiles {
  const gemini = settings.type === "acp" && isGemini(settings.command);
  const unasked = gemini ? GEMINI : UNASKED[settings.type];
  const names = [...unasked.names, ...(gemini ? geminiContextNames(cwd) : [])];
  const globs = [...names.map(escapeGlob), ...unasked.globs];
  const inRepository = fromRepositoryRoot(cwd).reverse();
  for (let levels = 1; levels < inRepository.length; levels++)
    globs.push(...(unasked.globsAbove ?? []).map((glob) => "../".repeat(levels) + glob));
  const own = names.map((name) => join(cwd, name));
  const above = foldersAbove(cwd, unasked.above).flatMap((folder) => names.map((name) => join(folder, name)));
  // Above the repository, a path that holds nothing differs from machine to machine and says nothing about the project.
  const files = unasked.above === "root" ? above.filter(isFile) : above;
  const rules = settings.type === "claude" ? expandGlob(join(cwd, ".claude", "rules"), "**/*.md") : [];
  if (unasked.imports) files.push(...importedBy([...own, ...files, ...rules]));

  if (settings.type === "codex") files.push(...inRepository.flatMap(codexInstructions));

  const blindSpots = settings.type === "acp" && !gemini ? [`${settings.name} may load instructions of its own`] : [];
  const entries = settings.type === "opencode" ? inRepository.flatMap(opencodeInstructions) : [];
  for (const entry of new Set(entries)) {
    if (/^https?:/.test(entry)) blindSpots.push("loaded instructions from the web");
    // opencode looks for a relative entry from the workspace upwards, whichever config lists it.
    else for (const from of inRepository) addEntry(entry, from, cwd, { globs, files, blindSpots });
  }
  return {
    globs: [...new Set(globs)],
    files: [...new Set(files.map((path) => reportedPath(cwd, path)))],
    blindSpots: [...new Set(blindSpots)],
  };
}

/** Adds a path or a glob, as it is read in the folder `from`. */
function addEntry(entry: string, from: string, cwd: string, { globs, files, blindSpots }: InstructionFiles): void {
  const { folder, glob } = splitGlob(from, entry);
  if (!glob) files.push(folder);
  else if (pathWithin(fromRepositoryRoot(cwd)[0] ?? cwd, folder) !== undefined)
    globs.push(posix.join(escapeGlob(toPosix(relative(cwd, folder))), glob));
  else {
    files.push(...expandGlob(folder, glob).filter(isFile));
    blindSpots.push(`would load a new file that matches \`${entry}\``);
  }
}

/** The absolute paths, present or not, of the instructions that the agent loads on reading these workspace files. */
export function nestedInstructions(type: AgentType, cwd: string, read: readonly string[]): string[] {
  const { names, nested, imports } = UNASKED[type];
  if (!nested) return [];
  const folders = [...new Set(read.flatMap((path) => (isAbsolute(path) ? [] : ancestorsOf(path).slice(1))))];
  const files = folders.flatMap((folder) => [
    ...names.map((name) => join(cwd, folder, name)),
    ...(type === "claude" ? expandGlob(join(cwd, folder, ".claude"), "{rules/**/*.md,skills/*/SKILL.md}") : []),
  ]);
  return imports ? [...files, ...importedBy(files)] : files;
}

/** The paths that Markdown names as `@path`, outside code. */
export function mentionedPaths(markdown: string): string[] {
  const prose = markdown.replace(/^ *(```|~~~).*?^ *\1|`[^`\n]*`/gms, " ");
  return [...prose.matchAll(/(?<=^|[\s(*_])@(?:"([^"\n]+)"|((?:\\ |[^\s#*])+))/g)].map(
    ([, quoted, bare = ""]) => quoted ?? bare.replaceAll("\\ ", " ").replace(/[.,;:!?)]+$/, ""),
  );
}

/** All that the files import, at any depth. An absent path counts only if it has an extension, unlike `@someone`. */
function importedBy(files: readonly string[]): string[] {
  const found = new Set(files);
  for (const file of found) {
    for (const mention of mentionedPaths(textIn(file))) {
      const path = absolutePath(dirname(file), mention);
      if (isFile(path) || /\.[a-z]\w*$/i.test(mention)) found.add(path);
    }
  }
  return [...found].filter((path) => !files.includes(path));
}

function textIn(path: string): string {
  return (isFile(path) && orNothing(() => decodeText(readFileSync(path)))) || "";
}

function foldersAbove(cwd: string, reach: Unasked["above"]): string[] {
  if (reach === "repository") return fromRepositoryRoot(cwd).reverse().slice(1);
  const parent = dirname(cwd);
  return reach === "root" && parent !== cwd ? [parent, ...foldersAbove(parent, reach)] : [];
}

function geminiContextNames(cwd: string): string[] {
  return strings(fields(orNothing(() => readSettings(join(cwd, ".gemini", "settings.json")))?.context).fileName);
}

/** The files that a folder's Codex config names, such as its `model_instructions_file`. They are relative to that config. */
function codexInstructions(folder: string): string[] {
  const home = join(folder, ".codex");
  const named = textIn(join(home, "config.toml")).matchAll(/^[^#\n]*?\b\w+_file\s*=\s*(["'])(.+?)\1/gm);
  return [...named].map(([, , path = ""]) => absolutePath(home, path));
}

/** The paths, globs and URLs that the project's config lists as `instructions`, or includes with `{file:…}`. */
function opencodeInstructions(cwd: string): string[] {
  return ["", ".opencode/"].flatMap((folder) =>
    ["opencode.json", "opencode.jsonc"].flatMap((name) => {
      const config = orNothing(() => readSettings(join(cwd, folder, name))) ?? {};
      const included = JSON.stringify(config.agent ?? {}).match(/(?<=\{file:)[^}]+/g) ?? [];
      return [...strings(config.instructions), ...included.map((path) => (/^[~/]/.test(path) ? path : folder + path))];
    }),
  );
}
