// What was changed, newest first, under the connector and chat that did it.

import { button, h, redraw, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { plain } from "../common/text.js";
import { appendDiff, fileLine } from "./diff.js";
import { exactly } from "./exact-text.js";
import { ago, labelled } from "./parts.js";
import { beyondUndo, relativeTo, undoing } from "./undoing.js";

/** @import {Change, ReviewState} from "./review-state.js" */

/** @typedef {Change & {when: string}} Shown */

const FILES_SHOWN = 4;
const CHAT_ID_SHOWN = 6;
const OWNERS_IDS = ["owner", "extension"];
/** @type {Record<string, string>} */
const KINDS = { add: "added", update: "modified", delete: "deleted" };

/** The tools that have a plain name, which is under `tool.` in the locales. */
const NAMED_TOOLS =
  "fs_read fs_list fs_grep fs_image fs_edit fs_write fs_patch git inspect exec exec_start exec_read exec_kill prompt artifact.import change.undo".split(
    " ",
  );

/**
 * Say what a tool does, or else give its name without our prefixes.
 * @param {string} tool
 */
export function toolName(tool) {
  const short = tool.replace(/^herdr_(call )?(herdr_)?(mcp\.)?/, "");
  return NAMED_TOOLS.includes(short) ? t(`tool.${short}`) : short;
}

/** @param {Change} change */
function titleOf({ command, agent, undoes, tool }) {
  if (command) return h("code", { class: "command" }, "$ ", ...exactly(command));
  if (agent) return h("b", {}, t("review.task", { agent: plain(agent) }));
  return h("b", {}, undoes ? t("review.anUndo") : toolName(tool));
}

/** @param {Change} change */
function fileList({ files, files_total = files.length, root }) {
  const shown = files.slice(0, FILES_SHOWN);
  const rest = files_total - shown.length;
  return h(
    "div",
    { class: "files" },
    ...shown.map(({ path, action }) => fileLine(relativeTo(path, root), KINDS[action] ?? "modified")),
    rest > 0 && h("p", { class: "small muted" }, t("review.moreFiles", { count: rest })),
  );
}

/** @param {Change} change */
function doubtAbout({ shared_with, may_hold_others_work }) {
  if (shared_with) return t("review.shared", { who: plain(shared_with.join(", ")) });
  return may_hold_others_work && t("review.maybeYours");
}

/**
 * Build the list of changes, each with its diff and its undo.
 * @param {ReviewState} state
 */
export function changes(state) {
  const element = h("div", { class: "stack", id: "changes" });
  /** @type {Map<string, HTMLElement>} The open diffs, which outlive a drawing. */
  const diffs = new Map();
  /** @type {Map<string, ReturnType<typeof undoing>>} */
  const undoings = new Map();
  /** @type {{shown: Shown[], more: boolean}} */
  let latest = { shown: [], more: false };

  /** @param {string} id */
  async function toggleDiff(id) {
    if (!diffs.delete(id)) {
      const diff = h("div", { class: "stack" });
      await appendDiff(state.worker, id, diff);
      diffs.set(id, diff);
    }
    draw();
  }

  /**
   * @param {string} id
   * @param {Change} change
   */
  function actions(id, { undone, undoes }) {
    const undo = undoings.get(id) ?? undoing(state, id);
    undoings.set(id, undo);
    const start = (/** @type {() => unknown} */ action) => () => {
      for (const other of undoings.values()) other.clear();
      return action();
    };
    const open = diffs.has(id);
    const about = { class: "link", "aria-expanded": String(open) };
    return [
      h(
        "div",
        { class: "row actions" },
        button(`diff:${id}`, t(open ? "review.hideDiff" : "review.showDiff"), () => toggleDiff(id), about),
        h("span", { class: "grow" }),
        !undone && button(`undo:${id}`, t(undoes ? "review.redo" : "activity.undo"), start(undo.one)),
        !undone &&
          !undoes &&
          button(`undo-to:${id}`, t("review.undoToHere"), start(undo.onward), {
            title: t("review.undoToHereHelp"),
          }),
      ),
      undo.element,
    ];
  }

  /** @param {Shown} change */
  function row(change) {
    const { change_id: id, exit_code, root } = change;
    const doubt = doubtAbout(change);
    const diff = id && diffs.get(id);
    return h(
      "li",
      { class: `stack change${diff ? " open" : ""}${change.undone ? " undone" : ""}` },
      h(
        "div",
        {},
        titleOf(change),
        h(
          "div",
          { class: "line" },
          h(
            "span",
            { class: "detail grow", title: root },
            plain(`${change.when} · ${root.split("/").at(-1)}`),
          ),
          change.running && h("span", { class: "tag busy" }, t("review.stillRunning")),
          Boolean(exit_code) && h("span", { class: "tag warn" }, t("review.exit", { code: exit_code ?? 0 })),
          change.undone && h("span", { class: "tag quiet" }, t("activity.undone")),
        ),
      ),
      diff || (change.files.length > 0 && fileList(change)),
      doubt && h("p", { class: "small muted" }, doubt),
      ...beyondUndo(change),
      ...(id ? actions(id, change) : []),
    );
  }

  /** @param {Shown[]} group */
  function card(group) {
    const [{ connector, connector_id, chat_id }] = /** @type {[Shown]} */ (group);
    const who = OWNERS_IDS.includes(connector_id ?? "") ? t("review.you") : connector;
    const chat = chat_id && t("review.chat", { id: chat_id.slice(-CHAT_ID_SHOWN) });
    return h(
      "div",
      { class: "card list" },
      h("div", { class: "line" }, labelled(who, chat), h("span", { class: "tag quiet" }, `${group.length}`)),
      h("ul", {}, ...group.map(row)),
    );
  }

  function draw() {
    const groups = Map.groupBy(latest.shown, ({ connector, connector_id = connector, chat_id }) =>
      OWNERS_IDS.includes(connector_id) ? "" : JSON.stringify([connector_id, chat_id]),
    );
    redraw(
      element,
      ...[...groups.values()].map(card),
      !groups.size && h("p", { class: "card muted" }, t("review.empty")),
      latest.more && button("older", t("review.older"), () => state.showOlder(), { class: "link" }),
    );
  }

  const update = whenChanged((/** @type {typeof latest | null} */ next) => {
    if (!next) return redraw(element, h("p", { class: "card muted" }, t("workspaces.offline")));
    latest = next;
    draw();
  });
  state.listen((review) =>
    update(
      review && {
        shown: review.changes.map((change) => ({ ...change, when: ago(Date.now() - change.at_ms) })),
        more: review.more,
      },
    ),
  );
  return element;
}
