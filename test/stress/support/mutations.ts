/**
 * Ways to break each rule of replay and of fingerprints. By source file: the tests that must notice, then for each rule
 * the text that carries it and what to put in its place.
 */

const CHOICE = ["test/replay/choice", "test/replay/playing", "test/replay/recording"];
const PLAYING = ["test/replay/playing", "test/replay/choice"];
const RECORDING = ["test/replay/recording", "test/replay/choice"];
const FILES = ["test/workspace/files", "test/workspace/undo"];
const PARTS = ["test/fingerprint/parts", "test/tape/secrets"];
const SOURCE = ["test/fingerprint/source"];
const SCHEMAS = ["test/fingerprint/schema-form"];
const VALUES = ["test/fingerprint/values"];

export const MUTATIONS = [
  [
    "replay/shelf",
    CHOICE,
    {
      "a call's own key comes first": ["own && !own.taken && same(own)", "false"],
      "an exact match is taken once": ["choice.shelved.taken = true", "void 0"],
      "an exact match is found under another key": ["if (exact) return", "if (false) return"],
      "the lowest exact match comes first": ["(a, b) => a.call - b.call", "(a, b) => b.call - a.call"],
      "an imported tape is never lent": ["!shelved.tape.imported", "true"],
      "an unreadable tape may be the match": ['unreadable && borrow !== "none"', "false"],
      "another fingerprint is stale": ['match: "stale", shelved: own', 'match: "exact", shelved: own'],
      "a first call never borrows": [" || call.call === 1", ""],
      "a strict run borrows only the same fingerprint": ["lendable.filter(same)", "lendable"],
      "a later tape is borrowed before the first": ["shelved.call > 1 && !shelved.played", "false"],
    },
  ],
  [
    "replay/seam",
    CHOICE,
    {
      "a recording never borrows": ['policy.spends ? "none" : ', ""],
      "a miss never falls through": [
        "maySpend ? live() : refuse(refusals.missing",
        "true ? live() : refuse(refusals.missing",
      ],
      "a corrupt tape stops --record-missing": ["(redo || !policy.plays)", "true"],
      "a strict run refuses a stale tape": ["policy.strict || tape.imported", "tape.imported"],
      "an imported tape is never played stale": [" || tape.imported !== undefined", ""],
      "a stale tape is warned about": ["if (isStale) stage.warn", "if (false) stage.warn"],
      "a rate-limited tape is recorded again": ["ranOut || ", ""],
      "borrowing has a limit": ["MOST_BORROWS = 100", "MOST_BORROWS = 150"],
      "alwaysRun runs": ["call.alwaysRun || ", ""],
    },
  ],
  [
    "replay/seam",
    FILES,
    { "a file kept by hash only cannot be played": ["if (unplayable !== undefined) return", "if (false) return"] },
  ],
  [
    "replay/play",
    PLAYING,
    {
      "attempts play in order": ["Math.min(number, tape.attempts.length) - 1", "tape.attempts.length - 1"],
      "further attempts repeat the last": [
        "Math.min(number, tape.attempts.length) - 1",
        "(number - 1) % tape.attempts.length",
      ],
      "a miss is not retried": [", retryable: false", ""],
    },
  ],
  [
    "replay/answers",
    CHOICE,
    {
      "played tasks finish in their recorded order": ["this.#ranks.get(shelved.id) ?? this.#ranks.size", "0"],
      "a miss fails a run that caught it": ["this.#parts.stage.fail(", "void ("],
    },
  ],
  [
    "replay/recorder",
    RECORDING,
    {
      "a failure does not replace an ok tape": ["replacesOk && !isOk(stop)", "false"],
      "a cancelled task never does": ['stop === "cancelled" || !keepFailures', "!keepFailures"],
      "a displaced tape is kept for its family": ["this.#options.parked?.add(slot.previous)", "void 0"],
      "recording renames no tape": ['choice.match === "exact" ? choice.shelved.call : undefined', "undefined"],
    },
  ],
  ["run/policy", PLAYING, { "a pattern executes no agent": ['type === "function" && ', ""] }],
  [
    "workspace/playback",
    FILES,
    {
      "a replay rewinds what its run wrote": ["!written.has(contentKey(current)) ||", "true ||"],
      "and nothing else": ["!written.has(contentKey(current)) ||", ""],
      "what is not written again is put back": ["this.#log.undo([...this.#rewound.values()].flat());", ""],
      "an attempt applies whole or not at all": [
        "this.#log.undo(steps);\n      throw writeFailure(path,",
        "throw writeFailure(path,",
      ],
      "unseen content is copied first": ["this.#keepCopy(placement);", ""],
      "the copy is the owner's alone": ["chmodSync(copy, 0o600)", "void 0"],
      "a strict run refuses to replace it": ["strict && unseen.length > 0", "false"],
    },
  ],
  [
    "workspace/confine",
    FILES,
    {
      "no symlink leads a replay outside": ["!landing || namesGit(landing)", "!(landing ??= path)"],
      "a replay stays out of .git": ["return /(^|", "return false && /(^|"],
      "a replay stays out of the deck": ["workspace.isReserved(landing)", "false"],
    },
  ],
  ["workspace/undo-log", FILES, { "the execute bit comes back": ["mode | executable", "mode"] }],
  [
    "workspace/watch",
    FILES,
    {
      "rewriting the same bytes counts": ["before?.signature !== after.signature ||", "!before ||"],
      "a deletion is kept": ["state && !current.has(path)", "false"],
    },
  ],
  ["tape/blobs", FILES, { "a blob is checked": ["if (sha256(content) === hash) return content", "return content"] }],
  ["workspace/hash-cache", PARTS, { "CRLF hashes as LF": ["return lfHash;", "return hash;"] }],
  [
    "fingerprint/compute",
    PARTS,
    {
      "instructions count": ["lines(call.instructions)", "[]"],
      "their line ends do not": ["split(/\\r?\\n/)", "split(/\\n/)"],
      "the params schema counts": ["schemaForm(kind.paramsSchema)", "null"],
      "the output schema counts": ["schemaForm(kind.outputSchema)", "null"],
      "the version counts": ["version: kind.version,", ""],
      "the agent and model count": ["...kind.agent,", ""],
      "source counts": ["[name, piece.hash]", '[name, ""]'],
      "changes count": ["call.changes.length > 0", "false"],
      "sources count": ["sources: files(call.sources),", ""],
      "the unit counts": ["unit: call.unit,", ""],
      "params count": ['codec.canonical(call.params, "params")', "null"],
      "the end of a long param counts": ["hashOf(text)", "0"],
      "input files count": ["files: files(call.inputs),", ""],
      "their names are NFC": ['codec.text(path).normalize("NFC")', "codec.text(path)"],
      "outside state counts": ['codec.canonical(call.outsideState.value, "outsideState")', "null"],
    },
  ],
  [
    "flow/fingerprint-call",
    PARTS,
    {
      "~n does not count": ["context.key === facts.family", "true"],
      "normalize applies": ["normalize(copyOf(context.params))", "context.params"],
      "a version replaces source": ["version === undefined ? codeOf", "true ? codeOf"],
    },
  ],
  [
    "fingerprint/codec",
    PARTS,
    {
      "the workspace's path does not count": ["places.hide(redactor.field(text, key))", "redactor.field(text, key)"],
      "secrets do not count": ["redactor.field(text, key)", "text"],
      "the order of a map does not count": ["sorted: true", "sorted: false"],
    },
  ],
  [
    "fingerprint/compare",
    PARTS,
    {
      "a redacted place matches any value": ["differing.length > 0 &&", "false &&"],
      "the text around it counts": [" && fitsRedacted(stored, actual)", ""],
    },
  ],
  [
    "fingerprint/source",
    SOURCE,
    {
      "validators count": ['"run", "validators", ', '"run", '],
      "an unrelated edit does not": ["if (singled) return", "if (false) return"],
      "a factory's whole file counts": ["if (dependsOnParameter) return undefined;", ""],
    },
  ],
  [
    "fingerprint/used-code",
    SOURCE,
    {
      "a helper beside it counts": ["[...freeNames(node)].sort()", "[]"],
      "what fills a constant in counts": [", ...statementsChanging(scope, used)", ""],
      "what another function assigns counts": ["binding.specifier ? [] : changesOf(name)", "[]"],
    },
  ],
  [
    "fingerprint/changes",
    SOURCE,
    {
      "a change through an alias counts": [" || this.#byAlias(node, name)", ""],
      "a change through a call counts": [" || this.#byCall(node, name)", ""],
    },
  ],
  [
    "fingerprint/syntax",
    SOURCE,
    {
      "operators count": ['"operator",', ""],
      "strings count": ['["string", text]', '["string"]'],
      "numbers count": ["String(node.value)]", '""]'],
      "type assertions do not": ["WRAPPER.test(node.type)", "false"],
    },
  ],
  [
    "fingerprint/schema-form",
    SCHEMAS,
    {
      "a field's type counts": ["[name, inner(field)]", "[name, null]"],
      "checks count": ["if (checks.length > 0)", "if (false)"],
      "descriptions count": ["if (description)", "if (false)"],
    },
  ],
  [
    "fingerprint/values",
    VALUES,
    {
      "NaN is not null": ['tagged("number", String(item))', "null"],
      "undefined is not null": ['return { [TAG]: "undefined" }', "return null"],
      "an object cannot pass for a tag": ['Object.hasOwn(item, TAG) ? tagged("Object"', 'false ? tagged("Object"'],
      "a class instance is refused": [
        "Object.getPrototypeOf(prototype) === null",
        "prototype.constructor === Object || !(prototype.constructor.name in globalThis)",
      ],
    },
  ],
];
