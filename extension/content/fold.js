// Folds the JSON bridge's messages down to one line each. They stay in the page, a click away.

import { button, h } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { isToolResult, taskInPrimer } from "../rules/bridge-text.js";
import { findCalls } from "../rules/tool-calls.js";
import { island } from "./island.js";
import { findMessages, wordsOf } from "./reader.js";

/** @import {Site} from "../sites/index.js" */
/** @import {Message} from "./reader.js" */

/** @type {WeakMap<Element, number>} The length at which each message was last looked at. */
const examined = new WeakMap();
/** @type {Map<HTMLElement, HTMLElement>} Each folded message's line. */
const lines = new Map();

/**
 * Word the line that stands for a protocol message, or return null for any other message.
 * @param {Site} site
 * @param {Message} message
 * @returns {{label: string, words?: string} | null}
 */
function summaryOf(site, { element, role }) {
  const text = wordsOf(site, element);
  if (role === "assistant") {
    const tools = findCalls(text).calls.map(({ tool }) => tool);
    return tools.length ? { label: t("fold.calls", { tools: tools.join(", ") }) } : null;
  }
  if (isToolResult(text)) return { label: t("fold.results") };
  const words = taskInPrimer(text);
  return words === null ? null : { label: t("fold.catalog"), words };
}

/** @param {HTMLElement} element */
function unfold(element) {
  lines.get(element)?.remove();
  if (lines.delete(element)) element.style.display = "";
}

/**
 * Fold each protocol message that is new or has changed.
 * @param {Site} site
 * @param {AbortSignal} signal
 */
export function foldProtocol(site, signal) {
  if (!lines.size) signal.onabort = () => [...lines.keys()].map(unfold);
  for (const element of lines.keys()) if (!element.isConnected) unfold(element);
  const messages = findMessages(site);
  for (const [index, message] of messages.entries()) {
    const { element, role } = message;
    // The latest reply stays open: it may be unfinished, and an editor that is hidden stops drawing its lines.
    if (role === "assistant" && messages[index + 1]?.role !== "user") continue;
    const { length } = element.textContent;
    if (examined.get(element) === length) continue;
    examined.set(element, length);
    unfold(element);
    const summary = summaryOf(site, message);
    if (
      !summary ||
      (role === "assistant" && !isToolResult(wordsOf(site, messages[index + 1]?.element ?? element)))
    )
      continue;
    const { host, body } = island("fold", signal);
    const control = button(
      "fold",
      summary.label,
      () => {
        const open = control.ariaExpanded !== "true";
        control.ariaExpanded = String(open);
        element.style.display = open ? "" : "none";
      },
      { "aria-expanded": "false" },
    );
    body.append(control, h("p", {}, summary.words));
    element.style.display = "none";
    element.before(host);
    lines.set(element, host);
  }
}
