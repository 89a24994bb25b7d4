// Putting a message into a conversation, and settling what it carried once the site has taken it.

import { refusal } from "../../common/channel.js";
import { afterSent } from "../../rules/bridge.js";
import { deliveryState, pressed, pressedAgain, serverHas, sighting } from "../../rules/delivery.js";
import { markHeard } from "../../rules/inbox.js";
import { without } from "../../rules/queue.js";
import { isMidTurn, lastUserTurn } from "../../rules/turn.js";
import { chatSlot, store } from "../store.js";

/** @import {Answer, Outgoing, Receipt} from "../../common/types.js" */
/** @import {Conversation} from "../conversation.js" */
/** @import {Page} from "../pages.js" */

const MAX_PAUSE_MS = 120_000;

/** @type {Set<string>} The conversations into which we are typing. */
const typing = new Set();
/** @type {WeakMap<Page, {count: number, until: number}>} Pages whose composer didn't take our text. */
const failures = new WeakMap();
/** @type {WeakMap<Page, number>} The time of the message about which each page last asked its server. */
const askedAbout = new WeakMap();

/**
 * Say why nothing can be typed now, or null.
 * @param {Conversation} conversation
 * @param {Outgoing | null} [repeated] The message in doubt, if that is what is to be typed.
 */
export function sendRefusal({ chat, chatKey, phase, tabs }, repeated) {
  if (phase === "unrecognised") return "unrecognised";
  if (chat.outgoing?.at !== repeated?.at || typing.has(chatKey)) return "delivery_pending";
  return tabs.some(isMidTurn) ? "replying" : null;
}

/**
 * Say whether an automatic message may be tried now.
 * @param {Conversation} conversation
 */
export function maySpeak(conversation) {
  const paused = conversation.now < (failures.get(conversation.page)?.until ?? 0);
  return conversation.ready && !paused && !sendRefusal(conversation);
}

/**
 * Type a message and press Send. `ok` means that Send may have been pressed; a refusal, that it wasn't.
 * @param {Conversation} conversation
 * @param {string} text
 * @param {object} [options]
 * @param {Receipt} [options.receipt]
 * @param {string} [options.replacing] A draft that the user asked us to send in this form.
 * @param {Outgoing | null} [options.repeated] The message in doubt that this one sends again.
 * @param {() => boolean} [options.wanted] Asked again at the last moment.
 * @param {() => Promise<void>} [options.beforePress]
 * @returns {Promise<Answer>}
 */
export async function say(conversation, text, options = {}) {
  const { receipt = {}, replacing, repeated = null, wanted, beforePress } = options;
  const refused = sendRefusal(conversation, repeated);
  if (refused) return refusal(refused);
  const { page, chatKey, view } = conversation;
  typing.add(chatKey);
  try {
    const typed = await page.channel.ask("type", { text, url: view.url, replacing });
    if (!typed.ok) return await noteRefusal(conversation, typed);
    const current = conversation.again();
    const settledMeanwhile = conversation.chat.outgoing?.at !== repeated?.at;
    if (!current || settledMeanwhile || wanted?.() === false) return refusal("changed_meanwhile");
    if (current.tabs.some(isMidTurn)) return refusal("replying");
    const now = Date.now();
    const outgoing = repeated ? pressedAgain(repeated, current, now) : pressed(text, receipt, current, now);
    await Promise.all([conversation.update({ outgoing, notice: null }), beforePress?.()]);
    const answer = await page.channel.ask("press");
    if (answer.ok || answer.code === "disconnected") {
      failures.delete(page);
      return { ok: true };
    }
    if (conversation.chat.outgoing?.at === now) await conversation.update({ outgoing: repeated });
    return await noteRefusal(conversation, answer);
  } finally {
    page.channel.tell("withdraw", null);
    typing.delete(chatKey);
  }
}

/**
 * Hold automatic messages back for a while after a refusal, and for longer each time the box fails.
 * @param {Conversation} conversation
 * @param {Answer} answer
 */
async function noteRefusal(conversation, answer) {
  const count = (failures.get(conversation.page)?.count ?? 0) + Number(answer.code === "composer_refused");
  failures.set(conversation.page, { count, until: Date.now() + Math.min(500 * 4 ** count, MAX_PAUSE_MS) });
  if (answer.code === "composer_refused") await conversation.update({ notice: answer.code });
  return answer;
}

/**
 * Give the state of the message that is on its way, or null if none is.
 * @param {Conversation} conversation
 */
export function outgoingState({ chat, tabs, now }) {
  return chat.outgoing && deliveryState(chat.outgoing, tabs, now, store.settings);
}

/**
 * Say whether a message waits for the user to send it again or skip it.
 * @param {Conversation} conversation
 */
export function isInDoubt(conversation) {
  return ["failed", "uncertain"].includes(outgoingState(conversation) ?? "");
}

/**
 * Settle the message that is on its way once the site has taken it. Only one that is drawn lets the
 * features after this one run, since recovery may mend its turn.
 * @param {Conversation} conversation
 */
export async function followDelivery(conversation) {
  const { page, chat, tabs } = conversation;
  const { outgoing } = chat;
  if (!outgoing) return false;
  const state = outgoingState(conversation);
  if (state === "taken") {
    await settle(conversation, "shown");
    return false;
  }
  if (state === "failed" && !outgoing.failed)
    await conversation.update({ outgoing: { ...outgoing, failed: true } });
  if (state !== "pressed" && askedAbout.get(page) !== outgoing.at) {
    askedAbout.set(page, outgoing.at);
    await settleIfServerHasIt(conversation, outgoing);
  }
  return Boolean(conversation.chat.outgoing) && !sighting(outgoing, tabs);
}

/**
 * Hold back every other message while one is on its way.
 * @param {Conversation} conversation
 */
export function awaitDelivery({ chat }) {
  return Boolean(chat.outgoing);
}

/**
 * Carry out the user's decision on a message in doubt.
 * @param {Conversation} conversation
 * @param {boolean} again
 */
export async function resolveDoubt(conversation, again) {
  const { outgoing } = conversation.chat;
  if (!outgoing || !isInDoubt(conversation)) return undefined;
  if (!again) return settle(conversation, "skipped");
  if (await settleIfServerHasIt(conversation, outgoing)) return refusal("already_arrived");
  const current = conversation.again();
  if (current?.chat.outgoing?.at !== outgoing.at) return refusal("changed_meanwhile");
  // An earlier release kept no text. The queue, or the results, then make the message anew.
  if (outgoing.text === undefined) return current.update({ outgoing: null });
  const { view, page } = current;
  const drawn = sighting(outgoing, [current])?.turn;
  if (!view.retryable || !drawn || drawn !== lastUserTurn(view)) {
    return say(current, outgoing.text, { repeated: outgoing });
  }
  // The site's own Retry puts it in the failed turn's place.
  await current.update({ outgoing: { ...outgoing, at: Date.now(), tabId: current.tabId, failed: false } });
  return page.channel.ask("retry", { url: view.url });
}

/**
 * Ask the site's server about a message, where it can be asked, and settle the message if it is there.
 * @param {Conversation} conversation
 * @param {Outgoing} outgoing
 */
async function settleIfServerHasIt(conversation, outgoing) {
  const { page, place, site } = conversation;
  if (!place.chatId || !site.askServer) return false;
  const { evidence } = await page.channel.ask("probe", { chatId: place.chatId });
  if (!serverHas(outgoing, evidence) || conversation.chat.outgoing?.at !== outgoing.at) return false;
  await settle(conversation, "shown");
  return true;
}

/**
 * Let go of the message, and of the queued text and the results that it carried.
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
