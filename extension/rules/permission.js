// Pressing "Allow once" for our connector, and for no other.

import { lastUserTurn } from "./turn.js";

/** @import {Chat, View} from "../common/types.js" */

export const MAX_PRESSES = 100;

/**
 * Return the app that a card names in its own title, which only the app's name may precede. Below a title
 * that we don't know come the call's arguments, which the model wrote.
 * @param {string} card
 * @param {RegExp[]} titles
 */
export function appAsking(card, titles) {
  const [first = "", second = ""] = card.trim().split(/\s*\n\s*/);
  const appIn = (/** @type {string} */ line) => titles.map((title) => title.exec(line)?.[1]).find(Boolean);
  return appIn(first) ?? (appIn(second) === first ? first : null);
}

/**
 * Decide whether to press "Allow once". Return the budget after one more press, or null for no press.
 * @param {Chat["permissions"]} state
 * @param {View} view
 * @param {{allowOnce: boolean, connectorName: string}} settings
 */
export function nextPress(state, view, { allowOnce, connectorName }) {
  const name = connectorName.trim().toLowerCase();
  const card = view.permission;
  if (!allowOnce || !name || !card?.pressable || card.app?.toLowerCase() !== name) return null;
  const turnId = lastUserTurn(view)?.id ?? "";
  const presses = state?.turnId === turnId ? state.presses : 0;
  return presses < MAX_PRESSES ? { turnId, presses: presses + 1 } : null;
}
