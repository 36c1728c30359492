import { groupBy } from "../../core/lists.ts";
import { plural, someOf } from "../../core/text.ts";

/** One thing that a task does differently in a new recording. */
export interface Outcome {
  kind: keyof typeof LOSSES | keyof typeof CHANGES;
  /** What it concerns: a file, a command, a tool, a task, a field of the output, or a line that is quoted. */
  name?: string;
  isCommand?: true;
  before?: Figure;
  after?: Figure;
}

type Figure = string | number | boolean | null;

/** Words all the outcomes of one kind. */
type Wording = (outcomes: Outcome[]) => string[];

const nameOf = ({ name = "", isCommand }: Outcome) => (isCommand ? `\`${name}\`` : name);
const each =
  (word: (outcome: Outcome) => string): Wording =>
  (outcomes) =>
    outcomes.map(word);
const list =
  (verb: string, word = nameOf): Wording =>
  (outcomes) => [`${verb} ${someOf(outcomes.map(word), 4)}`];

const figure = ({ name, before, after }: Outcome) => `${name} ${before} → ${after}`;
const ending = each(({ name, before, after }) => `ends ${after}, was ${before}${name ? `: ${name}` : ""}`);
const commits = each(({ before, after }) => `makes ${plural(Number(after), "commit")}, was ${before}`);

const LOSSES = {
  worseEnding: ending,
  moreTries: each(({ name, after }) => `needed ${plural(Number(after), "more try", "more tries")}: ${name}`),
  cutReply: () => ["a reply was cut off or refused"],
  fileGone: list("no longer writes"),
  fileDeleted: list("now deletes"),
  fileShrunk: list("writes half or less of"),
  fewerAssertions: each(
    ({ name, before, after }) => `${name} has ${plural(Number(after), "assertion")}, was ${before}`,
  ),
  fewerCommits: commits,
  fewerExchanges: each(({ before, after }) => `holds ${plural(Number(after), "exchange")}, was ${before}`),
  commandGone: list("no longer runs"),
  commandFails: list("ends with a failure of"),
  toolGone: list("no longer uses"),
  taskGone: list("no longer calls"),
  fieldGone: list("lacks"),
  fieldFlipped: list("now has", figure),
  admission: list("now says", ({ name }) => JSON.stringify(name)),
  moreTurns: each(({ before, after }) => `takes ${after} turns, was ${before}`),
  moreTokens: () => ["takes far more tokens"],
} satisfies Record<string, Wording>;

const CHANGES = {
  betterEnding: ending,
  fileAdded: list("now writes"),
  fileRewritten: list("writes other content to"),
  moreCommits: commits,
  commandAdded: list("now runs"),
  toolAdded: list("now uses"),
  lookGone: list("does without"),
  otherAnswers: () => ["answers changed"],
  otherFigure: each(figure),
  otherOutput: () => ["output changed"],
  otherModel: each(({ before, after }) => `answered by ${after}, was ${before}`),
} satisfies Record<string, Wording>;

/** Such as "no longer runs `npm test`". */
export function wordOutcomes(outcomes: Outcome[]): { lost: string[]; changed: string[] } {
  const byKind: Map<string, Outcome[]> = groupBy(outcomes, ({ kind }) => kind);
  const worded = (table: Record<string, Wording>) =>
    Object.entries(table).flatMap(([kind, word]) => (byKind.has(kind) ? word(byKind.get(kind) ?? []) : []));
  return { lost: worded(LOSSES), changed: worded(CHANGES) };
}
