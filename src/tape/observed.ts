import { z } from "zod";
import { orNothing } from "../core/fallible.ts";
import { parseJson } from "../core/fs/typed-file.ts";
import type { Json } from "../core/json.ts";
import { type BlobSink, type BlobSource, hashSchema as hash, parseBlob } from "./blobs.ts";

/** A file that was looked for and not found, and one that was found and not read. Any other state is a content's hash. */
export const ABSENT = "absent";
export const PRESENT = "present";

/** Joins the globs of one listing into its key. */
export const GLOB_SEPARATOR = " | ";

/** A tape with more files than this keeps them in a blob, so that its diff stays readable. */
const MOST_INLINE_FILES = 40;

const filesSchema = z.record(z.string(), z.union([hash, z.literal(ABSENT), z.literal(PRESENT)]));

const searchSchema = z.strictObject({
  /** The files that it looks into. */
  globs: z.array(z.string()),
  /** A JavaScript regular expression. Empty where every line counts. */
  pattern: z.string().refine((source) => orNothing(() => new RegExp(source)), "not a regular expression"),
  ignoreCase: z.boolean(),
  /** All lines count of a file in which it finds one. */
  wholeFiles: z.literal(true).optional(),
  /** By path: the hash of the lines that it found, or `PRESENT` where any will do. */
  files: filesSchema.optional(),
  filesBlob: hash.optional(),
});

export type SearchQuery = Omit<z.infer<typeof searchSchema>, "files" | "filesBlob">;

const DEPENDENCY_KINDS = [
  "variable",
  "dotenv",
  "dotenvAdditions",
  "ignoredFile",
  "ignoredListing",
  "outsideFile",
  "agentVariables",
  "package",
  "value",
  "kwargs",
  "output",
  "keyOrder",
] as const;

const dependencySchema = z.strictObject({
  kind: z.enum(DEPENDENCY_KINDS),
  name: z.string(),
  /** Where the name is looked up: a variable's dotenv file, or the folder of the code that imports a package. */
  from: z.string().optional(),
  /** A package's version. For every other kind a hash, `ABSENT` or `PRESENT`. */
  state: z.string(),
});

/** Something that a task used, and that is compared by one short text. */
export type Dependency = z.infer<typeof dependencySchema>;

/** A file that changed while the task ran, so that any content will do. */
export const ANY = "any";

const workspaceFilesSchema = z.object({
  tracked: z.record(z.string(), z.string()),
  untracked: z.record(z.string(), z.string()),
});

/** By path: the start of a file's hash, or `ANY`. */
export type WorkspaceFiles = z.infer<typeof workspaceFilesSchema>;

/** What a task was seen to depend on, besides what its fingerprint holds. */
export const observedSchema = z.strictObject({
  /** The project's code that it reaches through imports. */
  code: z
    .strictObject({
      hash,
      /** The files that this code is in, for a reader. Past a dozen, only their number. */
      files: z.union([z.array(z.string()), z.int()]),
      /** Files that count whole, beyond what the declaration reaches: an agent's script, a nested flow. */
      whole: z.array(z.string()).optional(),
      /** A blob that lists each piece of the code, by which a difference is explained. */
      pieces: hash,
    })
    .optional(),
  /** By path, with line ends as LF. */
  files: filesSchema.optional(),
  /** A blob that holds `files`, where there are many. */
  filesBlob: hash.optional(),
  /** The hashes in `files` whose text the deck holds as a blob, so that a changed line can be shown. */
  texts: z.array(hash).optional(),
  /** By glob, the paths that it matched. For a long list, its hash. */
  listings: z.record(z.string(), z.union([z.array(z.string()), hash])).optional(),
  /** Its agent's searches. */
  searches: z.array(searchSchema).optional(),
  /** The value, where the requests or the output hold it anyway. Otherwise whether the variable was set. */
  variables: z.record(z.string(), z.union([z.string(), z.boolean()])).optional(),
  /** For a task that ran a program, which may have read any of it: by name, the hash of what the run had done before it. */
  earlier: z.record(z.string(), z.string()).optional(),
  /** How its agents were set up. */
  settings: z.record(z.string(), z.unknown() as z.ZodType<Json>).optional(),
  dependencies: z.array(dependencySchema).optional(),
  /** For a task whose reads cannot be seen: why not, and a blob with the state of every file in its workspace. */
  workspace: z.strictObject({ because: z.enum(["program", "import"]), files: hash }).optional(),
  /** Only in format 2: git-ignored files and settings that the task used, and whose hashes the tape lacks. */
  unshared: z.array(z.string()).optional(),
  /** What it really acted on, off the tape. `refresh` does not repeat such a task unless it is named. */
  untaped: z.array(z.string()).optional(),
});

export type Observed = z.infer<typeof observedSchema>;

const piecesSchema = z.array(z.object({ file: z.string(), name: z.string(), hash, text: z.string().optional() }));

/** One declaration or statement. `text` is there if it is short. */
export type StoredPiece = z.infer<typeof piecesSchema>[number];

export function observedBlobs(observed: Observed | undefined): (string | undefined)[] {
  const { code, filesBlob, workspace, texts = [], searches = [] } = observed ?? {};
  return [code?.pieces, filesBlob, workspace?.files, ...texts, ...searches.map((search) => search.filesBlob)];
}

export function storedFiles(files: Record<string, string>, blobs: BlobSink): Pick<Observed, "files" | "filesBlob"> {
  const { length } = Object.keys(files);
  if (length === 0) return {};
  return length > MOST_INLINE_FILES ? { filesBlob: blobs.put(JSON.stringify(files)) } : { files };
}

/** Throws a `FlowtapeError` when the blob is missing or damaged, as does `observedPieces`. */
export function observedFiles({ files = {}, filesBlob }: Observed, blobs: BlobSource): Record<string, string> {
  return filesBlob === undefined ? files : readBlob(filesBlob, filesSchema, blobs);
}

export function observedPieces({ code }: Observed, blobs: BlobSource): StoredPiece[] {
  return code ? readBlob(code.pieces, piecesSchema, blobs) : [];
}

export function workspaceFiles(blob: string, blobs: BlobSource): WorkspaceFiles {
  return readBlob(blob, workspaceFilesSchema, blobs);
}

function readBlob<T>(blob: string, schema: z.ZodType<T>, blobs: BlobSource): T {
  return parseBlob(blob, blobs, "a list of dependencies", (text) => schema.parse(parseJson(text)));
}
