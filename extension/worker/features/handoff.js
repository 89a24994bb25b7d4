import { refusal } from "../../common/channel.js";
import { t } from "../../common/i18n.js";
import { newId } from "../../common/text.js";
import { boundIds } from "../../rules/binding.js";
import { advance, commit, handoffIsDue, handoffRefusal, withoutAutoHandoff } from "../../rules/handoff.js";
import { seedText, summaryRequest } from "../../rules/packet.js";
import { newChat } from "../../rules/records.js";
import { conversationAt, conversationIn, conversations } from "../conversation.js";
import { runtime } from "../runtime.js";
import { chatSlot, scopeSlot, store } from "../store.js";
import { activeTabs } from "../tabs.js";
import { maySpeak, say } from "./delivery.js";

/** @import {Transfer} from "../../common/types.js" */
/** @import {Conversation} from "../conversation.js" */

/**
 * Say why this conversation can't be handed off now, or return null if it can.
 * @param {Conversation} conversation
 */
export function whyNoHandoff(conversation) {
  const { place, phase, chat, working } = conversation;
  const surroundings = { online: Boolean(runtime.snapshot), transfer: store.transfer };
  return handoffRefusal({
    supported: conversation.can("handoff"),
    place,
    phase,
    chat,
    working: working.length,
    ...surroundings,
  });
}

/**
 * Begin a transfer by storing its first step. `advanceTransfer` does the rest.
 * @param {Conversation} conversation
 */
export async function startHandoff(conversation) {
  const refused = whyNoHandoff(conversation);
  const { site, place, chatKey, scopeKey, now } = conversation;
  if (refused || !site.startUrl) return refusal(refused ?? "handoff_unsupported");
  /** @type {Transfer} */
  const transfer = {
    id: newId("ht"),
    step: "summary",
    stepAt: now,
    sourceChat: chatKey,
    sourceScope: scopeKey,
    startUrl: site.startUrl(place.projectId),
    projectId: place.projectId,
    seed: null,
    targetTab: null,
  };
  await Promise.all([
    conversation.updateScope((scope) => scope),
    conversation.update({ notice: null }),
    store.write({ transfer }),
  ]);
  return { ok: true };
}

/**
 * Say whether a conversation is being handed off, or has been. Wakes and the queue pause for a handoff, and
 * end with it.
 * @param {Conversation} conversation
 */
export function pauseForHandoff({ chat, chatKey, tabId }) {
  const { transfer } = store;
  return Boolean(chat.movedTo) || transfer?.sourceChat === chatKey || transfer?.targetTab === tabId;
}

/**
 * Note the size of a Project's conversation, and start a handoff once it is long enough.
 * @param {Conversation} conversation
 */
export async function handOffWhenFull(conversation) {
  const { place, view, now } = conversation;
  if (!conversation.can("autoHandoff") || !place.projectId || !conversation.scope) return false;
  if (conversation.phase !== "settled") return false;
  await conversation.update({ sizes: { ...conversation.chat.sizes, ...view.sizes } });
  const { chat, auto, scope, chatKey } = conversation;
  if (!auto || scope?.target !== chatKey || !handoffIsDue(chat, now, store.settings)) return false;
  if (!maySpeak(conversation) || whyNoHandoff(conversation)) return false;
  await conversation.update({ autoHandoff: { attempts: chat.autoHandoff.attempts + 1, at: now } });
  return (await startHandoff(conversation)).ok;
}

/** @param {Conversation} conversation */
export async function cancelHandoff(conversation) {
  const { transfer } = store;
  if (transfer?.sourceChat !== conversation.chatKey && transfer?.targetTab !== conversation.tabId) return;
  await abandon("cancelled");
}

/**
 * Abandon the transfer if the closed tab was its target.
 * @param {number} tabId
 */
export async function noticeClosedTab(tabId) {
  if (store.transfer?.targetTab === tabId) await abandon("tab_closed");
}

/**
 * Drop the transfer, and leave a notice in the old conversation that says why.
 * @param {string} reason
 */
async function abandon(reason) {
  const key = store.transfer?.sourceChat ?? "";
  const chat = store.chat(key);
  const byUser = reason === "cancelled" || reason === "tab_closed";
  const source = chat && {
    ...chat,
    notice: `handoff_${reason}`,
    autoHandoff: byUser ? withoutAutoHandoff(chat) : { ...chat.autoHandoff, at: Date.now() },
  };
  await store.write({ transfer: null, [chatSlot(key)]: source ?? null });
}

/**
 * Store changes to the transfer, unless it was abandoned meanwhile.
 * @param {Transfer} transfer
 * @param {Partial<Transfer>} changes
 */
async function move({ id }, changes) {
  if (store.transfer?.id === id) await store.write({ transfer: { ...store.transfer, ...changes } });
}

/** Carry out the transfer's next action, if there is one. */
export async function advanceTransfer() {
  const { transfer } = store;
  if (!transfer) return;
  const sending = Boolean(store.chat(transfer.sourceChat)?.outgoing);
  const next = advance(transfer, conversations(), sending, Date.now(), store.settings);
  const acting = "page" in next ? conversationIn(next.page.tabId) : undefined;
  const wanted = () => store.transfer?.id === transfer.id;
  if (next.action === "abandon") await abandon(next.reason);
  if (next.action === "pack") await pack(transfer, next.summary);
  if (next.action === "open") await openTarget(transfer);
  if (next.action === "commit" && acting) await commitTo(transfer, acting);
  if (next.action === "ask" && acting && !acting.view.draft) {
    await say(acting, summaryRequest(transfer.id, t("default.summaryRequest")), { wanted });
  }
  if (next.action === "seed" && acting && maySpeak(acting)) {
    const beforePress = () => move(transfer, { step: "seeded", stepAt: Date.now() });
    const sent = await say(acting, transfer.seed ?? "", { wanted, beforePress });
    if (!sent.ok) await move(transfer, { step: "seeding" });
  }
}

/**
 * Fetch the workstation's facts, and store the seed made of them and the summary.
 * @param {Transfer} transfer
 * @param {string} summary
 */
async function pack(transfer, summary) {
  const scope = store.scope(transfer.sourceScope);
  if (!runtime.snapshot || !scope) {
    if (Date.now() - transfer.stepAt > store.settings.handoffSeconds * 5000) await abandon("no_facts");
    return;
  }
  const bound = boundIds(scope);
  // With no binding there is only the list of served roots, and a bridge site gets that only if it may read.
  const source = conversationAt(transfer.sourceChat);
  const mayRead = source && (!source.can("bridge") || source.chat.bridge?.scopes.includes("read"));
  const answer = await runtime.ask("facts", {
    workspace_ids: bound,
    every_root: Boolean(mayRead) && !bound.length,
  });
  if (answer.code === "uncertain" || answer.code === "runtime_unavailable") return;
  if (!answer.ok) return abandon("no_facts");
  const parts = { id: transfer.id, continuityId: scope.continuityId, summary, facts: answer.facts };
  const seed = seedText({ ...parts, instruction: t("default.seed") });
  await move(transfer, { step: "opening", stepAt: Date.now(), seed });
}

/** @param {Transfer} transfer */
async function openTarget(transfer) {
  // It comes to the front only if the user was looking at the old conversation.
  const active = conversationAt(transfer.sourceChat)?.tabs.some(({ tabId }) => tabId === activeTabs.foremost);
  const tab = await chrome.tabs.create({ url: transfer.startUrl, active: Boolean(active) });
  await move(transfer, { step: "seeding", stepAt: Date.now(), targetTab: tab.id ?? null });
}

/**
 * Move the binding and the queue to the new conversation, in one write.
 * @param {Transfer} transfer
 * @param {Conversation} destination
 */
async function commitTo({ sourceChat, sourceScope }, { chatKey, scopeKey, view, now }) {
  const source = store.chat(sourceChat);
  const scope = store.scope(sourceScope);
  if (!source || !scope) return abandon("cancelled");
  const target = store.chat(chatKey) ?? newChat(newId("bsr_"), now);
  const after = commit({ source, target, scope }, { chatKey, url: view.url }, now);
  await store.write({
    [chatSlot(sourceChat)]: after.source,
    [chatSlot(chatKey)]: after.target,
    [scopeSlot(sourceScope)]: null,
    [scopeSlot(scopeKey)]: after.scope, // the same record, in a Project
    transfer: null,
  });
}
