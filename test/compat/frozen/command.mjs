import { converse } from "./client.mjs";

console.log(JSON.stringify(await converse("command")));
