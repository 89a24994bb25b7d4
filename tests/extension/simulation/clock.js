// Virtual time, and the ports whose messages travel through it.

export class Clock {
  now = 1_800_000_000_000;
  #due = [];
  #count = 0;

  after(ms, action) {
    const timer = { at: this.now + Math.max(0, ms), id: ++this.#count, action };
    const index = this.#due.findIndex(({ at }) => at > timer.at);
    this.#due.splice(index < 0 ? this.#due.length : index, 0, timer);
    return timer.id;
  }

  cancel(id) {
    this.#due = this.#due.filter((timer) => timer.id !== id);
  }

  async pass(ms) {
    const end = this.now + ms;
    do {
      await new Promise(setImmediate); // every promise that can settle does
      const timer = this.#due[0]?.at <= end ? this.#due.shift() : null;
      this.now = timer?.at ?? end;
      if (!timer) return;
      timer.action();
    } while (this.now <= end);
  }
}

export function event() {
  const listeners = [];
  return {
    addListener: (listener) => listeners.push(listener),
    fire(...values) {
      for (const listener of listeners) listener(...values);
    },
  };
}

/** Two connected ports. As in Chrome, messages are copied, keep their order, and are lost at a close. */
export function portPair(clock, latency) {
  let open = true;
  const ends = [0, 1].map(() => ({ onMessage: event(), onDisconnect: event(), lastAt: 0 }));
  for (const [end, other] of [ends, ends.toReversed()]) {
    end.postMessage = (message) => {
      if (!open) throw new Error("disconnected");
      const text = JSON.stringify(message);
      end.lastAt = Math.max(end.lastAt, clock.now + latency());
      clock.after(end.lastAt - clock.now, () => open && other.onMessage.fire(JSON.parse(text)));
    };
    end.disconnect = () => {
      if (open) clock.after(1, () => other.onDisconnect.fire());
      open = false;
    };
  }
  return ends;
}
