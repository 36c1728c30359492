const stallWatchers = new Set<() => void>();
const tellStallWatchers = () => {
  for (const watcher of stallWatchers) watcher();
};

/** Node exits, with success, when nothing is left to wait for. A run that is still under way then has failed. */
export function onStall(watcher: () => void): () => void {
  if (stallWatchers.add(watcher).size === 1) process.on("beforeExit", tellStallWatchers);
  return () => {
    if (stallWatchers.delete(watcher) && stallWatchers.size === 0) process.off("beforeExit", tellStallWatchers);
  };
}
