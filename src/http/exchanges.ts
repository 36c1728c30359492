/** Exchanges for the layers above: reading them from a tape, storing them in one, and showing them. */

export type { Exchange, ExchangeRequest, ExchangeResponse, Header } from "./exchange.ts";
export { describeExchange, type ExchangeDescription } from "./models/describe.ts";
export type { ModelApi, ModelMessage, ToolCall } from "./models/model-reply.ts";
export { readExchange, readExchanges } from "./play/exchange-reader.ts";
export { storeExchanges } from "./record/store.ts";
