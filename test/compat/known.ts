// These were true of the first release, and must stay true of every later one.

/** Of every file under `frozen/`. */
export const CHECKSUM = "a1cba43838a41388d6aaf18b6c643e3978b1a76e0e1e5b6ef97f574594bfa696";

/** Of the calls of the flow `everything`. */
export const FINGERPRINTS = {
  "Values & more": "bc9b5ec2ca137a4a8b738d90d23433c9f6eeb0ffa9cb60f696578b1e1de1e1e2",
  "count-alpha": "bef97961e931ed62bd008155e2aceeca787d75ff08caaf1aee7ae1e17779823b",
  "count-alpha~2": "d19c7c6322155958700ac26726280eed75c1691d9d48c48c9d0228683c07cef6",
  "refuse-Über/CON": "e762d771f3c2e7e44000c7d8c515993a317d4dde9ea28d413851bf626e80f2ec",
  build: "654a74a5d07aa3336fb63dbe39baf64557398a302de6ef1960412bffb2f03c06",
  "summarize-alpha": "931cb0058c42b341ab9334be1c5080fb180d98525b47838483f1a3d6b6930440",
  "summarize-beta": "f0631c92e284061aaf27d05fcf9159d34c6b8433c310559a998086b54c3bc9fd",
  "chat-flow": "02fc0ec7c1a5706252449cda5768f29f433ad6678c87b81f5e7b8ed14ea597a7",
};

/** Of every file under `format-2/`, which the second release recorded. */
export const FORMAT_2_CHECKSUM = "3c09e179f1a5173fc0fdb4815cd4fd120f470003afed35623092227baa0ff6ef";

/** Of every file under `format-3/`, which the third release recorded. */
export const FORMAT_3_CHECKSUM = "85bd49b0cbf5fda776e97f1f30d207f6124b57f9bca8c25ef641e3304187bc07";
