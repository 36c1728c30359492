// A scripted model in a process of its own. It answers at once, and prints its port.
import { startModel } from "../http/workloads.mjs";

console.log((await startModel({ atOnce: true })).ref().address().port);
