// No test, and no process that a test starts, inherits a credential, a provider address, a mode, a trusted
// certificate or the name of a package manager from the shell.
const INHERITED =
  /(_API_KEY|_TOKEN|_SECRET|_PASSWORD|_BASE_URL|_PROXY)$|^(ANTHROPIC|OPENAI|GEMINI|CLAUDE|CODEX)|^(FLOWTAPE_(MODE|STARTED_AS)|NODE_EXTRA_CA_CERTS|npm_config_user_agent)$/i;

for (const name of Object.keys(process.env)) {
  if (INHERITED.test(name)) delete process.env[name];
}
