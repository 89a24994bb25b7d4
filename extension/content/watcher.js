// Reports the page to the worker: at once on a first change, then at the worker's pace until it is still.

import { estimateTokens } from "../common/text.js";
import { sentFrom } from "../rules/delivery.js";
import { findInTurn, findMessages, findVisible, permissionCard, problemIn, wordsOf } from "./reader.js";

/** @import {Sent, Turn, View} from "../common/types.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Site} from "../sites/index.js" */
/** @import {Composer} from "./composer.js" */
/** @import {Message} from "./reader.js" */

const TURNS = 8;
const QUESTION_CHARACTERS = 4000;
const REPLY_CHARACTERS = 1_000_000;

/**
 * Join the user's first and last messages, which tell one conversation from another.
 * @param {Message[]} messages
 */
function askedIn(messages) {
  const own = messages.filter(({ role }) => role === "user");
  return [...own.slice(0, 1), ...own.slice(-1)].map(({ id, element }) => id + element.textContent).join();
}

/** Reads the page into a `View`, and reports it when it changes. */
export class Watcher {
  #site;
  #composer;
  #worker;
  #afterChange;
  #paced = true;
  #dirty = false;
  #reported = "";
  #activity = "";
  #changedAt = Date.now();
  /** @type {string | null | undefined} */
  #chatId;
  /** What `askedIn` last gave. */
  #asked = "";
  /** The same, of the conversation that the URL has left. */
  #left = "";
  /** @type {string | null | undefined} That conversation. */
  #leftId;
  #submittedWhileNew = false;
  /** @type {string | null | undefined} The conversation that the user last chose by a link, or with Back. */
  #chosen;
  #born = false;
  /** @type {Sent | null} */
  #submitted = null;
  /** @type {WeakMap<Element, {length: number, tokens: number}>} */
  #sizes = new WeakMap();
  /** @type {WeakSet<Element>} "Allow once" buttons that we have pressed. */
  pressed = new WeakSet();

  /**
   * @param {Site} site
   * @param {Composer} composer
   * @param {WorkerLine} worker
   * @param {() => void} afterChange
   * @param {AbortSignal} signal
   */
  constructor(site, composer, worker, afterChange, signal) {
    this.#site = site;
    this.#composer = composer;
    this.#worker = worker;
    this.#afterChange = afterChange;
    const observer = new MutationObserver(() => this.#changed());
    observer.observe(document.documentElement, {
      subtree: true,
      childList: true,
      characterData: true,
      attributes: true,
    });
    signal.addEventListener("abort", () => observer.disconnect());
    // A draft is reported without waiting: if the page then hangs, the worker must know not to reload it.
    const typed = () => (this.#reported.includes('"draft":true') ? this.#changed() : this.report());
    addEventListener("input", typed, { signal });
    for (const type of ["focusin", "focusout", "blur", "popstate"])
      addEventListener(type, () => this.#changed(), { signal });
    const choose = (/** @type {string | undefined} */ address) => {
      const url = URL.parse(address ?? "");
      if (url?.origin !== site.origin) return;
      this.#chosen = site.locate(url)?.chatId;
      // Readings are paced, so the last one may have missed a message that is about to be left behind.
      if (!this.#left && this.#chatId === (this.#place()?.chatId ?? null))
        this.#asked = askedIn(findMessages(site));
    };
    const first = { capture: true, signal };
    addEventListener("popstate", () => choose(location.href), first);
    addEventListener(
      "click",
      ({ target }) => target instanceof Element && choose(target.closest("a")?.href),
      first,
    );
  }

  /** Report the whole page again, since a new worker knows nothing. */
  restart() {
    this.#reported = "";
    this.report();
  }

  /**
   * Note that a message is being sent. A message sent from a new-chat page makes the conversation that
   * follows ours.
   */
  noteSubmit() {
    this.#submittedWhileNew = !this.#place()?.chatId;
  }

  /** @param {string} text What the user is sending by hand. */
  noteOwnMessage(text) {
    this.#submitted = sentFrom(text, this.read(), Date.now());
    this.noteSubmit();
  }

  report() {
    this.#paced = true;
    this.#worker.tell("changed", { view: this.#readIfNew() });
  }

  /** Answer the worker's look: whether the page has changed since the last, and how. */
  look() {
    this.#paced = this.#dirty;
    return this.#dirty ? { ok: true, changing: true, view: this.#readIfNew() } : { ok: true };
  }

  #changed() {
    if (this.#paced) this.#dirty = true;
    else this.report();
  }

  #readIfNew() {
    this.#dirty = false;
    const view = this.read();
    const next = JSON.stringify(view);
    const isNew = next !== this.#reported;
    this.#reported = next;
    this.#afterChange();
    return isNew ? view : undefined;
  }

  #place() {
    return this.#site.locate(new URL(location.href));
  }

  /**
   * Read the page as it is now.
   * @returns {View}
   */
  read() {
    const site = this.#site;
    const messages = findMessages(site);
    const asked = messages.findLast(({ role }) => role === "user")?.element;
    const turns = this.#turnsOf(messages);
    const card = permissionCard(site);
    const unfinished = findInTurn(site, "unfinished", asked);
    const signs = {
      streaming: Boolean(findVisible(site, "streaming")),
      unfinished: Boolean(unfinished),
      tool: Boolean(findInTurn(site, "tool", asked)),
      permission: card && {
        app: card.app,
        pressable: Boolean(card.button && !this.pressed.has(card.button)),
      },
      problem: problemIn(site, asked),
      retryable: Boolean(findInTurn(site, "retry", asked)),
    };
    const settledIn = this.#followNavigation(messages, signs.streaming);
    // Reasoning is not reported, but it is activity.
    const lengths = [unfinished, messages.at(-1)?.element].map((element) => element?.textContent.length);
    const activity = JSON.stringify([this.#chatId, signs, turns, lengths]);
    if (activity !== this.#activity) this.#changedAt = Date.now();
    this.#activity = activity;
    // With an id and no messages, it is still loading, or its markup is not what we know.
    const recognised = settledIn && Boolean(this.#composer.element) && (!this.#chatId || Boolean(asked));
    return {
      url: location.href,
      openedAt: Math.round(performance.timeOrigin),
      recognised,
      born: this.#born,
      draft: this.#composer.hasDraft,
      ...signs,
      turns: settledIn ? turns : [],
      submitted: this.#submitted,
      sizes: site.can.includes("autoHandoff") && !signs.streaming ? this.#sizesOf(messages) : {},
      changedAt: this.#changedAt,
    };
  }

  /**
   * Follow a move to another conversation. These sites change the URL before the messages, so return false
   * while the old ones are still there.
   * @param {Message[]} messages
   * @param {boolean} streaming
   */
  #followNavigation(messages, streaming) {
    const chatId = this.#place()?.chatId ?? null;
    const own = messages.filter(({ role }) => role === "user");
    if (chatId !== this.#chatId) {
      // A new-chat page may also be left for an old conversation, which must inherit nothing from it.
      const begun = own.length === 1 || (!own.length && !this.#composer.hasDraft);
      this.#born =
        Boolean(chatId) && !this.#chatId && this.#submittedWhileNew && begun && chatId !== this.#chosen;
      if (!this.#left) this.#leftId = this.#chatId;
      const elsewhere = (this.#chatId || chatId === this.#chosen) && chatId !== this.#leftId;
      this.#left = elsewhere ? this.#asked : "";
      if (!this.#born) this.#submitted = null;
      this.#submittedWhileNew = false;
      this.#chosen = undefined;
      this.#chatId = chatId;
    }
    this.#asked = askedIn(messages);
    if (this.#asked !== this.#left) this.#left = "";
    if (!chatId && own.length && streaming && !this.#left) this.#submittedWhileNew = true; // by voice, say
    return !this.#left;
  }

  /**
   * Read the last few turns. A turn's last message stands for it. Of the model's, only the latest is read.
   * @param {Message[]} messages
   * @returns {Turn[]}
   */
  #turnsOf(messages) {
    const kept = messages.filter(
      ({ role }, index) => role === "user" || messages[index + 1]?.role !== "assistant",
    );
    return kept.slice(-TURNS).map(({ id, role, element }) => {
      if (role !== "user" && element !== messages.at(-1)?.element) return { id, role, text: "" };
      const limit = role === "user" ? QUESTION_CHARACTERS : REPLY_CHARACTERS;
      return { id, role, text: wordsOf(this.#site, element).slice(0, limit) };
    });
  }

  /**
   * Estimate each message's tokens. Only the last two can still grow, so only they are measured again.
   * @param {Message[]} messages
   */
  #sizesOf(messages) {
    return Object.fromEntries(
      messages.map(({ id, element }, index) => {
        let size = this.#sizes.get(element);
        if (!size || (index >= messages.length - 2 && size.length !== element.textContent.length)) {
          size = { length: element.textContent.length, tokens: estimateTokens(element.textContent) };
          this.#sizes.set(element, size);
        }
        return [id, size.tokens];
      }),
    );
  }
}
