// Herdr's workspaces and panes, live. A workspace binds to the current page; a pane becomes the target.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { plain } from "../common/text.js";
import { folderName, labelled, paneName, stateTag, toneOf } from "./parts.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Pane, Snapshot} from "../common/types.js" */

/**
 * @typedef {object} Shown
 * @property {Snapshot["workspaces"] | undefined} spaces
 * @property {Pane[]} panes
 * @property {boolean} absent
 * @property {{tabId: number, chatKey: string} | null} page
 * @property {string[]} bound
 * @property {string | null} pinned
 */

/**
 * Build the section that lists Herdr's workspaces and their panes.
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function workspaces(worker) {
  const list = h("div", { class: "stack" });
  const outcome = outcomeLine();
  /** @type {string | undefined} The conversation that the outcome is about. */
  let chatKey;

  /**
   * @param {Pane} pane
   * @param {Shown} shown
   */
  function paneRow(pane, { pinned }) {
    const isPinned = pane.terminal_id === pinned;
    const pin = async () => {
      const done = outcome.report(
        await worker.ask(isPinned ? "unpin" : "pin", { terminalId: pane.terminal_id }),
      );
      // Under a long list, the target would be out of sight.
      if (done && !isPinned) document.getElementById("target")?.scrollIntoView({ block: "nearest" });
    };
    const attributes = { "data-key": `pane:${pane.pane_id}`, "aria-pressed": String(isPinned), onclick: pin };
    const row = h(
      "button",
      { type: "button", class: "pane line", ...attributes },
      h("span", { class: `dot ${toneOf(pane)}` }),
      labelled(paneName(pane), pane.title && pane.agent, folderName(pane)),
      pane.focused && h("span", { class: "small muted" }, t("pane.focused")),
      stateTag(pane),
    );
    return h("li", {}, row);
  }

  /**
   * @param {Snapshot["workspaces"][number]} workspace
   * @param {Shown} shown
   */
  function card({ workspace_id: id, label }, shown) {
    const isBound = shown.bound.includes(id);
    const name = plain(label) || id;
    const change = async () => {
      if (!shown.page) return outcome.show("warn", t("page.none"));
      const answer = await worker.ask(isBound ? "unbind" : "bind", { ...shown.page, workspaceId: id, label });
      return outcome.report(answer);
    };
    const panes = shown.panes.filter((pane) => pane.workspace_id === id);
    return h(
      "div",
      { class: "card list", role: "group", "aria-label": name },
      h(
        "div",
        { class: "line" },
        h("span", { class: "name grow", title: name }, name),
        button(`bind:${id}`, t(isBound ? "workspaces.bound" : "workspaces.bind"), change, {
          class: "bind",
          "aria-pressed": String(isBound),
          "aria-disabled": !shown.page && "true",
          title: !shown.page && t("page.none"),
        }),
      ),
      h("ul", {}, ...panes.map((pane) => paneRow(pane, shown))),
    );
  }

  const draw = whenChanged((/** @type {Shown} */ shown) => {
    const whyNone = shown.absent ? "noHerdr" : "empty";
    const why = shown.spaces ? whyNone : "offline";
    const cards = (shown.spaces ?? []).map((workspace) => card(workspace, shown));
    redraw(list, ...cards, !cards.length && h("p", { class: "card muted" }, t(`workspaces.${why}`)));
  });

  return {
    element: titled("workspaces", list, outcome.element),
    update({ snapshot, page, pin }) {
      if (page?.chatKey !== chatKey) outcome.show("", "");
      chatKey = page?.chatKey;
      draw({
        spaces: snapshot?.workspaces,
        panes: snapshot?.panes ?? [],
        absent: snapshot?.herdr === "absent",
        page: page && { tabId: page.tabId, chatKey: page.chatKey },
        bound: (page?.bound ?? []).filter(({ closed }) => !closed).map(({ id }) => id),
        pinned: pin && !pin.stale ? pin.terminal_id : null,
      });
    },
  };
}
