// Whether a conversation is in the middle of a turn.

/** @import {Turn, View} from "../common/types.js" */
/** @import {Settings} from "../common/settings.js" */

/** @typedef {"unrecognised" | "replying" | "settling" | "broken" | "settled"} Phase */

/**
 * Work out how far the page's current turn has come.
 * @param {View} view
 * @param {number} now
 * @param {number} quietMs How long this site's page must be still before a reply counts as finished.
 * @param {Pick<Settings, "replySeconds">} settings
 * @returns {Phase}
 */
export function phaseOf(view, now, quietMs, { replySeconds }) {
  if (!view.recognised) return "unrecognised";
  if (view.streaming || view.tool || view.permission || view.problem === "reconnecting") return "replying";
  if (view.problem) return "broken";
  const still = now - view.changedAt;
  // Either sign can outlast a reply that the user stopped, so neither holds for ever.
  const awaited = view.unfinished || view.turns.at(-1)?.role === "user";
  if (awaited && still < replySeconds * 1000) return "replying";
  return still < quietMs ? "settling" : "settled";
}

/**
 * Say whether the model is still replying. On a site that gives no sign of replying, a reply is running for
 * as long as it keeps changing.
 * @param {{phase: Phase, view: View, site: {selectors: {streaming?: string}}}} page
 */
export function isMidTurn({ phase, view, site }) {
  return phase === "replying" || (phase === "settling" && !site.selectors.streaming && view.turns.length > 0);
}

/** @param {{turns: Turn[]}} view */
export function userTurns({ turns }) {
  return turns.filter((turn) => turn.role === "user");
}

/** @param {{turns: Turn[]}} view */
export function lastUserTurn({ turns }) {
  return turns.findLast((turn) => turn.role === "user");
}

/**
 * Return the answer to the user's last message, if there is one.
 * @param {{turns: Turn[]}} view
 */
export function lastReply({ turns }) {
  const last = turns.at(-1);
  return last?.role === "assistant" ? last : undefined;
}
