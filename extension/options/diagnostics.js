// Tells a runtime that isn't running from one that the native host can't find.

import { button, h } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { valueField } from "./fields.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Model} from "../worker/panels.js" */

/**
 * Make the row that holds the runtime's address and checks it.
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function diagnostics(worker) {
  const field = valueField(worker, "runtimeAddress", h("input", { type: "url" }));
  /** @type {Model | undefined} */
  let model;

  async function check() {
    if (!model) return;
    const { snapshot, link, settings } = model;
    const values = { address: settings.runtimeAddress, socket: link.socket, id: chrome.runtime.id };
    // It carries no credential and reads nothing: any answer at all shows that something listens.
    const options = /** @type {const} */ ({ mode: "no-cors", credentials: "omit" });
    const answers = await fetch(values.address, { ...options, signal: AbortSignal.timeout(5000) }).then(
      Boolean,
      () => false,
    );
    const host = snapshot
      ? t("options.hostReaches", { version: snapshot.version })
      : t(`advice.${link.reason ?? "host_failed"}`, values);
    field.outcome.show(
      snapshot ? "good" : "warn",
      `${host} ${t(answers ? "options.answers" : "options.silent", values)}`,
    );
  }

  field.line.append(button("check", t("options.check"), check));
  return {
    element: field.element,
    update(next) {
      model = next;
      field.update(next);
    },
  };
}
