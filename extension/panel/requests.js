// Commands and hosts that wait for the owner's word. Each is shown whole, exactly as it would be used.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { codeBlock, fileName } from "./exact-text.js";

/** @import {Section} from "../common/app.js" */
/** @import {Request, ReviewState} from "./review-state.js" */

// So that a click meant for one request can't approve another that has just taken its place.
const APPROVABLE_AFTER_MS = 800;
const OUTCOME_SHOWN_MS = 6000;
const PARTS = /** @type {const} */ (["reason", "folder", "stdin", "command", "host"]);

/**
 * Build the section of requests that wait for the owner's decision.
 * @param {ReviewState} state
 * @returns {Section}
 */
export function requests(state) {
  const list = h("div", { class: "stack" });
  const outcome = outcomeLine();
  const element = titled("requests", list, outcome.element);
  const hideIfEmpty = () => {
    element.hidden = !list.childElementCount && !outcome.element.childElementCount;
  };

  /**
   * @param {string} id
   * @param {boolean} approve
   */
  async function decide(id, approve) {
    const answer = await state.worker.ask("review.decide", { request_id: id, approve });
    outcome.report(answer, t(approve ? "requests.approved" : "requests.denied"));
    const shown = outcome.element.firstChild;
    setTimeout(() => {
      if (answer.ok) shown?.remove();
      hideIfEmpty();
    }, OUTCOME_SHOWN_MS);
    await state.load();
  }

  /** @param {Request} request */
  function card(request) {
    const { id } = request;
    const approve = button(`approve:${id}`, t(`requests.approve.${request.kind}`), () => decide(id, true), {
      class: "danger",
      disabled: true,
    });
    setTimeout(() => approve.removeAttribute("disabled"), APPROVABLE_AFTER_MS);
    return h(
      "div",
      { class: "card stack request" },
      h(
        "div",
        {},
        h("b", {}, fileName(request.connector)),
        h("span", { class: "detail" }, request.connector_id),
      ),
      h("p", {}, t(`requests.asks.${request.kind}`)),
      ...PARTS.map((name) => part(name, request[name])),
      h(
        "div",
        { class: "row end" },
        button(`deny:${id}`, t("connector.deny"), () => decide(id, false)),
        approve,
      ),
    );
  }

  const draw = whenChanged((/** @type {Request[]} */ waiting) => redraw(list, ...waiting.map(card)));
  state.listen((review) => {
    draw(review?.requests ?? []);
    hideIfEmpty();
  });
  return { element, update() {} };
}

/**
 * @param {string} name
 * @param {string | null | undefined} text
 */
function part(name, text) {
  if (typeof text !== "string") return null;
  const count = text.split("\n").length;
  const label = [t(`requests.${name}`), count > 1 && t("requests.lines", { count })]
    .filter(Boolean)
    .join(" · ");
  return h("div", { class: name }, h("span", { class: "detail" }, label), codeBlock(text));
}
