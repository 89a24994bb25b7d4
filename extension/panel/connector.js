// Approving a connector by typing the code from its sign-in page.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { SCOPES } from "../rules/bridge.js";
import { ago, facts, scopePicker } from "./parts.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */

/**
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function connector(worker) {
  const request = h("div", { class: "stack ruled", id: "connector-request" });
  const outcome = outcomeLine();
  const code = h("input", {
    id: "connector-code",
    class: "code grow",
    inputmode: "numeric",
    autocomplete: "off",
    maxlength: 12,
    placeholder: t("connector.code"),
    "aria-label": t("connector.code"),
    oninput: () => redraw(request),
    onkeydown: (event) => event.key === "Enter" && find(),
  });
  const lookUp = button("find", t("connector.find"), find);

  async function find() {
    const typed = code.value;
    const answer = await worker.ask("connector.find", { code: typed });
    if (!outcome.report(answer) || typed !== code.value) return redraw(request);
    const picker = scopePicker(SCOPES, answer.default_scopes ?? SCOPES);
    const decide = async (/** @type {boolean} */ approve) => {
      if (approve && !picker.chosen().length) return outcome.report({ ok: false, code: "no_scopes" });
      const decision = { code: typed, request_id: answer.request_id, approve, scopes: picker.chosen() };
      redraw(request);
      code.value = "";
      outcome.report(
        await worker.ask("connector.decide", decision),
        t(approve ? "connector.approved" : "connector.denied"),
      );
    };
    redraw(
      request,
      facts([
        [t("connector.client"), answer.client_name],
        [t("connector.redirect"), answer.redirect_host],
        [t("connector.asked"), ago(answer.age_ms)],
      ]),
      picker.element,
      h("p", { class: "note warn small" }, t("connector.caution")),
      h(
        "div",
        { class: "row" },
        h("span", { class: "grow" }),
        button("deny", t("connector.deny"), () => decide(false)),
        button("approve", t("connector.approve"), () => decide(true), { class: "primary" }),
      ),
    );
  }

  return {
    element: titled(
      "connector",
      h("div", { class: "card stack" }, h("div", { class: "line" }, code, lookUp), request, outcome.element),
    ),
    update({ snapshot }) {
      lookUp.disabled = !snapshot;
    },
  };
}
