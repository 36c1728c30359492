import fc from "fast-check";

export const SEED = Number(process.env.FLOWTAPE_STRESS_SEED ?? 1);
export const FUZZ_RUNS = Number(process.env.FLOWTAPE_FUZZ_RUNS ?? 100);

export function sized({ short, full }) {
  return process.env.FLOWTAPE_STRESS === "short" ? short : full;
}

/** `count` seeded points among 1 to `total`, one from each equal stretch, so that no part of a run is left out. */
export function spread(count, total) {
  const offsets = fc.sample(fc.noBias(fc.nat(999)), { seed: SEED, numRuns: count });
  return offsets.map((offset, index) => 1 + Math.floor(((index + offset / 1000) * total) / count));
}
