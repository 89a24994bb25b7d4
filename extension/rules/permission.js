// Pressing "Allow once" for our connector, and for no other.

import { lastUserTurn } from "./turn.js";

/** @import {Chat, View} from "../shared/types.js" */

export const MAX_PRESSES = 100;

/**
 * The budget after one more press, or null for no press.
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
