export const price = (amount) => `$${amount}`;
