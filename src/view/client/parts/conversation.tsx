import { formatBytes } from "../../../core/text.ts";
import { type Field, isLoaded } from "../../protocol.ts";
import type { ExchangeView, Step } from "../../resources/conversation.ts";
import { useAddresses } from "../data.ts";
import { counted, formatTokens } from "../format.ts";
import { Badge, Fold, Note, Some, Waiting } from "./basics.tsx";
import { Place, useLeadsTo } from "./place.tsx";
import { Code, Prose } from "./text.tsx";

const SPEAKERS: Record<Step["type"], string> = {
  system: "System",
  prompt: "Prompt",
  message: "Reply",
  thinking: "Thinking",
  notice: "Notice",
  tool: "Tool",
  history: "History",
};
const PEERS = { ...SPEAKERS, prompt: "Client", message: "Server", tool: "Request" };
const LONG_PROMPT = 700;

function Picture({ url }: { url: Field }) {
  const [loaded] = useAddresses<string>(typeof url === "string" ? [] : [url.address]);
  const source = typeof url === "string" ? url : loaded;
  if (typeof source !== "string") return <Waiting for={source} />;
  return <img class="picture" src={source} alt="Sent in this message" />;
}

function Content({ step, open }: { step: Step; open: boolean }) {
  const { type, label, gist, text, result, failed, isData } = step;
  const pictures = step.images?.map((url, at) => <Picture key={at} url={url} />);
  if (type === "tool" || isData) {
    const summary = (
      <>
        <span class="strong mono">{label}</span>
        <span class="dim mono clipped grow">{gist}</span>
        {typeof result === "string" && <span class="dim mono clipped grow outcome">{result.trim().slice(0, 120)}</span>}
        {failed && <Badge word="failed" />}
      </>
    );
    return (
      <Fold summary={summary} open={open || failed}>
        {text !== undefined && <Code text={text} isData />}
        {result !== undefined && <div class="caption">Result</div>}
        {result !== undefined && <Code text={result} />}
        {pictures}
      </Fold>
    );
  }
  if (text === undefined) return <div class="bubble">{pictures}</div>;
  const words = <Prose text={text} />;
  const isLong = typeof text !== "string" || text.length > LONG_PROMPT;
  if (type === "message" || !isLong) return <div class="bubble">{words}</div>;
  return (
    <Fold summary={<span class="dim clipped">{gist}</span>} open={open}>
      {words}
    </Fold>
  );
}

interface Setting {
  /** Those in which the steps of a repeated history are found. */
  exchanges?: ExchangeView[];
  speakers?: typeof SPEAKERS;
}

function Line({ step, name, exchanges = [], speakers = SPEAKERS }: { step: Step; name: string } & Setting) {
  const { type, label, isData, repeats } = step;
  const isTarget = useLeadsTo(name);
  const earlier = repeats?.flatMap(([exchange, at]) => exchanges[exchange]?.steps[at] ?? []);
  return (
    <Place name={name}>
      <div class={`step ${type}`}>
        <span class="speaker">{(type === "prompt" && !isData && label) || speakers[type]}</span>
        {earlier ? (
          <Fold
            summary={<span class="dim">{counted(earlier.length, "earlier part")}, sent again</span>}
            open={isTarget}
          >
            <Conversation steps={earlier} />
          </Fold>
        ) : (
          <Content step={step} open={isTarget} />
        )}
      </div>
    </Place>
  );
}

export function Conversation({ steps, ...setting }: { steps: Step[] } & Setting) {
  return (
    <div class="conversation">
      <Some of={steps} first={200} places="step">
        {(step, at) => <Line key={at} step={step} name={`step-${at + 1}`} {...setting} />}
      </Some>
    </div>
  );
}

function Body({ address }: { address: string }) {
  const [body] = useAddresses<Field>([address]);
  return !isLoaded(body) ? <Waiting for={body} /> : <Code text={body} />;
}

export function Exchanges({ exchanges, opensTurns }: { exchanges: ExchangeView[]; opensTurns: boolean }) {
  const isOpen = ({ turn }: ExchangeView) => exchanges.length <= 3 || (opensTurns && turn !== undefined);
  return (
    <Some of={exchanges} first={100} places="exchange">
      {(exchange, at) => <Exchange key={at} exchanges={exchanges} at={at} open={isOpen(exchange)} />}
    </Some>
  );
}

const CARRIERS = { model: undefined, mcp: "MCP", websocket: "WebSocket" };

function Exchange({ exchanges, at, open }: { exchanges: ExchangeView[]; at: number; open: boolean }) {
  const exchange = exchanges[at] as ExchangeView;
  const { method, url, status, streamed, summary, trouble, usage, stop, steps, bodies, turn, protocol } = exchange;
  const carrier = protocol && CARRIERS[protocol];
  const isGood = status !== undefined && status < 400 && !trouble;
  const head = (
    <>
      {turn !== undefined && <span class="strong turn">Turn {turn}</span>}
      {carrier && <Badge word={carrier} />}
      {!(carrier && isGood) && <Badge word={isGood ? "ok" : "failed"}>{status ?? "no answer"}</Badge>}
      <span class="mono clipped">{carrier ? url : `${method} ${url}`}</span>
      <span class="dim clipped grow wide">{summary}</span>
      {streamed && !carrier && <Badge word="streamed" />}
    </>
  );
  const figures = [usage && `Tokens: ${formatTokens(usage)}`, stop && `Stop reason: ${stop}`].filter(Boolean);
  return (
    <Fold summary={head} open={open} place={`exchange-${at + 1}`}>
      {steps.length > 0 && <Conversation steps={steps} exchanges={exchanges} speakers={carrier ? PEERS : SPEAKERS} />}
      {trouble && <Note tone="bad">{trouble}</Note>}
      {figures.length > 0 && <p class="dim small">{figures.join(" · ")}</p>}
      <div class="bodies">
        {bodies.map(({ label, bytes, address }) => (
          <Fold key={label} summary={<span class="dim">{`${label}, ${formatBytes(bytes)}`}</span>}>
            <Body address={address} />
          </Fold>
        ))}
      </div>
    </Fold>
  );
}
