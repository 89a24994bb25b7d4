// The conversation in this window's active tab.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw, toggle, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { plain } from "../common/text.js";
import { SCOPES } from "../rules/bridge.js";
import { facts, scopePicker } from "./parts.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Model} from "../worker/panels.js" */

/** @typedef {NonNullable<Model["page"]>} Page */

/**
 * Build the section about the conversation in the active tab.
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function currentPage(worker) {
  const [summary, bridge, ids] = [
    h("div", { class: "stack" }),
    h("div", { class: "stack ruled" }),
    h("div", { class: "stack" }),
  ];
  const outcome = outcomeLine();
  /** @type {Page | null} */
  let shown = null;

  /**
   * @param {string} request
   * @param {object} params
   */
  async function ask(request, params) {
    outcome.report(await worker.ask(request, { tabId: shown?.tabId, chatKey: shown?.chatKey, ...params }));
  }

  /** @param {Page["bound"][number]} workspace */
  function chip({ id, label, closed }) {
    const name = plain(label) || id;
    const remove = button(`unbind:${id}`, "×", () => ask("unbind", { workspaceId: id }), {
      class: "icon",
      "aria-label": t("page.unbind", { name }),
    });
    const text = closed ? t("page.closed", { name }) : name;
    return h(
      "span",
      { class: `chip ${closed ? "warn" : "good"}` },
      h("span", { class: "name" }, text),
      remove,
    );
  }

  /**
   * Ask whether the workspace that now has a binding's id is the one that was bound.
   * @param {Page["bound"][number]} workspace
   */
  function question({ id, label, successor }) {
    if (typeof successor !== "string") return null;
    const names = { was: plain(label) || id, now: plain(successor) || id };
    return h(
      "div",
      { class: "note warn stack", role: "alert" },
      h("p", {}, t("page.doubt", names)),
      h(
        "div",
        { class: "row" },
        button(`rebind:${id}`, t("page.rebind"), () => ask("bind", { workspaceId: id, label: successor })),
        button(`forget:${id}`, t("page.forget"), () => ask("unbind", { workspaceId: id })),
      ),
    );
  }

  const drawSummary = whenChanged((/** @type {Page | null} */ page) => {
    if (!page) return redraw(summary, h("p", { class: "muted" }, t("page.none")));
    const { status, auto, waiting } = page.display;
    redraw(
      summary,
      h(
        "div",
        { class: "line" },
        h("span", { class: "name grow" }, t(`page.${page.kind}`, { site: page.site })),
        waiting > 0 && h("span", { class: "badge" }, String(waiting)),
        toggle("auto", t("hud.auto"), auto, (on) => ask("auto", { on })),
      ),
      h(
        "div",
        { class: "line muted" },
        h("span", { class: `dot ${status.tone}` }),
        t(status.key, status.values),
      ),
      page.display.inDoubt !== null && h("p", { class: "note warn" }, t("page.decideInChat")),
      page.bound.length > 0 && h("div", { class: "row" }, ...page.bound.map(chip)),
      ...page.bound.map(question),
    );
  });

  const drawBridge = whenChanged((/** @type {{chatKey?: string, scopes?: string[] | null}} */ { scopes }) => {
    if (!scopes) return redraw(bridge);
    const on = scopes.length > 0;
    const picker = scopePicker(SCOPES, ["read"]);
    const change = (/** @type {boolean} */ wanted) => {
      if (wanted && !picker.chosen().length) outcome.report({ ok: false, code: "no_scopes" });
      else void ask("bridge", { scopes: wanted ? picker.chosen() : [] });
    };
    redraw(
      bridge,
      toggle("bridge", t("page.bridge"), on, change),
      h(
        "p",
        { class: "small muted" },
        on
          ? t("page.bridgeOn", { scopes: scopes.map((scope) => t(`scope.${scope}.name`)).join(", ") })
          : t("page.bridgeOff"),
      ),
      !on && picker.element,
    );
  });

  const drawIds = whenChanged((/** @type {[string, string | null | undefined][]} */ rows) => {
    const any = rows.some(([, value]) => value);
    redraw(ids, any && h("details", { class: "small" }, h("summary", {}, t("page.ids")), facts(rows)));
  });

  return {
    element: titled("page", h("div", { class: "card stack" }, summary, bridge, ids, outcome.element)),
    update({ page }) {
      if (page?.chatKey !== shown?.chatKey) outcome.show("", "");
      shown = page;
      drawSummary(page);
      drawBridge({ chatKey: page?.chatKey, scopes: page?.bridgeScopes });
      drawIds([
        ["browser_session_ref", page?.ref],
        ["continuity_id", page?.continuityId],
      ]);
    },
  };
}
