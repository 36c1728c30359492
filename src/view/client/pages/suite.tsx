import { formatCost } from "../../../core/text.ts";
import { isLoaded } from "../../protocol.ts";
import type { Resources } from "../../site.ts";
import { useData } from "../data.ts";
import { formatCount, formatTime } from "../format.ts";
import { Badge, Facts, Heading, Notes, Some, Waiting } from "../parts/basics.tsx";
import { Card } from "../parts/freshness.tsx";
import { Code } from "../parts/text.tsx";
import { link } from "../route.ts";

function Case({ name, place, status, failures, remarks, ran, durationMs, run }: Resources["suite"]["cases"][number]) {
  const aside = (
    <>
      {formatTime(durationMs)}{" "}
      {run && (
        <a data-row href={link("run", { run })}>
          Timeline
        </a>
      )}
    </>
  );
  const remark = [place, ran].filter(Boolean).join(" · ");
  return (
    <Card
      label={`${name}: ${status}`}
      badge={status}
      title={name}
      remark={remark}
      aside={aside}
      problem={remarks.join("\n")}
    >
      {failures.map((failure, at) => (
        <Code key={at} text={failure} />
      ))}
    </Card>
  );
}

export function SuitePage() {
  const suite = useData("suite");
  if (!isLoaded(suite)) return <Waiting for={suite} />;
  const having = (status: string) => suite.cases.filter((each) => each.status === status);
  return (
    <>
      <Heading title="Cases" within={{}}>
        <Badge word={suite.ok ? "ok" : "failed"} />
      </Heading>
      <Facts
        facts={{
          Passed: formatCount(suite.counts.pass),
          Failed: formatCount(suite.counts.fail),
          Skipped: formatCount(suite.counts.skipped),
          Profile: suite.profile,
          Took: formatTime(suite.durationMs),
          Spent: formatCost(suite.costUsd),
        }}
      />
      <Notes tone="bad" of={suite.failures} />
      <div class="cases">
        <Some of={["fail", "pass", "skipped"].flatMap(having)} first={200}>
          {(one, at) => <Case key={at} {...one} />}
        </Some>
      </div>
      <Notes tone="plain" of={suite.remarks} />
    </>
  );
}
