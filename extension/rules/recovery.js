// A broken turn. Its tools may already have run, so nothing is done without the server's evidence:
//
//   symptom ─▶ probe ─┬─ the server has a newer, finished reply ──▶ reload, once
//                     ├─ twice running, it lacks the message ─────▶ resend, once
//                     ├─ it is still writing, or says 429 ────────▶ wait, and probe again
//                     └─ anything else ───────────────────────────▶ stop, and tell the user
//
// The budget belongs to one message of the user's, and is stored before each action.

import { signatureOf } from "../common/text.js";
import { lastReply, lastUserTurn } from "./turn.js";

/** @import {Recovery, View} from "../common/types.js" */
/** @import {Settings} from "../common/settings.js" */

/**
 * @typedef {{id: string, role: string, text: string, final: boolean}} ServerMessage
 * @typedef {{kind: "conversation", messages: ServerMessage[], streaming: boolean}
 *   | {kind: "rate_limited", retryAfterMs: number} | {kind: "unknown"}} Evidence
 * @typedef {{state: Recovery | null, action: "none" | "hold" | "probe" | "reload" | "resend"}} Step
 * @typedef {Pick<Settings, "replySeconds" | "stallSeconds" | "probeSeconds">} Timings
 */

const MAX_PROBES = 40;
const MAX_THROTTLED = 3;

/**
 * Name what is wrong with the last turn, or return null if nothing is.
 * @param {View} view
 * @param {number} now
 * @param {Timings} timings
 */
function symptomOf(view, now, { replySeconds, stallSeconds }) {
  if (!view.recognised || view.permission || !lastUserTurn(view)) return null;
  if (view.problem && view.problem !== "reconnecting") return "error";
  const still = (now - view.changedAt) / 1000;
  if (view.tool) return null;
  if (view.streaming && !view.problem) return still >= stallSeconds ? "stalled" : null;
  if (still < replySeconds) return null;
  if (view.problem) return "error";
  return view.unfinished || !lastReply(view) ? "silent" : null;
}

/**
 * Find the reply before the user's last message. A resend can't change it, so it can't renew the budget.
 * @param {View} view
 */
function anchorOf({ turns }) {
  const asked = turns.findLastIndex((turn) => turn.role === "user");
  return turns.slice(0, asked).findLast((turn) => turn.role === "assistant");
}

/**
 * Name the user's last message in a way that outlasts a reload or a resend.
 * @param {View} view
 */
export function episodeOf(view) {
  return `${anchorOf(view)?.id ?? ""}:${signatureOf(lastUserTurn(view)?.text ?? "")}`;
}

/**
 * Say whether a reload would spare the user's draft, a running tool and a permission card.
 * @param {View} view
 */
export function reloadIsSafe(view) {
  return !view.draft && !view.tool && !view.permission;
}

/**
 * Decide whether a turn looks broken, and whether it is time to probe the server.
 * @param {Recovery | null} stored
 * @param {View} view
 * @param {number} now
 * @param {Timings} timings
 * @returns {Step}
 */
export function watch(stored, view, now, timings) {
  if (!symptomOf(view, now, timings)) return { state: stored, action: "none" };
  const episode = episodeOf(view);
  const counts = { probes: 0, nextAt: 0, throttled: 0, absences: 0, reloads: 0, resends: 0 };
  const state = stored?.episode === episode ? stored : { episode, ...counts, cleared: false, stopped: null };
  if (state.cleared) return { state, action: "none" };
  if (state.stopped || now < state.nextAt || !reloadIsSafe(view)) return { state, action: "hold" };
  if (view.problem === "rate_limited" && !state.throttled) return throttle(state, 0, now, timings);
  if (state.probes >= MAX_PROBES) return stop(state, "budget_spent");
  const nextAt = now + timings.probeSeconds * 1000;
  return { state: { ...state, probes: state.probes + 1, nextAt }, action: "probe" };
}

/**
 * Decide what to do about a broken turn, given the server's evidence.
 * @param {Recovery} state
 * @param {Evidence} evidence
 * @param {View} view The page as it is now, after the probe.
 * @param {number} now
 * @param {Timings} timings
 * @returns {Step}
 */
export function weigh(state, evidence, view, now, timings) {
  const symptom = symptomOf(view, now, timings);
  if (!symptom || episodeOf(view) !== state.episode) return { state, action: "none" };
  if (evidence.kind === "rate_limited") return throttle(state, evidence.retryAfterMs, now, timings);
  if (evidence.kind === "unknown") return stop(state, "no_evidence");
  if (evidence.streaming) return { state: { ...state, absences: 0 }, action: "hold" };
  const finding = compare(evidence.messages, view);
  if (finding === "synced" && symptom === "silent")
    return { state: { ...state, cleared: true }, action: "none" };
  if (finding === "newer") {
    if (state.reloads) return stop(state, "budget_spent");
    return reloadIsSafe(view)
      ? { state: { ...state, reloads: 1 }, action: "reload" }
      : { state, action: "hold" };
  }
  if (finding !== "absent") return stop(state, finding === "diverged" ? "no_evidence" : "no_newer_reply");
  if (state.resends) return stop(state, "budget_spent");
  // One look could be too early: a send that timed out in the page may still be on its way.
  if (!state.absences || !reloadIsSafe(view)) return { state: { ...state, absences: 1 }, action: "hold" };
  // Only the site's own Retry keeps a message's attachments and its place in the conversation.
  if (symptom !== "error" || !view.retryable) return stop(state, "not_on_server");
  return {
    state: { ...state, resends: 1, absences: 0, nextAt: now + timings.probeSeconds * 1000 },
    action: "resend",
  };
}

/**
 * Say how the server's messages stand to the page's: absent, diverged, unanswered, newer or synced.
 * @param {ServerMessage[]} messages
 * @param {View} view
 */
function compare(messages, view) {
  const asked = lastUserTurn(view);
  const anchorId = anchorOf(view)?.id;
  const anchor = messages.findIndex(({ id }) => id === anchorId);
  const isAsked = (/** @type {ServerMessage} */ message, /** @type {number} */ index) =>
    message.id === asked?.id ||
    (anchor >= 0 &&
      index > anchor &&
      message.role === "user" &&
      signatureOf(message.text) === signatureOf(asked?.text ?? ""));
  const arrived = messages.findLastIndex(isAsked);
  const shown = lastReply(view);
  if (arrived < 0)
    return anchor >= 0 && anchor === messages.length - 1 && !shown?.text ? "absent" : "diverged";
  const reply = messages.slice(arrived + 1).findLast(({ role, text }) => role === "assistant" && text);
  if (!reply) return "unanswered";
  const letters = (/** @type {string} */ text) => text.replace(/\P{L}/gu, "").length;
  if (reply.id !== shown?.id || letters(reply.text) > letters(shown.text)) return "newer";
  return reply.final ? "synced" : "unanswered";
}

/**
 * Put the next probe off by 2, 4 and then 8 intervals, or longer if the server asks.
 * @param {Recovery} state
 * @param {number} retryAfterMs
 * @param {number} now
 * @param {Timings} timings
 * @returns {Step}
 */
function throttle(state, retryAfterMs, now, { probeSeconds }) {
  if (state.throttled >= MAX_THROTTLED) return stop(state, "rate_limited");
  const wait = Math.max(retryAfterMs, probeSeconds * 2000 * 2 ** state.throttled);
  return { state: { ...state, throttled: state.throttled + 1, nextAt: now + wait }, action: "hold" };
}

/**
 * @param {Recovery} state
 * @param {Recovery["stopped"]} stopped
 * @returns {Step}
 */
function stop(state, stopped) {
  return { state: { ...state, stopped }, action: "hold" };
}

/**
 * Return the recovery that applies to what the page shows now, if any.
 * @param {Recovery | null} state
 * @param {View} view
 * @param {number} now
 * @param {Timings} timings
 */
export function currentRecovery(state, view, now, timings) {
  const applies =
    state && !state.cleared && state.episode === episodeOf(view) && symptomOf(view, now, timings);
  return applies ? state : null;
}
