// One conversation as a feature sees it: the page as it was at this moment, and the records as they are.

import { newId } from "../common/text.js";
import { autoIsOn, workingAgents } from "../rules/binding.js";
import { newChat, newScope } from "../rules/records.js";
import { phaseOf } from "../rules/turn.js";
import { chatPages } from "./pages.js";
import { runtime } from "./runtime.js";
import { chatSlot, scopeSlot, store } from "./store.js";

/** @import {Chat, Scope} from "../common/types.js" */
/** @import {Capability} from "../sites/index.js" */
/** @import {Page, Report} from "./pages.js" */

/** One tab's conversation: a fixed view of its page, and live access to its stored records. */
export class Conversation {
  /** @param {Page & {report: Report}} page */
  constructor(page) {
    this.page = page;
    this.site = page.site;
    this.tabId = page.tabId;
    this.place = page.report.place;
    this.view = page.report.view;
    this.chatKey = page.report.chatKey;
    this.scopeKey = page.report.scopeKey;
    this.now = Date.now();
    this.phase = phaseOf(this.view, this.now, this.site.quietMs, store.settings);
  }

  /**
   * The stored record, or a blank one: nothing is stored about a conversation until something is done in it.
   */
  get chat() {
    return store.chat(this.chatKey) ?? newChat("", this.now);
  }

  get scope() {
    return store.scope(this.scopeKey);
  }

  get auto() {
    return !this.chat.movedTo && autoIsOn(this.scopeKey, this.scope, store.settings);
  }

  get working() {
    return workingAgents(this.scope, runtime.snapshot);
  }

  /** Every tab that shows it. */
  get tabs() {
    return conversations().filter(({ chatKey }) => chatKey === this.chatKey);
  }

  /** Whether a message may begin a turn now. One tab being mid-turn holds them all. */
  get ready() {
    return (
      this.phase === "settled" && !this.view.draft && !this.tabs.some(({ phase }) => phase === "replying")
    );
  }

  /** @param {Capability} capability */
  can(capability) {
    return this.site.can.includes(capability);
  }

  /** Return the same page as it is now, unless it has moved on to something else. */
  again() {
    return this.tabs.find(({ page }) => page === this.page);
  }

  /**
   * Store changes to the conversation's record, making the record if there is none.
   * @param {Partial<Chat>} changes
   */
  update(changes) {
    const chat = store.chat(this.chatKey) ?? newChat(newId("bsr_"), this.now);
    return store.write({ [chatSlot(this.chatKey)]: { ...chat, ...changes, scopeKey: this.scopeKey } });
  }

  /**
   * Store a change to the conversation's scope, making the scope if there is none.
   * @param {(scope: Scope) => Scope} change
   */
  async updateScope(change) {
    const target = this.place.chatId || !this.place.projectId ? this.chatKey : null;
    const scope = this.scope ?? newScope(newId("hc_"), target, this.now);
    await Promise.all([this.update({}), store.write({ [scopeSlot(this.scopeKey)]: change(scope) })]);
  }
}

/** List a conversation for each tab, the freshest first. */
export function conversations() {
  return chatPages().map((page) => new Conversation(page));
}

/**
 * Find the conversation with this key. Of duplicate tabs, the freshest speaks: sending from one that is
 * behind would fork the conversation.
 * @param {string} chatKey
 */
export function conversationAt(chatKey) {
  const page = chatPages().find(({ report }) => report.chatKey === chatKey);
  return page && new Conversation(page);
}

/**
 * Find the conversation that a tab shows.
 * @param {number | undefined} tabId
 */
export function conversationIn(tabId) {
  const page = chatPages().find((candidate) => candidate.tabId === tabId);
  return page && new Conversation(page);
}
