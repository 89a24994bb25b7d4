// A change's diff, file by file.

import { button, h } from "../common/dom.js";
import { explain, t } from "../common/i18n.js";
import { exactly, fileName } from "./exact-text.js";

/** @import {WorkerLine} from "../common/channel.js" */

/**
 * @typedef {{path: string, change: string, old_mode: number | null, new_mode: number | null, hunks: string,
 *   omitted: string | null, cut: boolean}} FileDiff
 */

/** @type {Record<string, string>} */
const LINE_KINDS = { "+": "added good", "-": "removed bad", "@": "place", "\\": "place" };
/** @type {Record<string, [string, string]>} Each kind of change's sign and tone. */
const MARKS = { added: ["+", "good"], modified: ["~", "busy"], deleted: ["−", "bad"] };

/**
 * Draw a file's name behind the sign of what happened to it.
 * @param {string} path
 * @param {string} kind added, modified or deleted
 * @param {(Node | string | false | undefined)[]} after
 */
export function fileLine(path, kind, ...after) {
  const [sign, tone] = MARKS[kind] ?? ["~", "busy"];
  const name = t(`file.${kind}`);
  const mark = h("span", { class: `mark ${tone}`, role: "img", "aria-label": name, title: name }, sign);
  return h("div", { class: "file" }, mark, fileName(path), ...after);
}

/** @param {string} hunks */
function linesOf(hunks) {
  const lines = hunks.replace(/\n$/, "").split("\n");
  // Where every line ends in CRLF, spelling that out would only be noise.
  const allCrlf = lines.every((line) => /^[@\\]/.test(line) || line.endsWith("\r"));
  return lines.map((line) =>
    h("div", { class: LINE_KINDS[line[0] ?? ""] }, ...exactly(allCrlf ? line.replace(/\r$/, "") : line)),
  );
}

/** @param {FileDiff} file */
function fileDiff({ path, change, old_mode, new_mode, hunks, omitted, cut }) {
  const notes = [
    old_mode !== null &&
      new_mode !== null &&
      old_mode !== new_mode &&
      t("diff.mode", { old: old_mode.toString(8), new: new_mode.toString(8) }),
    omitted && omitted !== "folder" && t(`diff.${omitted}`),
    cut && t("diff.cut"),
  ];
  return h(
    "div",
    { class: "diff" },
    fileLine(path, change),
    hunks && h("div", { class: "hunks" }, ...linesOf(hunks)),
    ...notes.map((note) => note && h("p", { class: "small muted" }, note)),
  );
}

/**
 * Add a page of the change's files to `parent`, with a button for the next.
 * @param {WorkerLine} worker
 * @param {string} changeId
 * @param {HTMLElement} parent
 */
export async function appendDiff(worker, changeId, parent, start = 0) {
  const answer = await worker.ask("review.diff", { change_id: changeId, start });
  if (!answer.ok) return parent.append(h("p", { class: "note bad small" }, explain(answer)));
  parent.append(...answer.files.map(fileDiff));
  if (!answer.next) return;
  const more = button(
    `diff-more:${changeId}`,
    t("diff.more"),
    () => {
      more.remove();
      return appendDiff(worker, changeId, parent, answer.next);
    },
    { class: "link" },
  );
  parent.append(more);
}
