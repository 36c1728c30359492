export class Refusal extends Error {
  constructor(message, options) {
    super(message, options);
    this.status = 409;
    this.headers = new Headers();
    Object.defineProperty(this, "ticket", { value: 7 });
  }

  advice() {
    return `see ticket ${this.ticket}`;
  }
}
