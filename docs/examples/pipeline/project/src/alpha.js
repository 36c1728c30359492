export function greet(name) {
  return `Hello, ${name}`;
}

export function farewell(name) {
  return `Goodbye, ${name}`;
}

export function shout(text) {
  return text.toUpperCase();
}

export function whisper(text) {
  return text.toLowerCase();
}
