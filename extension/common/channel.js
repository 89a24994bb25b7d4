// Requests and notifications in both directions over one extension port.

/** @import {Answer} from "./types.js" */
/** @typedef {Record<string, (params: any) => unknown>} Handlers */

/** One end of a port, which matches answers to requests. */
export class Channel {
  #port;
  #handlers;
  #nextId = 1;
  /** @type {Map<number, (answer: Answer) => void>} */
  #waiting = new Map();

  /**
   * @param {chrome.runtime.Port} port
   * @param {Handlers} handlers All that the other end may ask.
   * @param {() => void} onClose
   */
  constructor(port, handlers, onClose) {
    this.#port = port;
    this.#handlers = handlers;
    port.onMessage.addListener((message) => this.#receive(message));
    port.onDisconnect.addListener(() => {
      void chrome.runtime.lastError; // reading it keeps Chrome from logging an ordinary close
      for (const resolve of this.#waiting.values()) resolve({ ok: false, code: "disconnected" });
      this.#waiting.clear();
      onClose();
    });
  }

  /**
   * Send a request and wait for its answer. This never rejects: `disconnected` means that the other end may
   * or may not have acted.
   * @param {string} name
   * @param {object} [params]
   * @returns {Promise<Answer>}
   */
  ask(name, params = {}) {
    const id = this.#nextId++;
    if (!this.#post({ id, name, params })) return Promise.resolve({ ok: false, code: "disconnected" });
    return new Promise((resolve) => this.#waiting.set(id, resolve));
  }

  /**
   * Send a notification, which gets no answer.
   * @param {string} name
   * @param {unknown} params
   */
  tell(name, params) {
    this.#post({ name, params });
  }

  /** @param {object} message */
  #post(message) {
    try {
      this.#port.postMessage(message);
      return true;
    } catch {
      return false;
    }
  }

  /** @param {{id?: number, name?: string, params?: unknown, answer?: Answer}} message */
  async #receive({ id, name, params, answer }) {
    if (name === undefined) {
      if (id === undefined || !answer) return;
      this.#waiting.get(id)?.(answer);
      this.#waiting.delete(id);
      return;
    }
    const reply = await this.#handle(name, params);
    if (id !== undefined) this.#post({ id, answer: reply });
  }

  /**
   * @param {string} name
   * @param {unknown} params
   */
  async #handle(name, params) {
    if (!Object.hasOwn(this.#handlers, name)) return refusal("not_allowed");
    try {
      return (await this.#handlers[name]?.(params)) ?? { ok: true };
    } catch (error) {
      console.error(name, error);
      return { ...refusal("failed"), message: String(error) };
    }
  }
}

/**
 * @param {string} code
 * @returns {Answer}
 */
export function refusal(code) {
  return { ok: false, code };
}

/**
 * Open a page's line to the service worker. Chrome may stop the worker; connecting again starts it.
 * @param {Handlers} handlers
 * @param {{onReady: () => void}} events
 */
export function connectToWorker(handlers, { onReady }) {
  /** @type {Channel} */
  let channel;
  /** @type {PromiseWithResolvers<void>} */
  let opened = Promise.withResolvers();
  let failures = 0;
  const ready = () => {
    failures = 0;
    opened.resolve();
    onReady();
  };
  const open = () => {
    if (!chrome.runtime?.id) return; // the extension was removed or updated
    channel = new Channel(chrome.runtime.connect(), { ...handlers, ready }, () => {
      if (!failures++) opened = Promise.withResolvers();
      if (failures < 3) open();
      else setTimeout(open, 1000);
    });
  };
  open();
  // Chrome closes the ports of a page that it keeps for the Back button, and doesn't tell the page.
  addEventListener("pageshow", (event) => event.isTrusted && event.persisted && open());
  return {
    /** @type {Channel["ask"]} */
    ask: (request, params) => opened.promise.then(() => channel.ask(request, params)),
    /** @type {Channel["tell"]} */
    tell: (notification, params) => channel.tell(notification, params),
  };
}

/** @typedef {ReturnType<typeof connectToWorker>} WorkerLine */
