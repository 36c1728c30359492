export function table(rows) {
  const lines = [rows[0], rows[0].map(() => "---"), ...rows.slice(1)];
  console.log(`${lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n")}\n`);
}

export const verdict = (work, ratio, target) => [
  work,
  `${ratio.toFixed(3)}×`,
  `${target}×`,
  ratio <= target ? "met" : "MISSED",
];
