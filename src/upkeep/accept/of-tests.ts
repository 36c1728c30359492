import { rmSync } from "node:fs";
import { resolve } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import { FLOWTAPE, shellCommand } from "../../core/process/shell.ts";
import { sealedVariables } from "../../http/seal/environment.ts";
import type { AcceptRequest } from "../../replay/choose/policy.ts";
import { acceptVariables } from "../../run/accept/accepting-tests.ts";
import { causeIdsOf } from "../../run/accept/offers.ts";
import { readOffers } from "../../run/accept/under-accept.ts";
import type { LaunchHooks } from "../../run/isolate/launch.ts";
import type { Deck } from "../../tape/deck.ts";
import { checkTestCommand, commandDeckFor, isExec, runTests, wholeCommandDeck } from "../change/run-tests.ts";
import { configOfDeck, requireDecks } from "../decks.ts";
import { requireKnown, requireSelected } from "../selection.ts";
import type { AcceptOptions, Offered } from "./accept.ts";

/** Runs the user's tests or command, sealed. Each request with no answer gets that of the recorded one in its place. */
export async function offersOfTests(
  directory: string | undefined,
  options: AcceptOptions & { command: readonly string[] },
  request: AcceptRequest,
  stdio: LaunchHooks["output"],
): Promise<Offered> {
  const { command, signal } = options;
  const cwd = resolve(options.cwd ?? ".");
  checkTestCommand(options, "accept", cwd);
  const decks = requireDecks(directory, options);
  const outer =
    commandDeckFor(decks, command, cwd, "accept") ?? (isExec(command) ? undefined : wholeCommandDeck(decks, command));
  const staging = makeTemporaryDirectory("accept");
  try {
    const variables = {
      // `exec` seals its command by itself. Any other may hold code that no runner of flowtape's has sealed.
      ...(!outer && sealedVariables(process.env, (await configOfDeck(decks[0] as Deck, cwd)).http)),
      ...acceptVariables({ decks: resolve(cwd, directory ?? "tapes"), offers: staging, request }),
    };
    const exit = await runTests({ command, verb: "accept" }, { outer, decks }, { cwd, variables, signal, stdio });
    if (signal?.aborted) throw new FlowtapeError("interrupted", "interrupted; no tape was changed");
    const offers = readOffers(staging);
    const tests = shellCommand(...command);
    if (!offers)
      throw new FlowtapeError(
        "accept_refused",
        `${tests} ran no taped test`,
        `add flowtape to its runner: ${FLOWTAPE} init`,
      );
    requireKnown("cause", request.causes, causeIdsOf(offers));
    const known = request.keys.length > 0 ? decks.flatMap((deck) => [...deck.readable().values()]) : [];
    requireSelected({ keys: [...request.keys] }, known);
    return {
      offers,
      alreadyFresh: exit.code === 0 ? request.keys.filter((key) => !offers.some((offer) => offer.key === key)) : [],
      problems: exit.code === 0 ? [] : [`${tests} failed; only the tapes of the tests that passed can be accepted`],
    };
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}
