import { tmpdir } from "node:os";
import { describe, expect, test } from "vitest";
import { Redactor } from "../../../src/core/redact/redactor.ts";
import { verify } from "../../../src/index.ts";
import { CHAT_URL, exchange, post, replay, store } from "../../http/support/taping.ts";
import { counted, createWorkspace } from "../../support/runs.ts";

const SECRET = "q7Zk2mX9pL4vB8nR1tY6";
const long = (length) => SECRET.repeat(9).slice(0, length);
const onDisk = (workspace) => JSON.stringify([workspace.tree("tapes"), workspace.tree("runs")]);

describe.each([
  [`postgres://admin:${SECRET}@db.invalid/app`, SECRET],
  ["redis://:hunter@cache.invalid", "hunter"],
  [`Authorization: Bearer ${SECRET}`, SECRET],
  ["DB_PASSWORD=Summer2024", "Summer2024"],
  ['export SMTP_PASS="Summer2024"', "Summer2024"],
  ["Server=db;User Id=sa;Password=Summer2024;", "Summer2024"],
])("a declared file that holds %s", (content, secret) => {
  const writing = (workspace) =>
    counted("write", () => void workspace.write({ "settings.txt": content }), { changes: ["settings.txt"] });

  test("is never stored in clear", async () => {
    const workspace = createWorkspace();
    expect((await workspace.record(writing(workspace))).recorded.hashOnly).toEqual(["settings.txt"]);
    expect(onDisk(workspace)).not.toContain(secret);
    expect((await verify("tapes", { cwd: workspace.root })).problems).toEqual([]);
  });

  test("is found by verify in a deck that has it", async () => {
    const workspace = createWorkspace();
    await workspace.record(writing(workspace), { config: { redact: [{ allow: secret }] } });
    const { problems } = await verify("tapes", { cwd: workspace.root });
    expect(problems).toMatchObject([{ check: "secret", file: expect.stringContaining("_blobs") }]);
  });
});

test("a made-up key in a fixture can be allowed, by the rule that the error names", async () => {
  const key = `sk-ant-${long(30)}`;
  const workspace = createWorkspace();
  const write = counted("write", () => void workspace.write({ "fixture.txt": key }), { changes: ["fixture.txt"] });
  await workspace.record(write);
  expect((await workspace.remove("fixture.txt").replay(write)).problems[0]).toContain("redact: [{ allow: ");

  workspace.write({ "flowtape.config.json": { redact: [{ allow: key }] } });
  await workspace.record(write);
  expect(await workspace.remove("fixture.txt").replay(write)).toMatchObject({ ok: true, warnings: [] });
  expect(workspace.read("fixture.txt")).toBe(key);
  expect((await verify("tapes", { cwd: workspace.root })).problems).toEqual([]);
});

describe("a variable's value", () => {
  test.each([
    "PGPASSWORD",
    "MYSQL_PWD",
    "MY_APIKEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "OPENAI_ADMIN_KEY",
    "OPENAI_WEBHOOK_SECRET",
    "ANTHROPIC_ENVIRONMENT_KEY",
    "ANTHROPIC_WEBHOOK_SIGNING_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
  ])("is hidden under the name %s", (name) => {
    expect(new Redactor([], { [name]: SECRET }).text(`is ${SECRET}.`)).toBe(`is [REDACTED:${name}].`);
  });

  test.each([
    ["ANTHROPIC_CUSTOM_HEADERS", `x-team: blue\nx-api-key: ${SECRET}`],
    ["OTEL_EXPORTER_OTLP_HEADERS", `authorization=Bearer%20${SECRET}`],
    ["DATABASE_URL", `postgres://admin:${SECRET}@db.invalid/app`],
  ])("is searched for a credential under the name %s", (name, value) => {
    expect(new Redactor([], { [name]: value }).text(`blue ${SECRET}`)).toMatch(/^blue \[REDACTED:\w+\]$/);
  });

  test("with quotes is hidden after two JSON.stringify calls", () => {
    const value = 'say "open\\sesame" 42';
    const twice = (text) => JSON.stringify(JSON.stringify({ text }));
    expect(new Redactor([], { PGPASSWORD: value }).text(twice(value))).toBe(twice("[REDACTED:PGPASSWORD]"));
  });

  test("that is a short password is hidden everywhere, or where it stands as a password if it is one plain word", () => {
    expect(new Redactor([], { PGPASSWORD: "Open-Sesame" }).text("is Open-Sesame")).toBe("is [REDACTED:PGPASSWORD]");
    expect(new Redactor([], { PGPASSWORD: "postgres" }).text("PGPASSWORD=postgres psql -U postgres")).toBe(
      "PGPASSWORD=[REDACTED:PGPASSWORD] psql -U postgres",
    );
  });

  test("that is the path of a directory is left", () => {
    const directory = `${tmpdir()}/./././././././`;
    expect(new Redactor([], { PROJECT_PWD: directory }).text(directory)).toBe(directory);
  });
});

const header = (name, value = SECRET) => exchange("a", `you sent ${SECRET}`, { headers: [[name, value]] });
const azure = (authentication) => exchange({ data_sources: [{ parameters: { authentication } }] });

test.each([
  ["Anthropic's MCP token", exchange({ mcp_servers: [{ authorization_token: SECRET }] })],
  ["Anthropic's vault secret", exchange({ auth: { secret_name: "A", secret_value: SECRET } })],
  ["Anthropic's sessions token", exchange("a", { sessions_token: SECRET })],
  ["OpenAI's MCP token", exchange({ tools: [{ type: "mcp", authorization: SECRET }] })],
  ["OpenAI's MCP headers", exchange({ tools: [{ headers: { Authorization: `ApiKey ${SECRET}` } }] })],
  ["OpenAI's realtime key", exchange("a", { value: `ek_${long(32)}` })],
  [
    "AWS's secret key in XML",
    exchange("a", `<Credentials><SecretAccessKey>${SECRET}/+a</SecretAccessKey></Credentials>`),
  ],
  ["AWS's session token in XML", exchange("a", `<SessionToken>${long(170)}==</SessionToken>`)],
  ["AWS's web identity token", exchange("", "ok", { url: `${CHAT_URL}?WebIdentityToken=${SECRET}` })],
  ["a presigned URL", exchange("a", { url: `https://s3.invalid/a?X-Amz-Signature=${SECRET}` })],
  ["Bedrock's key", exchange("a", `use ABSK${long(100)}`)],
  ["Azure's subscription-key in a query", exchange("", "ok", { url: `${CHAT_URL}?subscription-key=${SECRET}` })],
  ["Azure's subscription-key header", header("ocp-apim-subscription-key")],
  ["Azure's api-key header", header("api-key")],
  ["Azure's search key", azure({ type: "api_key", key: SECRET })],
  ["Azure's encoded key", azure({ type: "encoded_api_key", encoded_api_key: SECRET })],
  ["Azure's connection string", azure({ connection_string: `AccountName=a;AccountKey=${SECRET}==;Suffix=b` })],
  ["Google's header", header("x-goog-api-key")],
  ["Google's ?key=", exchange("", "ok", { url: `${CHAT_URL}?key=${SECRET}` })],
  ["Google's authorization key", exchange("a", `use AQ.${long(50)}`)],
  ["Google's service account token", exchange("a", `use ya29.c.${long(90)}`)],
  ["Gemini's ephemeral token", exchange("a", { name: `auth_tokens/${long(64)}` })],
  ["Cloudflare's gateway token", header("cf-aig-authorization", `Bearer ${SECRET}`)],
  ["Portkey's virtual key", header("x-portkey-virtual-key")],
  ["an OAuth reply", exchange("a", { access_token: SECRET, refresh_token: `1//${SECRET}` })],
])("%s is not stored", (_, one) => {
  expect(store([one]).onDisk).not.toContain(SECRET);
});

test("a login's JWT replays with no signature, still decodes, and matches when it is sent back", async () => {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const jwt = `${part({ alg: "HS256" })}.${part({ sub: "7", exp: 1900000000 })}.${long(43)}`;
  const tape = store([
    exchange("login", { access_token: jwt }),
    exchange({ session: jwt }, "welcome", { headers: [["authorization", `Bearer ${jwt}`]] }),
  ]);
  expect(tape.onDisk).not.toContain(SECRET);
  const { value } = await replay(tape, async () => {
    const { access_token: token } = await (await post("login")).json();
    return [token.split("."), await (await post({ session: token })).text()];
  });
  const [parts, answer] = value;
  expect([parts.length, JSON.parse(Buffer.from(parts[1], "base64url")).exp, answer]).toEqual([
    3,
    1900000000,
    "welcome",
  ]);
});
