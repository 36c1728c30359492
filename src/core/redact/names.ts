/** The names under which credentials are kept. */

const SECRET_VARIABLE =
  /(API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(SECRET|ACCESS|PRIVATE|SUBSCRIPTION|MASTER|ADMIN|SIGNING|ENCRYPTION|ACCOUNT|SERVICE_ROLE)_?KEY|_(PASS|PWD|PAT)|SECRET_KEY_BASE)(_?\d+)?$|(^|_)BEARER_TOKEN_(?!FILE|PATH)/i;

/** Whether an environment variable of this name holds a secret. */
export function isSecretVariable(name: string): boolean {
  return SECRET_VARIABLE.test(name);
}
