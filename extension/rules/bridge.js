// The JSON bridge's loop, for a conversation that the user turned it on in:
//
//   the user's message ─▶ reply ─┬─ calls ──────▶ run them ─▶ TOOL_RESULT ─▶ reply …   (25 rounds)
//                                ├─ malformed ──▶ a correction ─▶ reply …              (3 running)
//                                └─ neither ────▶ finished
//
// A reply's key is stored before its calls run and kept until the page shows their results. After a
// reload the same calls go out under the same keys, and the runtime answers from its journal.

import { digestOf, signatureOf } from "../shared/text.js";
import { isToolResult } from "./bridge-text.js";
import { findCalls } from "./tool-calls.js";
import { lastReply, lastUserTurn } from "./turn.js";

/** @import {Bridge, Receipt, View} from "../shared/types.js" */
/** @import {ToolCall} from "./tool-calls.js" */

export const SCOPES = ["read", "write", "exec", "agents"];
export const MAX_ROUNDS = 25;
export const MAX_CORRECTIONS = 3;

/**
 * @param {string[]} scopes
 * @returns {Bridge}
 */
export function newBridge(scopes) {
  return { scopes, primed: false, rounds: 0, malformed: 0, pending: null, stopped: null };
}

/**
 * A stop lasts until the user writes again.
 * @param {Bridge} bridge
 * @param {View} view
 * @param {NonNullable<Bridge["stopped"]>["reason"]} reason
 * @returns {Bridge}
 */
export function stopBridge(bridge, view, reason) {
  const { id: turnId = "", text = "" } = lastUserTurn(view) ?? {};
  return { ...bridge, stopped: { turnId, signature: signatureOf(text), reason } };
}

/**
 * A new id alone is no sign: some sites number a message anew when the page is loaded.
 * @param {NonNullable<Bridge["stopped"]>} stopped
 * @param {View} view
 */
function userWroteSince({ turnId, signature }, view) {
  const asked = lastUserTurn(view);
  if (!asked || asked.id === turnId || isToolResult(asked.text)) return false;
  return signatureOf(asked.text) !== signature || view.turns.some(({ id }) => id === turnId);
}

/**
 * @param {Bridge} stored
 * @param {View} view A page whose turn has settled.
 * @param {string} ref The conversation's `browser_session_ref`.
 * @returns {{state: Bridge, action: "none"} | {state: Bridge, action: "correct", fault: string}
 *   | {state: Bridge, action: "run", calls: (ToolCall & {key: string})[]}}
 */
export function nextRound(stored, view, ref) {
  const asked = lastUserTurn(view);
  const reply = lastReply(view);
  if (!stored.primed || !asked || !reply) return { state: stored, action: "none" };
  const fromUser = !isToolResult(asked.text);
  if (stored.stopped && !userWroteSince(stored.stopped, view)) return { state: stored, action: "none" };
  const pending = stored.stopped ? null : stored.pending;
  const state = fromUser ? { ...stored, rounds: 0, malformed: 0, stopped: null, pending } : stored;

  const { calls, fault } = findCalls(reply.text);
  if (!fault && !calls.length)
    return { state: { ...state, rounds: 0, malformed: 0, pending: null }, action: "none" };
  if (state.rounds >= MAX_ROUNDS) return { state: stopBridge(state, view, "rounds"), action: "none" };
  if (fault) {
    if (state.malformed < MAX_CORRECTIONS) return { state, action: "correct", fault };
    return { state: stopBridge(state, view, "malformed"), action: "none" };
  }
  // The stored key outlasts a renumbering. No call's key depends on those after it, since a reply that
  // only paused may grow.
  const digest = digestOf(signatureOf(asked.text) + JSON.stringify(calls[0]));
  const key = pending?.digest === digest ? pending.key : `${ref}:${digestOf(reply.id)}`;
  const keyed = calls.map((call, index) => ({
    ...call,
    key: `${key}:${index + 1}:${digestOf(JSON.stringify(call))}`,
  }));
  return { state: { ...state, pending: { key, digest } }, action: "run", calls: keyed };
}

/**
 * @param {Bridge} bridge
 * @param {NonNullable<Receipt["bridge"]>} message The kind of ours that the page now shows.
 * @returns {Bridge}
 */
export function afterShown(bridge, message) {
  if (message === "primer") return { ...newBridge(bridge.scopes), primed: true };
  const malformed = message === "correction" ? bridge.malformed + 1 : 0;
  return { ...bridge, rounds: bridge.rounds + 1, malformed, pending: null };
}
