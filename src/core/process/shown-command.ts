import { looksGenerated, looksSecret } from "../redact/likeness.ts";
import { isSecretVariable } from "../redact/names.ts";

const NAMES_CREDENTIAL =
  /^-{1,2}(\S*(pass|pwd|token|key|secret|auth|credential)\S*|[pu]|user)$|^(Bearer|Basic)$|[\w-](key|token):$/i;

/**
 * A command line as a tape or a message may hold it. A program's arguments reach no model, and may hold a secret that
 * flowtape knows nothing of, so each one that could be a secret is left out.
 */
export function withoutPossibleSecrets(line: string): string {
  let previous = "";
  return line.replace(/[^\s"'=]+/g, (word) => {
    const isValue = NAMES_CREDENTIAL.test(previous) || isSecretVariable(previous);
    previous = word;
    if (/REDACTED|\{\{flowtape:/.test(word) || (/^--?[a-z-]+$/i.test(word) && word.length < 30)) return word;
    const isName = /^[a-z_./@:*-]+$/i.test(word) || /[./][a-z][a-z\d]{0,4}$/.test(word);
    return isValue || looksGenerated(word) || (looksSecret(word) && !isName) ? "…" : word;
  });
}
