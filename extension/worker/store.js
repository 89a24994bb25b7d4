// The worker's memory. It mirrors chrome.storage.local, so reading is immediate and a change is seen by
// the next line of code; whoever must not act before it is durable awaits the write.

import { DEFAULTS } from "../common/settings.js";
import { EMPTY_INBOX } from "../rules/inbox.js";
import { migrate } from "../rules/migrations.js";

/** @import {Chat, Inbox, Pin, Scope, Transfer} from "../common/types.js" */
/** @import {Settings} from "../common/settings.js" */

/** The stored records. It sends `change` after each write. */
class Store extends EventTarget {
  /** @type {Record<string, any>} */
  #data = {};
  /** @type {"storage_too_new" | "storage_failed" | null} */
  fault = null;

  /** Read the storage and migrate it, or set `fault` if it is a later release's. */
  async load() {
    // Content scripts share a process with the site. They get no judge key, and can't grant themselves scopes.
    await chrome.storage.local.setAccessLevel({ accessLevel: "TRUSTED_CONTEXTS" });
    const stored = await chrome.storage.local.get(null);
    const current = migrate(stored);
    if (!current) {
      this.fault = "storage_too_new";
      return;
    }
    this.#data = stored;
    await this.write({ ...Object.fromEntries(Object.keys(stored).map((key) => [key, null])), ...current });
  }

  /** @returns {Settings} */
  get settings() {
    return { ...DEFAULTS, ...this.chosenSettings };
  }

  /** @returns {Partial<Settings>} */
  get chosenSettings() {
    return this.#data.settings ?? {};
  }

  /** @returns {string} */
  get judgeKey() {
    return this.#data.judgeKey ?? "";
  }

  /** @returns {Inbox} */
  get inbox() {
    return this.#data.inbox ?? EMPTY_INBOX;
  }

  /** @returns {Pin | undefined} */
  get pin() {
    return this.#data.pin ?? undefined;
  }

  /** @returns {Transfer | undefined} */
  get transfer() {
    return this.#data.transfer ?? undefined;
  }

  /**
   * @param {string} key
   * @returns {Chat | undefined}
   */
  chat(key) {
    return this.#data[chatSlot(key)] ?? undefined;
  }

  /**
   * @param {string} key
   * @returns {Scope | undefined}
   */
  scope(key) {
    return this.#data[scopeSlot(key)] ?? undefined;
  }

  /** @returns {[string, Chat][]} */
  get chats() {
    return this.#all(chatSlot(""));
  }

  /** @returns {[string, Scope][]} */
  get scopes() {
    return this.#all(scopeSlot(""));
  }

  /**
   * @param {string} prefix
   * @returns {[string, any][]}
   */
  #all(prefix) {
    return Object.entries(this.#data)
      .filter(([slot, value]) => value && slot.startsWith(prefix))
      .map(([slot, value]) => [slot.slice(prefix.length), value]);
  }

  /**
   * Store all of the changes or none of them. Null removes a record.
   * @param {Record<string, unknown>} changes
   */
  async write(changes) {
    if (this.fault === "storage_too_new") throw new Error("The stored data is from a later release.");
    const changed = Object.entries(changes).filter(([slot, value]) => !same(this.#data[slot] ?? null, value));
    if (!changed.length) return;
    const before = { ...this.#data };
    Object.assign(this.#data, Object.fromEntries(changed));
    try {
      await chrome.storage.local.set(Object.fromEntries(changed));
    } catch (error) {
      for (const [slot, value] of changed) if (this.#data[slot] === value) this.#data[slot] = before[slot];
      this.fault = "storage_failed";
      throw error;
    }
    this.fault = null;
    const removed = changed.map(([slot]) => slot).filter((slot) => this.#data[slot] === null);
    for (const slot of removed) delete this.#data[slot];
    this.dispatchEvent(new Event("change"));
    if (removed.length) await chrome.storage.local.remove(removed);
  }
}

/**
 * Say whether two values are deeply equal. Chrome hands objects back with their keys sorted, so their JSON
 * can't be compared.
 * @param {any} a
 * @param {any} b
 * @returns {boolean}
 */
function same(a, b) {
  if (a === b) return true;
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => same(a[key], b[key]));
}

/** @param {string} key */
export const chatSlot = (key) => `chat:${key}`;
/** @param {string} key */
export const scopeSlot = (key) => `scope:${key}`;

export const store = new Store();
