// Putting a message into a conversation, and settling what it carried once the page shows it.

import { refusal } from "../../common/channel.js";
import { afterSent } from "../../rules/bridge.js";
import { deliveryState, pressed, sighting } from "../../rules/delivery.js";
import { markHeard } from "../../rules/inbox.js";
import { without } from "../../rules/queue.js";
import { isMidTurn } from "../../rules/turn.js";
import { chatSlot, store } from "../store.js";

/** @import {Answer, Receipt} from "../../common/types.js" */
/** @import {Conversation} from "../conversation.js" */
/** @import {Page} from "../pages.js" */

const MAX_PAUSE_MS = 120_000;

/** @type {Set<string>} */
const typing = new Set();
/** @type {WeakMap<Page, {count: number, until: number}>} Pages whose composer didn't take our text. */
const failures = new WeakMap();

/**
 * Why nothing can be typed now, or null.
 * @param {Conversation} conversation
 */
export function sendRefusal({ chat, chatKey, phase, tabs }) {
  if (phase === "unrecognised") return "unrecognised";
  if (chat.outgoing || typing.has(chatKey)) return "delivery_pending";
  return tabs.some(isMidTurn) ? "replying" : null;
}

/**
 * Whether an automatic message may be tried now.
 * @param {Conversation} conversation
 */
export function maySpeak(conversation) {
  const paused = conversation.now < (failures.get(conversation.page)?.until ?? 0);
  return conversation.ready && !paused && !sendRefusal(conversation);
}

/**
 * `ok` means that Send may have been pressed; any refusal means that it surely wasn't.
 * @param {Conversation} conversation
 * @param {string} text
 * @param {object} [options]
 * @param {Receipt} [options.receipt]
 * @param {string} [options.replacing] A draft that the user asked us to send in this form.
 * @param {() => boolean} [options.wanted] Asked again at the last moment.
 * @param {() => Promise<void>} [options.beforePress]
 * @returns {Promise<Answer>}
 */
export async function say(conversation, text, { receipt = {}, replacing, wanted, beforePress } = {}) {
  const refused = sendRefusal(conversation);
  if (refused) return refusal(refused);
  const { page, chatKey, view } = conversation;
  typing.add(chatKey);
  try {
    const typed = await page.channel.ask("type", { text, url: view.url, replacing });
    if (!typed.ok) return await noteRefusal(conversation, typed);
    const current = conversation.again();
    if (!current || wanted?.() === false) return refusal("changed_meanwhile");
    if (current.tabs.some(isMidTurn)) return refusal("replying");
    const outgoing = pressed(text, receipt, current, Date.now());
    await Promise.all([conversation.update({ outgoing, notice: null }), beforePress?.()]);
    const answer = await page.channel.ask("press");
    if (answer.ok || answer.code === "disconnected") {
      failures.delete(page);
      return { ok: true };
    }
    await conversation.update({ outgoing: null });
    return await noteRefusal(conversation, answer);
  } finally {
    page.channel.tell("withdraw", null);
    typing.delete(chatKey);
  }
}

/**
 * @param {Conversation} conversation
 * @param {Answer} answer
 */
async function noteRefusal(conversation, answer) {
  const count = (failures.get(conversation.page)?.count ?? 0) + Number(answer.code === "composer_refused");
  failures.set(conversation.page, { count, until: Date.now() + Math.min(500 * 4 ** count, MAX_PAUSE_MS) });
  if (answer.code === "composer_refused") await conversation.update({ notice: answer.code });
  return answer;
}

/** @param {Conversation} conversation */
export function outgoingState({ chat, tabs, now }) {
  return chat.outgoing && deliveryState(chat.outgoing, tabs, now, store.settings);
}

/**
 * Nothing else is said while a message is on its way.
 * @param {Conversation} conversation
 */
export async function awaitDelivery(conversation) {
  if (outgoingState(conversation) === "shown") await settle(conversation, "shown");
  return Boolean(conversation.chat.outgoing);
}

/**
 * The user's decision on a message that the page never showed.
 * @param {Conversation} conversation
 * @param {boolean} again
 */
export async function resolveUncertain(conversation, again) {
  if (outgoingState(conversation) !== "uncertain") return;
  await (again ? conversation.update({ outgoing: null }) : settle(conversation, "skipped"));
}

/**
 * @param {Conversation} conversation
 * @param {"shown" | "skipped"} how
 */
async function settle({ chat, chatKey, tabs, now }, how) {
  const { outgoing } = chat;
  if (!outgoing) return;
  const { queueIds = [], resultIds = [], bridge: kind } = outgoing.receipt;
  const bridge = chat.bridge && afterSent(chat.bridge, kind, outgoing.at, sighting(outgoing, tabs));
  const progress = resultIds.length ? { ...chat.progress, at: now } : chat.progress;
  await store.write({
    [chatSlot(chatKey)]: { ...chat, outgoing: null, queue: without(chat.queue, queueIds), bridge, progress },
    inbox: markHeard(store.inbox, resultIds, how),
  });
}
