/** A tape's content: what was asked, each attempt, and where the tape came from. */

import { useContext, useEffect, useMemo } from "preact/hooks";
import { formatCost } from "../../../core/text.ts";
import { isLoaded, isProblem } from "../../protocol.ts";
import type { FileView } from "../../resources/files.ts";
import type { AttemptView, TapeSummary, TapeView } from "../../resources/tape.ts";
import { placeOf, showWord } from "../find.ts";
import { counted, formatDate, formatTime, formatTokens } from "../format.ts";
import { Badge, Facts, Fold, ListSection, Note, Section, Waiting } from "./basics.tsx";
import { Conversation, Exchanges } from "./conversation.tsx";
import { Patch } from "./patch.tsx";
import { Place, Target } from "./place.tsx";
import { Code, Prose } from "./text.tsx";

export function routeName({ agent, model }: { agent?: string; model?: string }): string {
  return [agent, model].filter(Boolean).join(" · ");
}

export function File({ file: { path, change, patch, note }, isSplit }: { file: Partial<FileView>; isSplit?: boolean }) {
  return (
    <figure class="framed" aria-label={change ? `${path}: ${change}` : path}>
      <figcaption>
        <span class="mono strong">{path}</span>
        {!isSplit && change && <Badge word={change} />}
        <span class="dim">{note}</span>
      </figcaption>
      {patch !== undefined && <Patch patch={patch} isSplit={isSplit} />}
    </figure>
  );
}

function Lines({ title, lines = [] }: { title: string; lines?: string[] }) {
  return (
    <Section title={title} level={3}>
      {lines.length > 0 && <Code text={lines.join("\n")} />}
    </Section>
  );
}

function Data({ title, items = [] }: { title: string; items?: AttemptView["logs"] }) {
  return (
    <ListSection title={title} level={3} of={items} first={20}>
      {({ name, text }) => (
        <Fold key={name} summary={<span class="mono strong">{name}</span>} open={items.length <= 3}>
          <Code text={text} isData />
        </Fold>
      )}
    </ListSection>
  );
}

/** A journal knows less of an attempt than a tape does. */
type ShownAttempt = Pick<AttemptView, "stop"> & Partial<AttemptView>;

export function Attempt({ attempt, number }: { attempt: ShownAttempt; number: number }) {
  const { stop, reason, hops = [], corrections = [], output, message, unkept, git } = attempt;
  const { files = [], transcript = [], exchanges = [], tasks = [] } = attempt;
  const hasTranscript = !isProblem(transcript) && transcript.length > 0;
  const figures = [formatTime(attempt.durationMs), `cost ${formatCost(attempt.usage?.costUsd)}`];
  return (
    <section class="card attempt" aria-label={`Attempt ${number}`}>
      <header>
        <h2>Attempt {number}</h2>
        <Badge word={stop} />
        <span class="dim grow">{routeName(attempt)}</span>
        <span class="dim">{figures.join(" · ")}</span>
      </header>
      {hops.map((hop, at) => (
        <Note key={at} tone="warn">
          <b>Failover</b> from {routeName(hop)}: {hop.reason ?? "rate limited"}
        </Note>
      ))}
      {corrections.map((problems, at) => (
        <Note key={at} tone="warn">
          <b>Correction {at + 1}</b> {problems.join("\n")}
        </Note>
      ))}
      {reason !== undefined && (
        <Note tone={stop === "partial" ? "warn" : "bad"}>
          <Prose text={reason} />
          {attempt.failedChecks && `Failed checks: ${attempt.failedChecks.join(", ")}`}
        </Note>
      )}
      <Section title="Output" level={3}>
        {output && <Code {...output} />}
      </Section>
      <Section title="Final message" level={3}>
        {message && <Prose text={message} />}
      </Section>
      <ListSection title="Files" level={3} of={files} first={20} places="file">
        {(file, at) => (
          <Place key={file.path} name={`file-${at + 1}`}>
            <File file={file} />
          </Place>
        )}
      </ListSection>
      <Lines title="Changed, but not on the tape" lines={unkept} />
      <Lines title="Git" lines={git} />
      <Data title="Logged" items={attempt.logs} />
      <Data title="Saved" items={attempt.saves} />
      <Section title="Transcript" level={3}>
        {isProblem(transcript) ? <Waiting for={transcript} /> : hasTranscript && <Conversation steps={transcript} />}
      </Section>
      <Section title="Exchanges" level={3}>
        {isProblem(exchanges) ? (
          <Waiting for={exchanges} />
        ) : (
          exchanges.length > 0 && <Exchanges exchanges={exchanges} opensTurns={!hasTranscript} />
        )}
      </Section>
      {attempt.untaped && <p class="dim small">Its model traffic was not taped: {attempt.untaped}</p>}
      <ListSection title="Tasks called inside" level={3} of={tasks} first={100} places="task">
        {(tape, at) => (
          <Fold key={at} place={`task-${at + 1}`} summary={<span class="strong">{tape.key}</span>}>
            <Recording tape={tape} />
          </Fold>
        )}
      </ListSection>
    </section>
  );
}

/** With `isList`, as one side of a comparison. */
export function TapeFacts({ tape, isList }: { tape: TapeSummary; isList?: boolean }) {
  const facts = {
    Recorded: formatDate(tape.recordedAt),
    ...(isList && { "Answered by": routeName(tape) || undefined }),
    Took: `${formatTime(tape.durationMs)}, ${counted(tape.attemptCount, "attempt")}`,
    Tokens: formatTokens(tape.usage),
    Cost: formatCost(tape.usage?.costUsd),
  };
  return <Facts facts={facts} isList={isList} />;
}

function Dependencies({ tape: { dependencies, blindSpots, type } }: { tape: TapeView }) {
  if (type === "traffic") return null;
  const nothing = dependencies ? "It was seen to use nothing" : "It holds no observations, and is compared by nothing";
  return (
    <Place name="dependencies">
      <Section title="Depends on">
        {isProblem(dependencies) && <Waiting for={dependencies} />}
        {isLoaded(dependencies) && dependencies.length > 0 && <Code text={dependencies.join("\n")} />}
        {!isProblem(dependencies) && !dependencies?.length && (
          <p class="dim small">{nothing} but its definition, params and inputs.</p>
        )}
        {blindSpots.length > 0 && (
          <Note tone="warn">
            <b>Blind spots.</b> flowtape could not see what these used, so only flowtape refresh --all can tell that the
            tape still holds:
            {blindSpots.map((spot) => `\n• ${spot}`)}
          </Note>
        )}
      </Section>
    </Place>
  );
}

/** Opens the place in a tape to which a search leads, and brings the word there into view. */
export function SearchedRecording({ tape, search }: { tape: TapeView; search: string }) {
  const found = useMemo(() => placeOf(tape, search), [tape.key, search]);
  const target = useContext(Target) || (found ?? "");
  useEffect(
    () => showWord(document.querySelector(".place[aria-current]") ?? document.querySelector("main"), search),
    [search],
  );
  return (
    <Target.Provider value={target}>
      <Recording tape={tape} />
    </Target.Provider>
  );
}

function Recording({ tape }: { tape: TapeView }) {
  const { instructions, params, inputs } = tape;
  return (
    <>
      <Section title="Instructions">{instructions && <Code text={instructions} />}</Section>
      <Section title="Params">{params && <Code text={params} isData />}</Section>
      <Section title="Inputs">{inputs && <Code text={inputs} isData />}</Section>
      {tape.attempts.map((attempt, at) => (
        <Place key={at} name={`attempt-${at + 1}`}>
          <Attempt attempt={attempt} number={at + 1} />
        </Place>
      ))}
      <Dependencies tape={tape} />
      <Section title="Lineage">
        <Facts facts={tape.lineage} isList />
        {tape.definition !== undefined && (
          <Fold summary="Definition">
            <Code text={tape.definition} isData />
            {tape.sources.map(({ name, text }) => (
              <div key={name}>
                <div class="caption">Source of {name}</div>
                <Code text={text} />
              </div>
            ))}
          </Fold>
        )}
      </Section>
    </>
  );
}
