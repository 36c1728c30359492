/** How a run treats tapes. Each mode, such as `--replay` or `--record-missing`, is one setting of these fields. */
export interface Policy {
  plays: boolean;
  /** A task that is not played runs live. */
  spends: boolean;
  strict: boolean;
  /** Whether a kind really runs, against its recorded exchanges. */
  executes(kind: string, type: "agent" | "function"): boolean;
  /**
   * Set by `rerecord`: broken and stale tapes are recorded again, and so are the tapes in `ids`. A call whose
   * fingerprint is in `spared` was not asked for, and must not spend.
   */
  redo?: { ids: ReadonlySet<string>; spared: ReadonlySet<string> };
}

/** Every task runs live. */
export const LIVE: Policy = { plays: false, spends: true, strict: false, executes: () => false };
