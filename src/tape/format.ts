import { z } from "zod";
import { isObject, type Json, type JsonObject } from "../core/json.ts";
import { STOPS } from "../core/types/task-result.ts";
import { usageSchema } from "../core/types/usage-schema.ts";
import { hashSchema as hash } from "./blobs.ts";
import { HTTP_URL, VARIABLE_NAME } from "./environment.ts";
import { exchangesSchema } from "./exchanges/format.ts";
import { gitRecordSchema } from "./git-record.ts";
import { observedSchema } from "./observed.ts";

/** The format that is written. Every earlier one is still read. */
export const FORMAT = 3;
export const formatSchema = z.literal([1, 2, FORMAT]);

export const pathSchema = z.string().refine((text) => !text.includes("\0"), "a path cannot hold a NUL");
const date = z.iso.datetime({ offset: true });
// These pass a value through untouched, where z.json() and z.record() would copy it and drop a `__proto__` key.
const json = z.unknown() as z.ZodType<Json>;
const jsonObject = z.unknown().refine(isObject, "expected an object").meta({ type: "object" }) as z.ZodType<JsonObject>;

/** Permissions in octal, such as `600`, where they are not the ordinary ones. */
const mode = z
  .string()
  .regex(/^[0-7]{3}$/, "not a file mode of three octal digits")
  .optional();

const fileStateSchema = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("file"),
    hash,
    size: z.int().nonnegative(),
    executable: z.literal(true).optional(),
    mode,
    /** For text with CRLF: its hash with LF, by which a checkout on another system is recognised. */
    lfHash: hash.optional(),
    /** Why the deck does not hold the content. */
    hashOnly: z.enum(["size", "secret"]).optional(),
  }),
  z.strictObject({ type: z.literal("symlink"), target: pathSchema }),
  z.strictObject({ type: z.literal("directory"), mode }),
]);

const fileChangeSchema = z.strictObject({
  path: z.string().min(1),
  before: fileStateSchema.nullable(),
  after: fileStateSchema.nullable(),
});

export type FileState = z.infer<typeof fileStateSchema>;
/** `null` is an absent path. */
export type FileChange = z.infer<typeof fileChangeSchema>;

const unkeptSchema = z.strictObject({
  path: z.string().min(1),
  why: z.enum(["ignored", "untraced", "unstorable", "outside"]),
});

/** A file or a folder that changed while an attempt ran, and that a replay does not bring back. */
export type UnkeptChange = z.infer<typeof unkeptSchema>;

const storedErrorSchema = z.strictObject({
  name: z.string(),
  message: z.string(),
  code: z.union([z.string(), z.number()]).optional(),
  /** Its other fields, as one value. */
  fields: json.optional(),
  /** The paths of the fields that a tape cannot hold. */
  omitted: z.array(z.array(z.string())).optional(),
  /** The fields that `Object.keys` does not list. */
  hidden: z.array(z.string()).optional(),
  /** Its class, then those that this extends. Absent where `name` tells them, and before format 3. */
  classes: z
    .array(
      z.strictObject({
        name: z.string(),
        /** `npm:NAME`, `node` or a file; empty if not known. Absent for a built-in class. */
        from: z.string().optional(),
        methods: z.array(z.string()).optional(),
        /** It does not inherit the static members of `Error`, as a class in the style of ES5 does not. */
        detached: z.literal(true).optional(),
      }),
    )
    .optional(),
  /** What was thrown, where that was plain data. */
  value: json.optional(),
});

export type StoredError = z.infer<typeof storedErrorSchema>;

/** `tasks` is filled in by `tapeSchema`, since a type cannot be inferred from a schema that holds itself. */
const flatAttemptSchema = z.strictObject({
  stop: z.enum(STOPS),
  reason: z.string().optional(),
  /** The task's output, as `encodeValue` stores it. Absent for `undefined`. */
  output: json.optional(),
  /** Stands in an ok attempt whose output is `undefined`, so that a deleted `output` is noticed. From format 3. */
  noOutput: z.literal(true).optional(),
  /** `causes` are its `cause`, the `cause` of that, and so on. */
  error: storedErrorSchema.extend({ causes: z.array(storedErrorSchema).optional() }).optional(),
  /** False for a failure that is not retried: `retryOn` said no, or the key was refused. */
  retryable: z.literal(false).optional(),
  /** The names of the validators that refused the output, or `schema`, or `missing_output`. */
  failedChecks: z.array(z.string()).optional(),
  agent: z.string().optional(),
  model: z.string().optional(),
  /** The agent's final message. */
  message: z.string().optional(),
  /** The problems that the agent was asked to correct, one list for each round. */
  corrections: z.array(z.array(z.string())).optional(),
  /** The routes that were rate limited before the one that answered. */
  hops: z
    .array(z.strictObject({ agent: z.string(), model: z.string().optional(), reason: z.string().optional() }))
    .optional(),
  files: z.array(fileChangeSchema).optional(),
  unkept: z.array(unkeptSchema).optional(),
  git: gitRecordSchema.optional(),
  logs: z.array(z.strictObject({ name: z.string(), row: json })).optional(),
  saves: z.array(z.strictObject({ name: z.string(), value: json })).optional(),
  /** The tasks that were called inside this attempt, in finishing order. */
  tasks: z.array(z.never()).optional(),
  exchanges: exchangesSchema.optional(),
  /** The kinds of traffic that were being taped, beyond plain HTTP. Absent in format 1. See `CAPTURED_KINDS`. */
  captured: z.array(z.string()).optional(),
  /** The version of the agent's program, where it tells. */
  agentVersion: z.string().optional(),
  /** Why the agent's model traffic is not among the exchanges. */
  untaped: z.string().optional(),
  /** The paths that git ignored, or that were not committed, as the agent started. They do not count in its listings. */
  local: z
    .strictObject({ ignored: z.array(z.string()), uncommitted: z.array(z.string()) })
    .partial()
    .optional(),
  /** A blob of JSON lines, one transcript event each. */
  transcript: hash.optional(),
  /** What the attempt used, its nested `tasks` included. */
  usage: usageSchema.optional(),
  durationMs: z.number().nonnegative().optional(),
});

export interface Attempt extends Omit<z.infer<typeof flatAttemptSchema>, "tasks"> {
  tasks?: Tape[];
}

const lineageSchema = z.strictObject({
  run: z.string(),
  commit: z.string().nullable(),
  agent: z.string().nullable(),
  model: z.string().nullable(),
  date,
  /** The content hash of this tape, and of the one that it replaced. */
  hash,
  replaced: hash.nullable(),
});

/** Parsing also puts the keys in this order, which is the order on disk. */
const flatTapeSchema = z.strictObject({
  format: formatSchema,
  /** A `traffic` tape holds the exchanges that a flow's body, a test or a command made outside any task. */
  type: z.enum(["agent", "function", "traffic"]),
  kind: z.string().min(1),
  unit: z.string().nullable(),
  key: z.string(),
  /** The key without `~n`, where the call chose its own. On a later part of a command's tape, that tape's key. */
  family: z.string().optional(),
  /** The fork in which it ran, as in `outer/inner`. Its key starts with that. */
  fork: z.string().optional(),
  /** The test that called the task. */
  scope: z.string().optional(),
  fingerprint: z.string(),
  fingerprintVersion: z.int().positive(),
  /** When its oldest answer was given. */
  recordedAt: date,
  /** Its failure ended the recording, so the next recording goes on from its last good answer. */
  failed: z.literal(true).optional(),
  /** What `refresh` found though the tape looked fresh. `afterEdit` says that the files were not those of `workspaceHash`. */
  diverged: z.strictObject({ problem: z.string(), afterEdit: z.literal(true).optional() }).optional(),
  imported: z.strictObject({ run: z.string(), date }).optional(),
  accepted: z.array(z.strictObject({ reason: z.string(), fingerprint: z.string(), date })).optional(),
  lineage: lineageSchema.optional(),
  definition: jsonObject,
  params: jsonObject,
  inputs: jsonObject,
  /** What the task was seen to use. Absent under `observe: false`, and in format 1. */
  observed: observedSchema.optional(),
  /** What the task did that flowtape could not see into, such as "ran `npm test`". */
  blindSpots: z.array(z.string()).optional(),
  /** For a task that ran a program: one hash of the files that it started from. It never makes the tape stale. */
  workspaceHash: hash.optional(),
  attempts: z.array(flatAttemptSchema).min(1),
  /** On a test's traffic tape: the ids of its tasks' tapes, in finishing order. */
  order: z.array(z.string()).optional(),
  /**
   * The hashes of files that earlier recordings of this task wrote, or that a merge made of its own, so that a
   * workspace that still holds one is recognised.
   */
  superseded: z.array(z.strictObject({ path: z.string(), hash })).optional(),
  /** Likewise for the commits of earlier recordings, by `commitIdentity`. */
  supersededCommits: z.array(hash).optional(),
  partHashes: z.strictObject({ definition: hash, params: hash, inputs: hash }),
  sourceText: z.record(z.string(), z.array(z.string())).optional(),
});

export interface Tape extends Omit<z.infer<typeof flatTapeSchema>, "attempts"> {
  attempts: Attempt[];
}

/** Before format 3, only an agent's attempt was sure to have one. */
function lacksOutput({ format, type }: Tape, { stop, output, noOutput }: Attempt): boolean {
  if (stop !== "completed" || output !== undefined || noOutput) return false;
  return type === "agent" || (type === "function" && format >= 3);
}

/** Attempts of any format, as today's format holds them. */
export function withOutputMarks(attempts: readonly Attempt[]): Attempt[] {
  return attempts.map((attempt) =>
    attempt.stop === "completed" && attempt.output === undefined ? { ...attempt, noOutput: true } : attempt,
  );
}

const attemptSchema = flatAttemptSchema.extend({ tasks: z.array(z.lazy(() => tapeSchema)).optional() });

export const tapeSchema: z.ZodType<Tape> = flatTapeSchema
  .extend({ attempts: z.array(attemptSchema).min(1) })
  .refine((tape) => !tape.attempts.some((attempt) => lacksOutput(tape, attempt)), {
    path: ["attempts"],
    message: "an attempt that ended well has no output",
  });

const variableName = z.string().regex(VARIABLE_NAME, "not a variable's name");

export const environmentSchema = z.strictObject({
  /** The names of the keys that were set, and of the other secrets that requests held. */
  keys: z.array(variableName),
  urls: z.record(variableName, z.string().regex(HTTP_URL, "not an HTTP URL")),
});

export type DeckEnvironment = z.infer<typeof environmentSchema>;

export const manifestSchema = z.strictObject({
  format: formatSchema,
  /** What records this deck: one run of a flow, one test file, or one command. */
  type: z.enum(["flow", "test", "command"]),
  /** False from the start of a recording until its end. */
  complete: z.boolean(),
  /** The directory that the paths below are relative to, as a path from the deck. */
  root: pathSchema.optional(),
  run: z
    .strictObject({
      flow: z.string(),
      /** `file.ts:export` */
      entry: pathSchema.nullable(),
      kwargs: json.optional(),
      config: pathSchema.nullable(),
      /** A fixture directory, or `git:` and a commit. */
      workspace: pathSchema.nullable(),
      /** Whether the tasks' copy of the workspace is made a git repository with a local remote. */
      git: z.literal(true).optional(),
      /** From `--agent`: the agent of every agent task. */
      agent: z.string().optional(),
      /** Under a matrix: the model of every agent task. */
      model: z.string().optional(),
      /** How the recorded run ended. Absent until it has. */
      ok: z.boolean().optional(),
      /** It failed, and nobody asked to keep that failure. */
      failed: z.literal(true).optional(),
    })
    .optional(),
  /** What to run to record a test file's or a command's deck. */
  command: z.array(z.string()).optional(),
  /** What a replay sets. Absent before format 3, and in an imported deck. */
  environment: environmentSchema.optional(),
  /** The ids of the run's tapes, in finishing order. */
  order: z.array(z.string()),
});

export type Manifest = z.infer<typeof manifestSchema>;
export type DeckRun = NonNullable<Manifest["run"]>;

export const undeclaredSchema = z.strictObject({
  created: z.array(z.string()),
  modified: z.array(z.string()),
  deleted: z.array(z.string()),
});

export type UndeclaredChanges = z.infer<typeof undeclaredSchema>;
