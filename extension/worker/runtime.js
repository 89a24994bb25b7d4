// The way to the runtime: one Native Messaging port to the host, which holds the Unix socket.

import { refusal } from "../common/channel.js";

/** @import {Answer, Snapshot} from "../common/types.js" */

const HOST = "dev.herdr.mcp";
const PROTOCOL = 1;
/** A restart of the runtime takes about this long at most; after that it counts as unavailable. */
const GRACE_MS = 6000;
const MAX_RETRY_MS = 15_000;

/** @typedef {"host_missing" | "host_forbidden" | "host_failed" | "runtime_down" | "version_mismatch"} Reason */

/**
 * Name why the host's port closed, from Chrome's error message.
 * @param {string} error
 * @returns {Reason}
 */
function hostFault(error) {
  if (/not found/.test(error)) return "host_missing";
  return /forbidden/.test(error) ? "host_forbidden" : "host_failed";
}

/** The connection to the runtime, with its latest snapshot. It reconnects by itself. */
class Runtime extends EventTarget {
  /** @type {Snapshot | null} Null unless it is current. */
  snapshot = null;
  /** @type {Reason | null} */
  reason = null;
  /** Where the host looks for the runtime. */
  socket = "";
  #lostAt = 0;
  /** @type {chrome.runtime.Port | null} */
  #port = null;
  #retryMs = 1000;
  #retry = 0;
  #parts = "";
  #nextId = 1;
  /** @type {Map<number, (answer: Answer) => void>} */
  #waiting = new Map();

  get state() {
    if (this.snapshot) return "live";
    if (!this.reason) return "connecting";
    return Date.now() - this.#lostAt < GRACE_MS ? "reconnecting" : "unavailable";
  }

  /** Start the host unless it is running. */
  connect() {
    if (this.#port) return;
    clearTimeout(this.#retry);
    this.#port = chrome.runtime.connectNative(HOST);
    this.#port.onMessage.addListener((message) => this.#receive(message));
    this.#port.onDisconnect.addListener(() => {
      const error = chrome.runtime.lastError?.message ?? "";
      this.#port = null;
      this.#parts = "";
      this.#lose(hostFault(error));
      this.#retry = setTimeout(() => this.connect(), this.#retryMs);
      this.#retryMs = Math.min(this.#retryMs * 2, MAX_RETRY_MS);
    });
  }

  /**
   * Send the runtime a request. This never rejects and never retries: `runtime_unavailable` was not sent;
   * `uncertain` may have run.
   * @param {string} operation
   * @param {object} [params]
   * @returns {Promise<Answer>}
   */
  async ask(operation, params = {}) {
    if (!this.#port || !this.snapshot) return refusal("runtime_unavailable");
    const id = this.#nextId++;
    try {
      this.#port.postMessage({ id, operation, params });
    } catch {
      return refusal("runtime_unavailable");
    }
    return new Promise((resolve) => this.#waiting.set(id, resolve));
  }

  /** @param {any} message */
  #receive(message) {
    if (message.part !== undefined) {
      // Chrome takes at most 1 MiB at a time from a host.
      this.#parts += message.part;
      if (message.more) return;
      const whole = this.#parts;
      this.#parts = "";
      this.#receive(JSON.parse(whole));
    } else if (message.event === "offline") {
      this.socket = message.socket;
      this.#lose("runtime_down");
    } else if (message.event === "snapshot" && message.protocol !== PROTOCOL) {
      this.#lose("version_mismatch");
    } else if (message.event === "snapshot") {
      this.snapshot = message.snapshot;
      this.reason = null;
      this.#retryMs = 1000;
      this.dispatchEvent(new Event("change"));
    } else {
      this.#waiting.get(message.id)?.(message.answer);
      this.#waiting.delete(message.id);
    }
  }

  /**
   * Forget the snapshot, and answer every open request with `uncertain`.
   * @param {Reason} reason
   */
  #lose(reason) {
    if (this.snapshot) this.#lostAt = Date.now();
    this.snapshot = null;
    this.reason = reason;
    for (const resolve of this.#waiting.values()) resolve(refusal("uncertain"));
    this.#waiting.clear();
    this.dispatchEvent(new Event("change"));
  }
}

export const runtime = new Runtime();
