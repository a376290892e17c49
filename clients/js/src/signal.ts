// Wakes whoever waits for something to change. They then look for themselves.

export class Signal {
  #wakers: (() => void)[] = [];

  next(): Promise<void> {
    return new Promise((wake) => this.#wakers.push(wake));
  }

  raise(): void {
    this.#wakers.splice(0).forEach((wake) => wake());
  }
}
