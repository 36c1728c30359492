import { PathPlaceholders } from "../../../../src/core/redact/path-placeholders.ts";
import { Redactor } from "../../../../src/core/redact/redactor.ts";
import { storeExchanges } from "../../../../src/http/exchanges.ts";
import { withTape } from "../../../../src/index.ts";
import { trafficTape } from "../../../../src/run/deck/root-traffic.ts";
import { MemoryBlobs } from "../../../../src/tape/blobs.ts";
import { Deck } from "../../../../src/tape/deck.ts";
import { temporaryDirectory } from "../../../support/project.ts";

/** Puts exchanges on a tape on disk, and runs `body` in a replay of it. */
export function replaying(exchanges, body) {
  const cwd = temporaryDirectory();
  const blobs = new MemoryBlobs();
  const stored = storeExchanges(exchanges, { blobs, redactor: new Redactor(), places: new PathPlaceholders({}) });
  new Deck(`${cwd}/deck`, { durable: false }).write(trafficTape("imported", { exchanges: stored }), blobs);
  return withTape(
    { deck: "deck", name: "imported", mode: "replay", cwd, config: { http: { hosts: ["localhost"] } } },
    body,
  );
}

export function send({ method, url, headers, body }) {
  const type = headers.filter(([name]) => name === "content-type");
  return fetch(url, { method, headers: type, body: body.length > 0 ? body : undefined, redirect: "manual" });
}

const list = (headers) => Object.entries(headers).map(([name, value]) => ({ name, value }));

/** By format, the file that holds one exchange. `body` is the response as it came over the wire. */
export const WRITERS = {
  nock: ({ url, sent, headers, body }) =>
    JSON.stringify([
      {
        ...{ scope: new URL(url).origin, method: "POST", path: new URL(url).pathname, body: sent, status: 200 },
        rawHeaders: Object.entries(headers).flat(),
        response: headers["content-encoding"] ? halves(body, "hex") : body.toString("hex"),
        responseIsBinary: !headers["content-encoding"],
      },
    ]),
  har: ({ url, sent, headers, body }) =>
    JSON.stringify({
      log: {
        entries: [
          {
            request: { method: "POST", url, headers: [], postData: { text: JSON.stringify(sent) } },
            response: {
              status: 200,
              headers: list(headers),
              content: { encoding: "base64", text: JSON.stringify(halves(body, "base64")) },
            },
          },
        ],
      },
    }),
  undici: ({ url, sent, headers, body }) =>
    JSON.stringify([
      {
        hash: "h",
        snapshot: {
          request: { method: "POST", url, headers: {}, body: JSON.stringify(sent) },
          responses: [{ statusCode: 200, headers, body: body.toString("base64") }],
        },
      },
    ]),
  vcrpy: ({ url, sent, headers, body }) => `interactions:
- request:
    body: !!binary "${Buffer.from(JSON.stringify(sent)).toString("base64")}"
    method: POST
    uri: ${url}
  response:
    body:
      string: !!binary |
        ${body.toString("base64")}
    headers: ${JSON.stringify(Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [value]])))}
    status: {code: 200, message: OK}
version: 1
`,
  vcr: ({ url, sent, headers, body }) => `---
http_interactions:
- request:
    method: post
    uri: ${url}
    body:
      encoding: UTF-8
      base64_string: "${Buffer.from(JSON.stringify(sent)).toString("base64")}"
  response:
    status: {code: 200, message: OK}
    headers: ${JSON.stringify(headers)}
    body:
      encoding: ASCII-8BIT
      string: !binary |-
        ${body.toString("base64")}
  recorded_at: Tue, 02 Jan 2024 03:04:05 GMT
recorded_with: VCR 6.2.0
`,
  "go-vcr": ({ url, sent, headers, body }) => `---
version: 2
interactions:
    - id: 0
      request:
        body: !!binary "${Buffer.from(JSON.stringify(sent)).toString("base64")}"
        url: ${url}
        method: POST
      response:
        content_length: -1
        body: !!binary |
            ${body.toString("base64")}
        headers: ${JSON.stringify(headers)}
        status: 200 OK
        code: 200
        duration: 1.5s
`,
};

function halves(bytes, encoding) {
  const middle = bytes.length >> 1;
  return [bytes.subarray(0, middle), bytes.subarray(middle)].map((half) => half.toString(encoding));
}
