import { join, resolve } from "node:path";
import { shownPath } from "../../core/fs/paths.ts";
import { TapedFile } from "../../run/owners/test/file/taped-file.ts";
import { mochaFlags } from "./flags.ts";
import type { Runnable, Suite } from "./mocha-types.ts";

/** Stands for a file, so that the hooks of a root hook plugin have a deck too. */
const ROOT_HOOKS = "(root hooks)";

/** The test files of a Mocha process. It loads them all before it runs any, so they are all open at once. */
export class MochaFiles {
  readonly #root = process.cwd();
  readonly #flags = mochaFlags();
  readonly #open = new Map<string, TapedFile>();
  readonly #closed: TapedFile[] = [];
  /** Mocha does not note the file of a hook that is outside any suite. */
  readonly #declaredIn = new WeakMap<Runnable, string>();

  /** Opens a file, and loads it with `loadIt`. */
  async load(given: string, root: Suite, loadIt: () => Promise<void>): Promise<void> {
    const path = resolve(given);
    const file = await this.open(path);
    const earlier = new Set(onceHooksOf(root));
    try {
      await loadIt();
    } catch (error) {
      await file.close({ broken: true });
      throw error;
    }
    for (const hook of onceHooksOf(root)) if (!earlier.has(hook)) this.#declaredIn.set(hook, path);
  }

  async open(path: string): Promise<TapedFile> {
    const root = this.#root;
    for (const file of this.#closed.splice(0)) file.release();
    const named = path === join(root, ROOT_HOOKS) ? [] : [shownPath(path, root)];
    const { kept, filter } = this.#flags;
    const command = (_: string, flags: string[]) => ["npx", "mocha", ...named, ...kept, ...flags];
    const file =
      this.#open.get(path) ?? (await TapedFile.open({ path, root, cwd: root, options: {}, command, filter }));
    this.#open.set(path, file);
    return file;
  }

  pathOf(runnable: Runnable): string {
    return resolve(this.#root, this.#declaredIn.get(runnable) ?? runnable.file ?? ROOT_HOOKS);
  }

  of(runnable: Runnable): TapedFile | undefined {
    return this.#open.get(this.pathOf(runnable));
  }

  /** Hands over the open files to be closed. In watch mode and in a worker, the next run opens its own. */
  takeAll(): [path: string, file: TapedFile][] {
    const all = [...this.#open];
    this.#closed.push(...this.#open.values());
    this.#open.clear();
    return all;
  }
}

/** A suite's own `before` and `after` hooks. */
export function onceHooksOf(suite: Suite): Runnable[] {
  return [...suite.getHooks("beforeAll"), ...suite.getHooks("afterAll")];
}
