// Keeping bindings, delivery targets and the pin true as tabs and Herdr change.

import { refusal } from "../../common/channel.js";
import { refreshBindings } from "../../rules/binding.js";
import { recheck } from "../../rules/pin.js";
import { expired, isProjectKey, isTabKey, keysOf } from "../../rules/records.js";
import { conversationIn, conversations } from "../conversation.js";
import { runtime } from "../runtime.js";
import { chatSlot, scopeSlot, store } from "../store.js";
import { activeTabs } from "../tabs.js";

/** @import {Conversation} from "../conversation.js" */
/** @import {Page} from "../pages.js" */

const DAY_MS = 24 * 3600 * 1000;

/** @type {string | undefined} */
let lastInFront;
/** @type {WeakMap<Page, boolean>} */
const keptLoaded = new WeakMap();

/**
 * Turn Auto on or off for a conversation's scope.
 * @param {Conversation} conversation
 * @param {boolean} auto
 */
export function setAuto(conversation, auto) {
  const refused = auto && autoRefusal(conversation);
  return refused ? refusal(refused) : conversation.updateScope((scope) => ({ ...scope, auto }));
}

/**
 * Say why Auto can't be turned on here, or return null if it can.
 * @param {Conversation} conversation
 */
export function autoRefusal({ chat, scopeKey }) {
  if (chat.movedTo) return "handed_off";
  return isProjectKey(scopeKey) && !store.settings.projectAuto ? "project_switch_off" : null;
}

/** Give what was set up on a new-chat page to the conversation that begins there, and to no other. */
export async function adoptNewConversations() {
  /** @type {Record<string, unknown>} */
  const changes = {};
  for (const { site, place, view, tabId, chatKey, scopeKey } of conversations()) {
    const blank = keysOf(site.id, { ...place, chatId: null }, tabId).chatKey;
    if (!place.chatId || !view.born || !store.chat(blank) || store.chat(chatKey)) continue;
    Object.assign(changes, {
      [chatSlot(chatKey)]: { ...store.chat(blank), scopeKey },
      [chatSlot(blank)]: null,
    });
    const scope = !place.projectId && store.scope(blank);
    if (scope)
      Object.assign(changes, {
        [scopeSlot(chatKey)]: { ...scope, target: chatKey },
        [scopeSlot(blank)]: null,
      });
  }
  await store.write(changes);
}

/** Give every open conversation of a scope a ref, and mark it as in use. */
export async function touchOpenConversations() {
  const due = conversations().filter(({ chatKey, scopeKey, scope, now }) => {
    const chat = store.chat(chatKey);
    return chat ? now - chat.touchedAt > DAY_MS || (scopeKey !== chatKey && !chat.scopeKey) : scope;
  });
  await Promise.all(due.map((conversation) => conversation.update({ touchedAt: conversation.now })));
}

/** Make the tab in front its Project's delivery target, unless a handoff is moving that. */
export async function followActiveTab() {
  const front = conversationIn(activeTabs.foremost);
  const arrived = front?.chatKey !== lastInFront;
  lastInFront = front?.chatKey;
  if (!front?.scope || !front.place.chatId || front.chat.movedTo) return;
  if (store.transfer?.sourceScope === front.scopeKey) return;
  if (arrived || !front.scope.target) {
    await front.updateScope((scope) => ({ ...scope, target: front.chatKey, activeAt: front.now }));
  }
}

/** Bring every binding, and the pin, up to date with the latest snapshot. */
export async function followHerdr() {
  const { snapshot } = runtime;
  if (!snapshot) return;
  const scopes = store.scopes.map(([key, scope]) => [scopeSlot(key), refreshBindings(scope, snapshot)]);
  await store.write({ ...Object.fromEntries(scopes), pin: store.pin ? recheck(store.pin, snapshot) : null });
}

/** Keep Chrome's memory saver from unloading a background tab that is waiting to be woken. */
export async function keepWaitingTabsLoaded() {
  for (const { page, tabId, auto, chat } of conversations()) {
    const keep = auto || chat.queue.length > 0 || Boolean(chat.bridge || chat.outgoing);
    if (keep === (keptLoaded.get(page) ?? false)) continue;
    keptLoaded.set(page, keep);
    await chrome.tabs.update(tabId, { autoDiscardable: !keep });
  }
}

/** Forget what belonged to closed tabs, and what has long been unused. */
export async function forgetOldRecords() {
  const open = new Set((await chrome.tabs.query({})).map(({ id }) => String(id)));
  const orphans = (/** @type {[string, unknown][]} */ records) =>
    records.map(([key]) => key).filter((key) => isTabKey(key) && !open.has(key.split("/").at(-1) ?? ""));
  const old = expired(store.chats, store.scopes, Date.now());
  const slots = [
    ...[...old.chats, ...orphans(store.chats)].map(chatSlot),
    ...[...old.scopes, ...orphans(store.scopes)].map(scopeSlot),
  ];
  await store.write(Object.fromEntries(slots.map((slot) => [slot, null])));
}
