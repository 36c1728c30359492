import type { DeckOwner } from "../deck-owner.ts";
import { testOwner } from "../test/owner.ts";

/**
 * A command's deck is kept like a test's, with two differences. What a failing command paid for is stored too. And the
 * command may be run with a filter, or several times at once, so no run of it is taken to make all of its exchanges.
 */
export const commandOwner: DeckOwner = { ...testOwner, storesOnlyIfPassed: false, sharesTrafficTape: true };
