export const outline = (topic: string) => `Outline a post on ${topic}.`;
export const draft = (plan: string) => `Write the post from this outline: ${plan}`;
export const polish = (text: string, style: string) => `${style}Polish this: ${text}`;
