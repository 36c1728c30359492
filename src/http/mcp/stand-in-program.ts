/** The program that `standInCommand` names. */

import { RELAY_VARIABLE } from "../../core/types/relay.ts";
import { standIn } from "./stand-in.ts";

const [settings = "", ...server] = process.argv.slice(2);
standIn(process.env[RELAY_VARIABLE] ?? "", JSON.parse(settings), server);
