// One message at a time goes into a conversation:
//
//   typed ──stored──▶ pressed ──a reply begins, or the server is seen to have it──▶ taken
//                        ├──── the site reports an error ──▶ failed ─────┤
//                        └──── time passes ────────────────▶ uncertain ──┘
//
// The record is stored before Send is pressed, so a reload or a stopped worker can't cause a second
// press. Neither an emptied composer nor a drawn turn proves anything: sites draw the turn first, and
// send afterwards. Only the user sends a failed or uncertain message again.

import { lettersOf, signatureOf, wordingOf } from "../common/text.js";
import { lastUserTurn, userTurns } from "./turn.js";

/** @import {Outgoing, Receipt, Sent, Turn, View} from "../common/types.js" */
/** @import {Evidence} from "./recovery.js" */

const OPENING_LETTERS = 400;

/**
 * Note what a message can be known by, once a page shows it.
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
 * Make the record of a message whose Send is about to be pressed.
 * @param {string} text
 * @param {Receipt} receipt
 * @param {{tabId: number, view: View}} page
 * @param {number} now
 * @returns {Outgoing}
 */
export function pressed(text, receipt, { tabId, view }, now) {
  return { ...sentFrom(text, view, now), tabId, receipt, text };
}

/**
 * Make the record of a second try. It keeps its place, since the failed turn is gone after a reload.
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}} page
 * @param {number} now
 * @returns {Outgoing}
 */
export function pressedAgain(outgoing, { tabId, view }, now) {
  const failedTurn = turnOf(outgoing, view);
  const before = failedTurn ? [failedTurn.id, ...outgoing.before] : outgoing.before;
  return { ...outgoing, before, tabId, at: now, failed: false };
}

/**
 * Find the message's turn, in the tab that sent it.
 * @param {Sent} sent
 * @param {{turns: Turn[]}} view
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
 * Find where the message is to be seen, if anywhere.
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}[]} pages
 */
export function sighting(outgoing, pages) {
  return sightings(outgoing, pages)[0] ?? null;
}

/**
 * List the pages that show the message, each with its turn.
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}[]} pages
 */
function sightings(outgoing, pages) {
  const anchor = outgoing.before.at(-1);
  return pages.flatMap(({ tabId, view }) => {
    // A duplicate tab that is behind may show an earlier message with the same words.
    const behind = anchor && tabId !== outgoing.tabId && !view.turns.some(({ id }) => id === anchor);
    const turn = !behind && turnOf(outgoing, view);
    return turn ? [{ turn, view }] : [];
  });
}

/**
 * Say whether a page proves that the site's server has the message.
 * @param {Outgoing} outgoing
 * @param {{turn: Turn, view: View}} seen
 */
function provesArrival(outgoing, { turn, view }) {
  if (view.openedAt > outgoing.at) return true; // all that it shows came from the server
  const next = view.turns[view.turns.indexOf(turn) + 1];
  // A site may draw an empty reply at once, and put its error there.
  if (turn !== lastUserTurn(view)) return next?.role === "assistant" && !outgoing.failed;
  return !view.problem && Boolean(next?.text.trim() || view.tool || view.permission);
}

/**
 * Say whether the site's own record of the conversation holds the message.
 * @param {Outgoing} outgoing
 * @param {Evidence | undefined} evidence
 */
export function serverHas(outgoing, evidence) {
  if (evidence?.kind !== "conversation") return false;
  const turns = /** @type {Turn[]} */ (evidence.messages.filter(({ role }) => role === "user"));
  // A first try that was drawn as failed counts too, so only the place is kept from `before`.
  return Boolean(turnOf({ ...outgoing, before: outgoing.before.slice(-1) }, { turns }));
}

/**
 * Work out how far a message has come.
 * @param {Outgoing} outgoing
 * @param {{tabId: number, view: View}[]} pages Every tab that has the conversation open.
 * @param {number} now
 * @param {{confirmSeconds: number, replySeconds: number}} settings
 * @returns {"pressed" | "taken" | "failed" | "uncertain"}
 */
export function deliveryState(outgoing, pages, now, { confirmSeconds, replySeconds }) {
  const seen = sightings(outgoing, pages);
  if (seen.some((each) => provesArrival(outgoing, each))) return "taken";
  const awaited = seen.find(({ turn, view }) => turn === lastUserTurn(view))?.view;
  if (awaited?.problem && awaited.problem !== "reconnecting") return "failed";
  if (awaited?.streaming || awaited?.problem) return "pressed";
  if (outgoing.failed) return "failed";
  if (awaited) return now - awaited.changedAt < replySeconds * 1000 ? "pressed" : "uncertain";
  return now - outgoing.at < confirmSeconds * 1000 ? "pressed" : "uncertain";
}
