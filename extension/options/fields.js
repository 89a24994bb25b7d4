// One setting as one row. Each is saved as it is changed; a value that is refused stays on show, with why.

import { outcomeLine } from "../common/app.js";
import { h, toggle } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { DEFAULTS } from "../common/settings.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Settings} from "../common/settings.js" */

/**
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
  control.addEventListener("change", async () => {
    const typed = control.value.trim();
    const value = typeof DEFAULTS[name] === "number" && typed ? Number(typed) : typed || DEFAULTS[name];
    const ok = row.outcome.report(await worker.ask("setting", { name, value }));
    control.ariaInvalid = String(!ok);
    if (ok) control.value = String(value);
  });
  /** @type {Section["update"]} */
  const update = ({ settings }) => {
    if (settings[name] !== saved) control.value = String(settings[name]);
    saved = settings[name];
  };
  return { ...row, update };
}

/**
 * @param {string} id
 * @param {(on: boolean) => unknown} onChange
 */
export function switchControl(id, onChange) {
  /** @type {HTMLButtonElement} */
  const control = toggle(id, "", false, () => onChange(control.ariaChecked !== "true"), { id });
  return control;
}

/**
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
