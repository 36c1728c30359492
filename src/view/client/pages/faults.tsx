import { Fragment } from "preact";
import { groupBy } from "../../../core/lists.ts";
import { isLoaded } from "../../protocol.ts";
import type { Resources } from "../../site.ts";
import { useData } from "../data.ts";
import { counted } from "../format.ts";
import { Badge, Heading, Notes, Some, Waiting } from "../parts/basics.tsx";
import { Card } from "../parts/freshness.tsx";
import { link } from "../route.ts";

type Trial = Resources["sweep"]["trials"][number];

const nameOf = ({ place, fault }: Trial) => `${place}=${fault}`;
const idOf = (trial: Trial) => `${trial.deck} ${nameOf(trial)}`;
const hasFinding = (trials: Trial[]) => trials.some(({ isFinding }) => isFinding);

function Cell({ trial, isOpen }: { trial: Trial; isOpen: boolean }) {
  const { outcome } = trial;
  return (
    <a href={link("faults", { trial: isOpen ? undefined : idOf(trial) })} aria-label={`${nameOf(trial)}: ${outcome}`}>
      {/* To fail aloud is no finding, so it is not in the colour of one. */}
      <Badge word={outcome === "failed" ? "" : outcome}>{outcome}</Badge>
    </a>
  );
}

function TrialCard({ trial }: { trial: Trial }) {
  const { outcome, request, why, problem, command } = trial;
  const name = nameOf(trial);
  return (
    <Card label={name} badge={outcome} title={name} remark={request} why={why} problem={problem} command={command} />
  );
}

/** A row for each call and a column for each fault. The trial that is `opened` is shown below its row. */
export function FaultsPage({ opened }: { opened?: string }) {
  const sweep = useData("sweep");
  if (!isLoaded(sweep)) return <Waiting for={sweep} />;
  const { trials } = sweep;
  const faults = [...new Set(trials.map(({ fault }) => fault))];
  const found = trials.filter(({ isFinding }) => isFinding).length;
  const byCall = [...groupBy(trials, ({ deck, place }) => `${deck} ${place}`).values()];
  const calls = byCall.sort((a, b) => Number(hasFinding(b)) - Number(hasFinding(a)));
  const row = (own: Trial[], at: number) => {
    const { deck, place, request } = own[0] as Trial;
    const open = own.find((trial) => idOf(trial) === opened);
    return (
      <Fragment key={at}>
        <tr>
          <th scope="row" title={`${deck}: ${request}`}>
            {place}
          </th>
          {faults.map((fault) => {
            const trial = own.find((one) => one.fault === fault);
            return <td key={fault}>{trial && <Cell trial={trial} isOpen={trial === open} />}</td>;
          })}
        </tr>
        {open && (
          <tr>
            <td colSpan={faults.length + 1}>
              <TrialCard trial={open} />
            </td>
          </tr>
        )}
      </Fragment>
    );
  };
  return (
    <>
      <Heading title="Faults" within={{}}>
        <Badge word={found > 0 ? "wrong" : "ok"}>{`${found} of ${counted(trials.length, "trial")} went wrong`}</Badge>
      </Heading>
      <Notes tone="warn" of={sweep.problems} />
      <div class="grid">
        <table aria-label="Trials">
          <thead>
            <tr>
              {["Call", ...faults].map((name) => (
                <th key={name} scope="col">
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            <Some of={calls} first={200}>
              {row}
            </Some>
          </tbody>
        </table>
      </div>
    </>
  );
}
