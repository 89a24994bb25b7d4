// Undoing one change, or all from it on. What needs a second look is shown first.

import { outcomeLine } from "../common/app.js";
import { button, h, redraw } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { plain } from "../common/text.js";
import { fileLine } from "./diff.js";
import { codeBlock } from "./exact-text.js";

/** @import {BeyondUndo, ReviewState} from "./review-state.js" */

/**
 * @typedef {BeyondUndo & {count: number, connectors: string[], last_id: string, root: string,
 *   conflicts: number, hint?: string, files: {path: string, action: string, conflict?: string}[],
 *   files_total?: number}} Plan
 */

/** @type {Record<string, string>} */
const KINDS = { bring_back: "added", restore: "modified", remove: "deleted" };

/**
 * @param {string} path
 * @param {string} root
 */
export const relativeTo = (path, root) =>
  (path.startsWith(`${root}/`) && path.slice(root.length + 1)) || path;

/**
 * Draw what an undo leaves as it is.
 * @param {BeyondUndo & {root: string}} about
 */
export function beyondUndo({ moved_refs = [], not_kept = [], no_checkpoint = [], root }) {
  const note = (/** @type {(string | Node)[]} */ ...parts) =>
    h("div", { class: "note warn small" }, ...parts);
  const names = plain(not_kept.map((path) => relativeTo(path, root)).join(", "));
  return [
    ...moved_refs.map(({ ref, old, to_go_back }) =>
      note(t("review.moved", { ref: plain(ref), commit: old.slice(0, 10) }), codeBlock(to_go_back)),
    ),
    names && note(t("review.notKept", { names })),
    no_checkpoint.length > 0 && note(t("review.noCheckpoint"), ` (${plain(no_checkpoint.join("; "))})`),
  ];
}

/**
 * Make the place beneath a change where its undo is confirmed and reported.
 * @param {ReviewState} state
 * @param {string} changeId
 */
export function undoing(state, changeId) {
  const { worker } = state;
  const question = h("div", { class: "stack" });
  const outcome = outcomeLine();
  let busy = false;

  /** @param {{onward?: boolean, last_id?: string, force?: boolean}} choice */
  async function undo(choice) {
    if (busy) return;
    busy = true;
    const params = { change_id: changeId, ...choice };
    let answer = await worker.ask("review.undo", params);
    if (answer.code === "agent_working" && confirm(t("activity.confirmBusy"))) {
      answer = await worker.ask("review.undo", { ...params, confirm_busy: true });
    }
    busy = false;
    redraw(question);
    if (answer.code === "file_changed" && !choice.force) return ask(Boolean(choice.onward));
    outcome.report(answer, t("review.restored", { count: answer.restored }));
    await state.load();
  }

  /** @param {boolean} onward */
  async function ask(onward) {
    const answer = await worker.ask("review.plan", { change_id: changeId, onward });
    if (!outcome.report(answer)) return;
    const plan = /** @type {Plan} */ (/** @type {unknown} */ (answer));
    if (!plan.files.length) return outcome.show("quiet", t("why.nothing_to_undo"));
    const force = plan.conflicts > 0;
    const go = () => undo({ onward, last_id: plan.last_id, force });
    redraw(
      question,
      h(
        "div",
        { class: "stack plan", role: "group", "aria-label": t("review.planTitle") },
        ...describe(plan),
        h(
          "div",
          { class: "row end" },
          button(`cancel:${changeId}`, t("review.cancel"), () => redraw(question)),
          button(`confirm:${changeId}`, t(force ? "review.undoAnyway" : "review.undoAll"), go, {
            class: force ? "danger" : "primary",
          }),
        ),
      ),
    );
    question.scrollIntoView({ block: "nearest" });
  }

  return {
    element: h("div", { class: "aside" }, question, outcome.element),
    one: () => undo({}),
    onward: () => ask(true),
    clear: () => outcome.show("", ""),
  };
}

/** @param {Plan} plan */
function describe(plan) {
  const files = plan.files.map(({ path, action, conflict }) =>
    fileLine(
      relativeTo(path, plan.root),
      KINDS[action] ?? "modified",
      conflict && h("span", { class: "tag bad" }, t(`conflict.${conflict}`)),
    ),
  );
  const unlisted = (plan.files_total ?? files.length) - files.length;
  return [
    h("b", {}, t("review.planTitle")),
    h(
      "p",
      { class: "small" },
      t("review.plan", { count: plan.count, who: plain(plan.connectors.join(", ")) }),
    ),
    h("div", { class: "files" }, ...files),
    unlisted > 0 && h("p", { class: "small muted" }, t("review.moreFiles", { count: unlisted })),
    plan.conflicts > 0 && h("p", { class: "note bad small" }, t("review.conflict")),
    ...beyondUndo(plan),
    plan.hint && h("p", { class: "small muted" }, t("review.outOfReach")),
  ];
}
