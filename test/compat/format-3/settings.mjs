export const settings = { language: "none" };
