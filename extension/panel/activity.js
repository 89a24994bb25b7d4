// The audit log's latest calls, with Undo for changes to files.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { newId } from "../common/text.js";
import { ago, labelled } from "./parts.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */

/**
 * @typedef {{id: number, at_ms: number, connector: string, tool: string, target: string | null,
 *   outcome: string, change_id: string | null, undone: boolean}} Entry
 */

const POLL_MS = 3000;

/**
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function activity(worker) {
  const list = h("div", { class: "stack" });
  const outcome = outcomeLine();
  const element = titled("activity", outcome.element, list);
  let online = false;

  /** @param {Entry & {when: string}} entry */
  function row({ id, tool, target, connector, outcome: result, change_id, undone, when }) {
    const undo = async () => {
      let answer = await worker.ask("undo", { change_id, key: newId("cc_") });
      if (answer.code === "agent_working" && confirm(t("activity.confirmBusy"))) {
        answer = await worker.ask("undo", { change_id, key: newId("cc_"), confirm_busy: true });
      }
      outcome.report(answer, t("activity.restored"));
      await load();
    };
    const name = [tool.replace(/^herdr_(call (herdr_mcp\.)?)?/, ""), target?.split("/").at(-1)]
      .filter(Boolean)
      .join(" · ");
    const fine = result === "ok" || result === "replayed";
    return h(
      "li",
      { class: "line", title: target },
      labelled(name, connector, when),
      !fine && h("span", { class: `tag ${result === "running" ? "busy" : "warn"}` }, result),
      undone && h("span", { class: "tag quiet" }, t("activity.undone")),
      result === "ok" && change_id && !undone && button(`undo:${id}`, t("activity.undo"), undo),
    );
  }

  const draw = whenChanged((/** @type {(Entry & {when: string})[] | null} */ entries) => {
    if (!entries?.length)
      return redraw(
        list,
        h("p", { class: "card muted" }, t(entries ? "activity.empty" : "workspaces.offline")),
      );
    redraw(list, h("div", { class: "card list" }, h("ul", {}, ...entries.map(row))));
  });

  async function load() {
    /** @type {Entry[] | undefined} */
    const entries = (await worker.ask("activity")).entries;
    draw(entries?.map((entry) => ({ ...entry, when: ago(Date.now() - entry.at_ms) })) ?? null);
  }

  const poll = setInterval(() => {
    if (!element.isConnected) clearInterval(poll);
    else if (online && !document.hidden) void load();
  }, POLL_MS);
  addEventListener("refreshed", () => element.isConnected && load());
  draw(null);

  return {
    element,
    update({ snapshot }) {
      if (online !== Boolean(snapshot)) void load();
      online = Boolean(snapshot);
    },
  };
}
