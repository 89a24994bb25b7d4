// The JSON bridge's loop, for a conversation that the user turned it on in:
//
//   the user's message ─▶ reply ─┬─ calls ──────▶ run them ─▶ TOOL_RESULT ─▶ reply …   (25 rounds)
//                                ├─ malformed ──▶ a correction ─▶ reply …              (3 running)
//                                └─ neither ────▶ finished
//
// Only the reply to the latest message counts, and a message is that only if it was seen being sent: what
// ends a page may be old, in a tab that is behind or on a site that draws just the messages in view.
// The keys come from that message, which is stored first. After a reload the same calls go out under the
// same keys, and the runtime answers from its journal.

import { digestOf, wordingOf } from "../common/text.js";
import { turnOf } from "./delivery.js";
import { findCalls } from "./tool-calls.js";
import { lastReply, userTurns } from "./turn.js";

/** @import {Bridge, Receipt, Turn, View} from "../common/types.js" */
/** @import {ToolCall} from "./tool-calls.js" */

export const SCOPES = ["read", "write", "sandbox", "exec", "agents"];
export const MAX_ROUNDS = 25;
export const MAX_CORRECTIONS = 3;
/** Well within the days for which the journal knows a key. */
const RESUME_MS = 24 * 3600 * 1000;

/**
 * @param {string[]} scopes
 * @returns {Bridge}
 */
export function newBridge(scopes) {
  return { scopes, primed: false, rounds: 0, malformed: 0, since: 0, latest: null, stopped: null };
}

/**
 * Stop the loop. A stop lasts until the user writes again.
 * @param {Bridge} bridge
 * @param {NonNullable<Bridge["stopped"]>} reason
 * @param {number} now
 * @returns {Bridge}
 */
export function stopBridge(bridge, reason, now) {
  return { ...bridge, since: now, latest: null, stopped: reason };
}

/**
 * Return the bridge's state once a message has been sent.
 * @param {Bridge} bridge
 * @param {Receipt["bridge"]} kind Undefined for a message that is not the protocol's.
 * @param {number} at When it was sent.
 * @param {{turn: Turn, view: View} | null} seen Null if the user gave up on it.
 * @returns {Bridge}
 */
export function afterSent(bridge, kind, at, seen) {
  const primed = bridge.primed || kind === "primer";
  if (!primed || at <= bridge.since) return { ...bridge, primed };
  const inLoop = kind === "results" || kind === "correction";
  return {
    ...bridge,
    primed,
    rounds: inLoop ? bridge.rounds + 1 : 0,
    malformed: kind === "correction" ? bridge.malformed + 1 : 0,
    since: at,
    latest: seen && { ...marksOf(seen.turn, seen.view), answered: false },
    stopped: null,
  };
}

/**
 * Take note of a message that the user has sent by hand.
 * @param {Bridge} bridge
 * @param {View} view
 */
export function followUser(bridge, view) {
  const { submitted } = view;
  const turn = submitted && submitted.at > bridge.since && turnOf(submitted, view);
  return turn ? afterSent(bridge, undefined, submitted.at, { turn, view }) : bridge;
}

/**
 * Note what a turn can be known by: its id, its wording and that of the user's turn before it.
 * @param {Turn} turn
 * @param {View} view
 */
function marksOf(turn, view) {
  const asked = userTurns(view);
  const above = asked[asked.indexOf(turn) - 1];
  return { turnId: turn.id, wording: wordingOf(turn.text), previous: above ? wordingOf(above.text) : null };
}

/**
 * Find the reply to the latest message, if that is how the page ends.
 * @param {Bridge} bridge
 * @param {View} view
 * @param {number} now
 */
export function awaitedReply({ latest, since }, view, now) {
  const asked = userTurns(view).at(-1);
  if (!latest || !asked || now - since > RESUME_MS) return undefined;
  const { turnId, wording, previous } = marksOf(asked, view);
  // Some sites number a message anew when the page is loaded, so a round that is open goes by the words.
  const renumbered =
    !latest.answered &&
    !view.turns.some(({ id }) => id === latest.turnId) &&
    (!previous || !latest.previous || previous === latest.previous);
  return wording === latest.wording && (turnId === latest.turnId || renumbered) ? lastReply(view) : undefined;
}

/**
 * Decide what to do about the latest reply: run its calls, ask for a correction, or nothing.
 * @param {Bridge} stored
 * @param {View} view A page whose turn has settled.
 * @param {string} ref The conversation's `browser_session_ref`.
 * @param {number} now
 * @returns {{state: Bridge, action: "none"} | {state: Bridge, action: "correct", fault: string}
 *   | {state: Bridge, action: "run", calls: (ToolCall & {key: string})[]}}
 */
export function nextRound(stored, view, ref, now) {
  const reply = awaitedReply(stored, view, now);
  if (!reply || !stored.latest) return { state: stored, action: "none" };
  const { calls, fault } = findCalls(reply.text);
  // Not final: a reply that only paused may grow. For the same reason no key depends on a later call.
  const answered = !fault && !calls.length;
  const state = { ...stored, latest: { ...stored.latest, answered } };
  if (answered) return { state, action: "none" };
  if (state.rounds >= MAX_ROUNDS) return { state: stopBridge(state, "rounds", now), action: "none" };
  if (fault) {
    if (state.malformed < MAX_CORRECTIONS) return { state, action: "correct", fault };
    return { state: stopBridge(state, "malformed", now), action: "none" };
  }
  const keyed = calls.map((call, index) => ({
    ...call,
    key: `${ref}:${state.since}:${index + 1}:${digestOf(JSON.stringify(call))}`,
  }));
  return { state, action: "run", calls: keyed };
}
