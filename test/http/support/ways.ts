import http from "node:http";
import https from "node:https";
import { request as undiciRequest } from "undici";
import { processState } from "../../../src/core/scope.ts";

const plainFetch = fetch;

async function encoded({ method, headers = {}, body, signal }) {
  if (body instanceof FormData || body instanceof URLSearchParams) {
    const form = new Response(body);
    headers = { "content-type": form.headers.get("content-type"), ...headers };
    body = Buffer.from(await form.arrayBuffer());
  }
  return { method: method ?? (body ? "POST" : "GET"), headers, body, signal };
}

function result(status, headers, chunks, url = undefined) {
  const iterator = chunks?.[Symbol.asyncIterator]() ?? [][Symbol.iterator]();
  const next = async () => {
    const { value } = await iterator.next();
    return value && Buffer.from(value);
  };
  const rest = async () => {
    const all = [];
    for (let chunk = await next(); chunk; chunk = await next()) all.push(chunk);
    return all;
  };
  const text = async () => Buffer.concat(await rest()).toString();
  return { status, headers, url, next, rest, text, cancel: () => iterator.return() };
}

async function viaFetch(send, url, init) {
  const response = await send(url, { method: init.body ? "POST" : "GET", ...init });
  return result(response.status, Object.fromEntries(response.headers), response.body, response.url);
}

/** Each way gives a client for one server: `call(path, init)`, with the same result whatever the way. */
export const WAYS = {
  fetch:
    (base) =>
    (path, init = {}) =>
      viaFetch(fetch, base + path, init),

  undici:
    (base) =>
    async (path, init = {}) => {
      const response = await undiciRequest(base + path, await encoded(init));
      return result(response.statusCode, response.headers, response.body);
    },

  "node:http":
    (base) =>
    async (path, init = {}) => {
      const { body, ...options } = await encoded(init);
      return new Promise((resolve, reject) => {
        const request = (base.startsWith("https") ? https : http).request(base + path, options, (response) =>
          resolve(result(response.statusCode, response.headers, response)),
        );
        request.on("error", reject).end(body);
      });
    },

  // The client stands for a child process, so it is outside the run.
  proxy: async (base, traffic) => {
    const { urls } = await traffic.relay({ upstreams: { MODEL_URL: base } });
    const outside = (...args) => processState.scopes.run({ sealed: false }, () => plainFetch(...args));
    return (path, init = {}) => viaFetch(outside, urls.MODEL_URL + path, init);
  },
};
