/** Exchanges for the layers above: reading them from a tape, storing them in one, and showing them. */
export { describeExchange, type ExchangeDescription } from "./describe.ts";
export type { Exchange, ExchangeRequest, ExchangeResponse, Header } from "./exchange.ts";
export type { ModelApi, ModelMessage, ToolCall } from "./model-reply.ts";
export { readExchanges } from "./recording.ts";
export { storeExchanges } from "./store.ts";
