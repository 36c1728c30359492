export const prompt = (topic, style) => `${style.trim()} Tell of ${topic}.`;
export const unused = () => "unused";
