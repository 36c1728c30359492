import { formatBytes } from "../../../core/text.ts";
import { type ExchangeView, type Field, isProblem, type Step } from "../../model.ts";
import { useAddresses } from "../data.ts";
import { formatTokens } from "../format.ts";
import { Badge, Fold, Note, Some, Waiting } from "./basics.tsx";
import { Code, Prose } from "./text.tsx";

const SPEAKERS = { prompt: "Prompt", message: "Reply", thinking: "Thinking", notice: "Notice", tool: "Tool" };
const LONG_PROMPT = 700;

function Said({ step: { type, label, gist, text, result, failed } }: { step: Step }) {
  if (type === "tool") {
    const summary = (
      <>
        <span class="strong mono">{label}</span>
        <span class="dim mono clipped grow">{gist}</span>
        {failed && <Badge word="failed" />}
      </>
    );
    return (
      <Fold summary={summary} open={failed}>
        {text !== undefined && <Code text={text} isData />}
        {result !== undefined && <div class="caption">Result</div>}
        {result !== undefined && <Code text={result} />}
      </Fold>
    );
  }
  const words = <Prose text={text ?? ""} />;
  const isLong = typeof text !== "string" || text.length > LONG_PROMPT;
  if (type === "message" || !isLong) return <div class="bubble">{words}</div>;
  return <Fold summary={<span class="dim clipped">{gist}</span>}>{words}</Fold>;
}

export function Conversation({ steps }: { steps: Step[] }) {
  return (
    <div class="conversation">
      <Some of={steps} first={200}>
        {(step, at) => (
          <div key={at} class={`step ${step.type}`}>
            <span class="speaker">{(step.type === "prompt" && step.label) || SPEAKERS[step.type]}</span>
            <Said step={step} />
          </div>
        )}
      </Some>
    </div>
  );
}

function Body({ address }: { address: string }) {
  const [body] = useAddresses<Field>([address]);
  return body === undefined || isProblem(body) ? <Waiting for={body} /> : <Code text={body} />;
}

export function Exchange({ exchange, open }: { exchange: ExchangeView; open: boolean }) {
  const { method, url, status, streamed, summary, trouble, usage, steps, bodies } = exchange;
  const head = (
    <>
      <Badge word={status !== undefined && status < 400 && !trouble ? "ok" : "failed"}>{status ?? "no answer"}</Badge>
      <span class="mono clipped">
        {method} {url}
      </span>
      <span class="dim clipped grow wide">{summary}</span>
      {streamed && <Badge word="streamed" />}
    </>
  );
  return (
    <Fold summary={head} open={open}>
      {trouble && <Note tone="bad">{trouble}</Note>}
      {steps.length > 0 && <Conversation steps={steps} />}
      {usage && <p class="dim small">Tokens: {formatTokens(usage)}</p>}
      {bodies.map(({ label, bytes, address }) => (
        <Fold key={label} summary={<span class="dim">{`${label}, ${formatBytes(bytes)}`}</span>}>
          <Body address={address} />
        </Fold>
      ))}
    </Fold>
  );
}
