// Moving work to a fresh conversation:
//
//   summary ──▶ opening ──▶ seeding ──▶ seeded ──the new page shows the seed──▶ commit
//
// Each step is stored before its action and checks the pages before repeating it, so a transfer resumes
// after any interruption. Nothing but the commit touches the binding or the queue, and that is one
// write; so a transfer that runs out of time is simply dropped.

import { hasSeed, hasSummaryRequest, summaryIn } from "./packet.js";
import { lastReply, lastUserTurn } from "./turn.js";

/** @import {Chat, Place, Scope, Transfer, View} from "../common/types.js" */
/** @import {Phase} from "./turn.js" */

/** @typedef {{chatKey: string, tabId: number, place: Place, view: View, phase: Phase}} Sighting */

const MAX_AUTOMATIC_ATTEMPTS = 2;
const AUTOMATIC_RETRY_MS = 60_000;
const MAX_INHERITED_REFS = 50;

/**
 * Say why a handoff can't start, or return null if it can.
 * @param {{supported: boolean, place: Place, phase: Phase, chat: Chat, working: number, online: boolean,
 *   transfer: Transfer | undefined}} facts
 */
export function handoffRefusal({ supported, place, phase, chat, working, online, transfer }) {
  if (!supported) return "handoff_unsupported";
  if (chat.movedTo) return "handed_off";
  if (transfer) return "transfer_running";
  if (phase === "unrecognised") return "unrecognised";
  if (!place.chatId) return "no_conversation";
  if (working) return "agent_busy";
  if (!online) return "runtime_unavailable";
  return chat.outgoing ? "delivery_pending" : null;
}

/**
 * Estimate a conversation's length in tokens. The site drops old turns from the page, so each turn's size is
 * remembered.
 * @param {Chat} chat
 */
export function tokensIn({ sizes }) {
  return Object.values(sizes).reduce((sum, size) => sum + size, 0);
}

/**
 * Say whether a conversation is long enough for an automatic handoff, and one may be tried now.
 * @param {Chat} chat
 * @param {number} now
 * @param {{handoffTokens: number}} settings
 */
export function handoffIsDue(chat, now, { handoffTokens }) {
  const { attempts, at } = chat.autoHandoff;
  return (
    tokensIn(chat) >= handoffTokens && attempts < MAX_AUTOMATIC_ATTEMPTS && now - at >= AUTOMATIC_RETRY_MS
  );
}

/**
 * Return a conversation's `autoHandoff` with its attempts used up, so that none starts.
 * @param {Chat} chat
 */
export function withoutAutoHandoff(chat) {
  return { ...chat.autoHandoff, attempts: MAX_AUTOMATIC_ATTEMPTS };
}

/**
 * Decide a transfer's next action from what the pages show.
 * @param {Transfer} transfer
 * @param {Sighting[]} pages Every open chat page, the freshest first.
 * @param {boolean} sending A message to the old conversation has not been shown yet.
 * @param {number} now
 * @param {{handoffSeconds: number}} settings
 * @returns {{action: "wait" | "open"} | {action: "ask" | "seed" | "commit", page: Sighting}
 *   | {action: "pack", summary: string} | {action: "abandon", reason: string}}
 */
export function advance(transfer, pages, sending, now, { handoffSeconds }) {
  const { id, step } = transfer;
  const source = pages.find((page) => page.chatKey === transfer.sourceChat);
  const seeded = pages.find(
    ({ chatKey, place, view }) =>
      place.chatId && chatKey !== transfer.sourceChat && view.turns.some((turn) => hasSeed(turn, id)),
  );
  if (seeded) {
    if (seeded.place.projectId !== transfer.projectId) return { action: "abandon", reason: "wrong_project" };
    return { action: "commit", page: seeded };
  }
  const asked = source && hasSummaryRequest(lastUserTurn(source.view), id);
  if (step === "summary" && asked && source.phase === "settled") {
    const summary = summaryIn(lastReply(source.view)?.text ?? "", id);
    return summary ? { action: "pack", summary } : { action: "abandon", reason: "no_summary" };
  }
  const writing = step === "summary" && source?.phase === "replying";
  // The time that a reply took is not held against the moment after it.
  const lastSign = Math.max(transfer.stepAt, step === "summary" ? (source?.view.changedAt ?? 0) : 0);
  const limit = handoffSeconds * 1000;
  if (now - transfer.stepAt >= 5 * limit || (!writing && now - lastSign >= limit)) {
    return { action: "abandon", reason: step === "summary" ? "no_summary" : "seed_unseen" };
  }
  if (step === "opening") return { action: "open" };
  if (step === "summary" && source && !sending && ["settled", "broken"].includes(source.phase)) {
    if (!source.view.turns.some((turn) => hasSummaryRequest(turn, id)))
      return { action: "ask", page: source };
    return { action: "abandon", reason: "no_summary" };
  }
  const target = pages.find((page) => page.tabId === transfer.targetTab);
  const fresh = target && !target.place.chatId && !target.view.turns.length && target.phase === "settled";
  if (step === "seeding" && fresh && target.place.projectId === transfer.projectId) {
    return { action: "seed", page: target };
  }
  return { action: "wait" };
}

/**
 * Return the records as they are once the binding and the queue have moved to the new conversation.
 * @param {{source: Chat, target: Chat, scope: Scope}} before
 * @param {{chatKey: string, url: string}} destination
 * @param {number} now
 * @returns {{source: Chat, target: Chat, scope: Scope}}
 */
export function commit({ source, target, scope }, { chatKey, url }, now) {
  const inheritedRefs = [...source.inheritedRefs, source.ref].slice(-MAX_INHERITED_REFS);
  return {
    source: { ...source, queue: [], inheritedRefs: [], movedTo: url, notice: null, bridge: null },
    target: { ...target, queue: [...source.queue, ...target.queue], inheritedRefs },
    scope: { ...scope, target: chatKey, activeAt: now },
  };
}
