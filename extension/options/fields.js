// One setting as one row. Each is saved as it is changed; a value that is refused stays on show, with why.

import { outcomeLine } from "../common/app.js";
import { h, toggle } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { DEFAULTS } from "../common/settings.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Settings} from "../common/settings.js" */

const SAVE_AFTER_MS = 1500;

/**
 * Lay a control out with its label, its hint and a place for the outcome.
 * @param {HTMLElement} control Its id names the row.
 * @param {{label?: string, hint?: string, below?: boolean}} [options]
 */
export function fieldRow(
  control,
  { label = t(`option.${control.id}`), hint = t(`option.${control.id}.hint`), below } = {},
) {
  const outcome = outcomeLine();
  const about = h("p", { class: "small muted", id: `${control.id}-hint` }, hint);
  control.setAttribute("aria-describedby", about.id);
  const words = h("div", { class: "grow" }, h("label", { for: control.id }, label), about);
  const line = h("div", { class: below ? "stack" : "line" }, words, control);
  return { element: h("div", { class: "field stack" }, line, outcome.element), line, outcome };
}

/**
 * Make the row of a setting that is typed or chosen.
 * @param {WorkerLine} worker
 * @param {keyof Settings} name
 * @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} control
 * @param {Parameters<typeof fieldRow>[1]} [options]
 */
export function valueField(worker, name, control, options) {
  control.id = name;
  const row = fieldRow(control, options);
  /** @type {unknown} */
  let saved;
  let editing = false;
  let pause = 0;
  const change = () => {
    const typed = control.value.trim();
    if (!typed) return { name, value: DEFAULTS[name] };
    return { name, value: typeof DEFAULTS[name] === "number" ? Number(typed) : typed };
  };
  // Not at each key, or 100000 would be 1000 for a moment. If the tab closes sooner, the worker saves it.
  control.addEventListener("input", () => {
    editing = true;
    worker.tell("editing", change());
    clearTimeout(pause);
    if (control.value) pause = setTimeout(() => worker.ask("setting", change()), SAVE_AFTER_MS);
  });
  control.addEventListener("change", async () => {
    editing = false;
    clearTimeout(pause);
    const { value } = change();
    const answer = worker.ask("setting", { name, value });
    worker.tell("editing", null);
    const ok = row.outcome.report(await answer);
    control.ariaInvalid = String(!ok);
    if (ok && !editing) control.value = String(value);
  });
  /** @type {Section["update"]} */
  const update = ({ settings }) => {
    if (settings[name] !== saved && !editing) control.value = String(settings[name]);
    saved = settings[name];
  };
  return { ...row, update };
}

/**
 * Make a switch with no label of its own, which reads its state from `aria-checked`.
 * @param {string} id
 * @param {(on: boolean) => unknown} onChange
 */
export function switchControl(id, onChange) {
  /** @type {HTMLButtonElement} */
  const control = toggle(id, "", false, () => onChange(control.ariaChecked !== "true"), { id });
  return control;
}

/**
 * Make the row of a setting that is on or off.
 * @param {WorkerLine} worker
 * @param {"projectAuto" | "allowOnce"} name
 * @returns {Section}
 */
export function switchField(worker, name) {
  const control = switchControl(name, async (value) =>
    row.outcome.report(await worker.ask("setting", { name, value })),
  );
  const row = fieldRow(control);
  return {
    element: row.element,
    update({ settings }) {
      control.ariaChecked = String(settings[name]);
    },
  };
}
