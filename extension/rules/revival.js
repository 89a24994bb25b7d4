// A page that has stopped answering the worker. All that is known of it is its last report.

import { reloadIsSafe } from "./recovery.js";
import { lastReply, lastUserTurn } from "./turn.js";

/** @import {Chat, View} from "../common/types.js" */

const MAX_RELOADS = 2;

/**
 * Decide whether to reload a silent page, to wait, or to give up.
 * @param {Chat["revival"]} stored
 * @param {View} view
 * @param {number} silentMs How long the page has left a question unanswered.
 * @param {number} now
 * @param {{replySeconds: number, stallSeconds: number}} timings
 * @returns {{state: Chat["revival"], action: "none" | "hold" | "reload" | "stop"}}
 */
export function revive(stored, view, silentMs, now, { replySeconds, stallSeconds }) {
  if (silentMs < replySeconds * 1000) return { state: stored, action: "none" };
  const turnId = lastUserTurn(view)?.id ?? "";
  const state = stored?.turnId === turnId ? stored : { turnId, reloads: 0, at: 0 };
  // A message with no reply yet may exist only in this page.
  if (!reloadIsSafe(view) || !lastReply(view)) return { state: stored, action: "hold" };
  if (now - state.at < stallSeconds * 1000) return { state: stored, action: "hold" };
  if (state.reloads >= MAX_RELOADS) return { state: stored, action: "stop" };
  return { state: { turnId, reloads: state.reloads + 1, at: now }, action: "reload" };
}
