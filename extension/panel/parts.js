// Pieces that several sections draw.

import { h } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { plain } from "../common/text.js";

/** @import {Pane} from "../common/types.js" */

const TONES = { working: "busy", blocked: "warn", done: "good", idle: "quiet", unknown: "quiet" };

/** @param {Pane} pane */
export const toneOf = (pane) => (pane.agent && TONES[pane.status]) || "quiet";

/** @param {Pane} pane */
export function stateTag(pane) {
  const state = Object.hasOwn(TONES, pane.status) ? pane.status : "unknown";
  return h("span", { class: `tag ${toneOf(pane)}` }, t(`pane.${pane.agent ? state : "terminal"}`));
}

/** @param {Pick<Pane, "title" | "agent">} pane */
export const paneName = ({ title, agent }) => plain(title) || agent || t("pane.terminal");

/**
 * Draw a name with a line of detail beneath it.
 * @param {string} name
 * @param {(string | null | false | undefined)[]} details
 */
export function labelled(name, ...details) {
  const detail = plain(details.filter(Boolean).join(" · "));
  return h(
    "span",
    { class: "grow" },
    h("span", { class: "name", title: name }, plain(name)),
    h("span", { class: "detail", title: detail }, detail),
  );
}

/**
 * Name a pane's folder by its last part.
 * @param {Pane | undefined} pane
 */
export const folderName = (pane) => pane?.cwd.split("/").at(-1);

/** @param {[string, string | null | undefined][]} rows */
export function facts(rows) {
  const known = rows.filter(([, value]) => value);
  return h(
    "dl",
    { class: "small" },
    ...known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, plain(value ?? ""))]),
  );
}

/**
 * Put a name and a line of explanation beside a checkbox or a radio button.
 * @param {HTMLInputElement} box
 * @param {string} name
 * @param {string} detail
 */
export function labelledBox(box, name, detail) {
  const words = h("span", {}, name && h("b", {}, name), name && " ", h("span", { class: "muted" }, detail));
  return h("label", { class: "scope" }, box, words);
}

/**
 * Draw a checkbox for each scope.
 * @param {string[]} offered
 * @param {string[]} checked
 */
export function scopePicker(offered, checked) {
  const boxes = offered.map((scope) => h("input", { type: "checkbox", value: scope }));
  const choose = (/** @type {string[]} */ scopes) => {
    for (const box of boxes) box.checked = scopes.includes(box.value);
  };
  choose(checked);
  const labels = boxes.map((box) => labelledBox(box, t(`scope.${box.value}.name`), t(`scope.${box.value}`)));
  return {
    element: h("div", { class: "stack small" }, ...labels),
    choose,
    chosen: () => boxes.filter((box) => box.checked).map((box) => box.value),
  };
}

/** @param {number} milliseconds */
export function ago(milliseconds) {
  const format = new Intl.RelativeTimeFormat(document.documentElement.lang, {
    style: "narrow",
    numeric: "auto",
  });
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds >= 86_400) return format.format(-Math.floor(seconds / 86_400), "day");
  if (seconds >= 3600) return format.format(-Math.floor(seconds / 3600), "hour");
  return seconds >= 60 ? format.format(-Math.floor(seconds / 60), "minute") : format.format(0, "second");
}
