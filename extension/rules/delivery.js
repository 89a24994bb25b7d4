// One message at a time goes into a conversation:
//
//   typed ──stored──▶ pressed ──the page shows it──▶ shown
//                        └──────── time passes ────▶ uncertain ──the page shows it──▶ shown
//
// The record is stored before Send is pressed, so a reload or a stopped worker can't cause a second
// press. An emptied composer proves nothing. Only the user sends an uncertain message again.

import { signatureOf } from "../shared/text.js";

/** @import {Outgoing, Receipt, View} from "../shared/types.js" */

/**
 * @param {string} text
 * @param {Receipt} receipt
 * @param {{tabId: number, view: View}} page
 * @param {number} now
 * @returns {Outgoing}
 */
export function pressed(text, receipt, { tabId, view }, now) {
  const before = view.turns.filter((turn) => turn.role === "user").map((turn) => turn.id);
  return { signature: signatureOf(text), before, tabId, at: now, receipt };
}

/**
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}} page
 */
function shows({ signature, before, tabId }, page) {
  const asked = page.view.turns.filter((turn) => turn.role === "user");
  const anchor = asked.findIndex((turn) => turn.id === before.at(-1));
  // A duplicate tab that is behind may show an earlier message with the same words.
  if (anchor < 0 && before.length && page.tabId !== tabId) return false;
  return asked
    .slice(anchor + 1)
    .some(({ id, text }) => !before.includes(id) && signatureOf(text) === signature);
}

/**
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}[]} pages Every tab that has the conversation open.
 * @param {number} now
 * @param {{confirmSeconds: number}} settings
 */
export function deliveryState(outgoing, pages, now, { confirmSeconds }) {
  if (pages.some((page) => shows(outgoing, page))) return "shown";
  return now - outgoing.at < confirmSeconds * 1000 ? "pressed" : "uncertain";
}
