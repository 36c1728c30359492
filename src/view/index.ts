import { resolve } from "node:path";
import type { SuiteReport } from "../cases/report/report.ts";
import { UsageError } from "../core/errors.ts";

export interface ViewOptions {
  /** The project. Default: the current directory. */
  cwd?: string;
  /** Where run directories are. Default: `runs`. */
  runsDir?: string;
  /** The git revision that decks are compared with. Default: `HEAD`. */
  against?: string;
  /** False leaves out the freshness check, which is the only thing that runs the project's code. */
  freshness?: boolean;
  /** The days after which a tape expires. Default: 30. */
  maxAge?: number;
  /** A suite's results, to be shown with the runs of its cases. */
  suite?: SuiteReport;
}

export interface Viewer {
  /** It holds a random token, without which nothing is served. */
  url: string;
  close(): Promise<void>;
}

/** Serves a read-only page of the decks or runs under `directory` (default: `tapes`) on 127.0.0.1. Port 0 is any. */
export async function view(directory?: string, options: ViewOptions & { port?: number } = {}): Promise<Viewer> {
  const { port } = options;
  if (port !== undefined && !(Number.isInteger(port) && port >= 0 && port <= 65535)) {
    throw new UsageError(
      "port_unusable",
      `${port} is not a port`,
      "name one up to 65535, or take any free one: --port 0",
    );
  }
  const { serve } = await import("./server.ts");
  return serve({ ...options, directory }, port);
}

/** Writes the same page as one self-contained file, and gives that file's absolute path. */
export async function exportView(
  directory: string | undefined,
  options: ViewOptions & { out: string },
): Promise<string> {
  const { exportSite } = await import("./export.ts");
  const file = resolve(options.cwd ?? ".", options.out);
  await exportSite({ ...options, directory }, file);
  return file;
}
