// Any other Herdr method: the request it would make and its risk class. Nothing here runs it.

import { h, redraw } from "../common/dom.js";
import { explain, t } from "../common/i18n.js";

/** @import {WorkerLine} from "../common/channel.js" */

const TONES = { read: "good", screen: "busy", change: "warn", destructive: "bad" };

/**
 * Build the form that previews a call of one of Herdr's methods.
 * @param {WorkerLine} worker
 * @param {() => string | undefined} paneId
 */
export function methodPreview(worker, paneId) {
  const names = h("datalist", { id: "method-names" });
  const result = h("div", { class: "stack", id: "method-preview" });
  const hint = t("target.method.hint");
  const name = h("input", {
    id: "method",
    list: names.id,
    placeholder: hint,
    "aria-label": hint,
    spellcheck: "false",
    oninput: show,
  });

  /** @returns {Promise<void>} */
  async function show() {
    const method = name.value.trim();
    const answer = method && (await worker.ask("preview", { method, pane_id: paneId() }));
    if (method !== name.value.trim()) return;
    if (!answer) return redraw(result);
    if (!answer.ok) return redraw(result, h("p", { class: "small muted" }, explain(answer)));
    const risk = /** @type {keyof typeof TONES} */ (answer.risk);
    redraw(
      result,
      h(
        "div",
        { class: "line" },
        h("span", { class: `tag ${TONES[risk]}` }, t(`risk.${risk}`)),
        h("span", { class: "small muted" }, t("target.method.only")),
      ),
      h("pre", {}, JSON.stringify(answer.request, null, 2)),
    );
  }

  return {
    element: h("div", { class: "stack" }, name, names, result),
    async load() {
      void show();
      const { methods = [] } = await worker.ask("methods");
      redraw(names, ...methods.map((/** @type {string} */ value) => h("option", { value })));
    },
  };
}
