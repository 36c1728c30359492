// No test, and no process that a test starts, inherits a credential, a provider address or a mode from the shell.
const INHERITED =
  /(_API_KEY|_TOKEN|_SECRET|_PASSWORD|_BASE_URL|_PROXY)$|^(ANTHROPIC|OPENAI|GEMINI|CLAUDE|CODEX)|^FLOWTAPE_MODE$/i;

for (const name of Object.keys(process.env)) {
  if (INHERITED.test(name)) delete process.env[name];
}
