// One message at a time goes into a conversation:
//
//   typed ──stored──▶ pressed ──the page shows it──▶ shown
//                        └──────── time passes ────▶ uncertain ──the page shows it──▶ shown
//
// The record is stored before Send is pressed, so a reload or a stopped worker can't cause a second
// press. An emptied composer proves nothing. Only the user sends an uncertain message again.

import { lettersOf, signatureOf, wordingOf } from "../common/text.js";
import { userTurns } from "./turn.js";

/** @import {Outgoing, Receipt, Sent, View} from "../common/types.js" */

const OPENING_LETTERS = 400;

/**
 * @param {string} text
 * @param {View} view The page just before the message is sent.
 * @param {number} now
 * @returns {Sent}
 */
export function sentFrom(text, view, now) {
  const asked = userTurns(view);
  return {
    signature: signatureOf(text),
    opening: lettersOf(text.slice(0, 2000)).slice(0, OPENING_LETTERS),
    before: asked.map((turn) => turn.id),
    previous: wordingOf(asked.at(-1)?.text ?? ""),
    at: now,
  };
}

/**
 * @param {string} text
 * @param {Receipt} receipt
 * @param {{tabId: number, view: View}} page
 * @param {number} now
 * @returns {Outgoing}
 */
export function pressed(text, receipt, { tabId, view }, now) {
  return { ...sentFrom(text, view, now), tabId, receipt };
}

/**
 * The message's turn, in the tab that sent it.
 * @param {Sent} sent
 * @param {View} view
 */
export function turnOf({ signature, opening, before, previous }, view) {
  const asked = userTurns(view);
  const anchor = asked.findIndex((turn) => turn.id === before.at(-1));
  return asked.find(({ id, text }, index) => {
    if (index <= anchor || before.includes(id) || signatureOf(text) !== signature) return false;
    if (anchor >= 0 || !before.length) return true;
    // The site has renumbered its messages, or shows older ones, and all wakes begin alike.
    const above = asked[index - 1];
    const inPlace = above ? wordingOf(above.text) === previous : wordingOf(text) !== previous;
    return inPlace && lettersOf(text).startsWith(opening);
  });
}

/**
 * Where the message is to be seen, if anywhere.
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}[]} pages
 */
export function sighting(outgoing, pages) {
  const anchor = outgoing.before.at(-1);
  for (const { tabId, view } of pages) {
    // A duplicate tab that is behind may show an earlier message with the same words.
    const behind = anchor && tabId !== outgoing.tabId && !view.turns.some(({ id }) => id === anchor);
    const turn = !behind && turnOf(outgoing, view);
    if (turn) return { turn, view };
  }
  return null;
}

/**
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}[]} pages Every tab that has the conversation open.
 * @param {number} now
 * @param {{confirmSeconds: number}} settings
 */
export function deliveryState(outgoing, pages, now, { confirmSeconds }) {
  if (sighting(outgoing, pages)) return "shown";
  return now - outgoing.at < confirmSeconds * 1000 ? "pressed" : "uncertain";
}
