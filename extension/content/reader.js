// Reading a page through its adapter's selectors.

import { appAsking } from "../rules/permission.js";
import { textOf } from "./text-of.js";

/** @import {Problem} from "../common/types.js" */
/** @import {Selectors, Site} from "../sites/index.js" */

/**
 * List the elements that one of the adapter's selectors matches, leaving out hidden pages.
 * @param {Site} site
 * @param {keyof Selectors} part
 * @param {ParentNode} [within]
 */
export function findAll({ selectors }, part, within = document) {
  const selector = selectors[part];
  const found = selector ? [...within.querySelectorAll(selector)] : [];
  const onstage = found.filter((element) => !selectors.offstage || !element.closest(selectors.offstage));
  return /** @type {HTMLElement[]} */ (onstage);
}

/**
 * Find the last visible element that one of the adapter's selectors matches.
 * @param {Site} site
 * @param {keyof Selectors} part
 */
export function findVisible(site, part) {
  return findAll(site, part).findLast((element) => element.checkVisibility());
}

/** @typedef {{element: HTMLElement, role: "user" | "assistant", id: string}} Message */

/**
 * List the messages, in page order.
 * @param {Site} site
 * @returns {Message[]}
 */
export function findMessages(site) {
  const { user, assistant } = site.selectors;
  const either = `${user}, ${assistant}`;
  return findAll({ ...site, selectors: { ...site.selectors, user: either } }, "user")
    .filter((element) => !element.parentElement?.closest(either))
    .map((element, index) => ({
      element,
      role: element.matches(assistant) ? "assistant" : "user",
      id: site.messageId(element) || `#${index}`,
    }));
}

/**
 * Read a message's words, without its reasoning or decoration.
 * @param {Site} site
 * @param {Element} message
 */
export function wordsOf(site, message) {
  const { skip } = site.selectors;
  const bodies = findAll(site, "body", message).filter((body) => !skip || !body.closest(skip));
  return (bodies.length ? bodies : [message]).map((body) => textOf(body, skip)).join("\n");
}

/**
 * Find the last visible match, if it belongs to the current turn; an old turn's error is history.
 * @param {Site} site
 * @param {keyof Selectors} part
 * @param {Element | undefined} asked The user's last message.
 */
export function findInTurn(site, part, asked) {
  const element = findVisible(site, part);
  if (!element || !asked) return undefined;
  const position = asked.compareDocumentPosition(element);
  return position & (Node.DOCUMENT_POSITION_FOLLOWING | Node.DOCUMENT_POSITION_CONTAINS)
    ? element
    : undefined;
}

/**
 * Name the problem that the site shows for the current turn, if any.
 * @param {Site} site
 * @param {Element | undefined} asked
 * @returns {Problem | null}
 */
export function problemIn(site, asked) {
  if (findInTurn(site, "reconnecting", asked)) return "reconnecting";
  const banner = findInTurn(site, "error", asked);
  return banner ? (site.problemIn?.(textOf(banner)) ?? "stream_lost") : null;
}

/**
 * Read the permission card on show: the app that asks, and its "Allow once" button.
 * @param {Site} site
 */
export function permissionCard(site) {
  const card = findVisible(site, "permission");
  if (!card || !site.permissionWords) return null;
  const { title, allowOnce } = site.permissionWords;
  const buttons = [...card.querySelectorAll("button")].filter(
    (button) => allowOnce.includes(textOf(button).trim()) && isPressable(button) && !button.ariaHasPopup,
  );
  return {
    app: appAsking(textOf(card, "pre, code"), title),
    button: buttons.length === 1 ? buttons[0] : undefined,
  };
}

/** @param {HTMLElement} control */
export function isPressable(control) {
  return control.checkVisibility() && !control.matches(":disabled, [aria-disabled=true]");
}
