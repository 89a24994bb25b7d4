// What the Control Center and Options have in common: a model from the worker, drawn by sections.

import { connectToWorker } from "./channel.js";
import { h } from "./dom.js";
import { explain, t, useLanguage } from "./i18n.js";

/** @import {Answer} from "./types.js" */
/** @import {WorkerLine} from "./channel.js" */
/** @import {Model} from "../worker/panels.js" */

/** @typedef {{element: HTMLElement, update: (model: Model) => void}} Section */

/**
 * Connect to the worker, build the page's sections, and pass them each model. The sections are built again
 * when the language changes.
 * @param {string} titleKey
 * @param {(worker: WorkerLine) => {header: Section, sections: Section[]}} build
 */
export async function runApp(titleKey, build) {
  const { id: windowId } = await chrome.windows.getCurrent();
  let language = "";
  /** @type {Section[]} */
  let parts = [];
  const model = (/** @type {Model} */ next) => {
    const wanted = useLanguage(next.settings.language);
    if (wanted !== language) {
      language = wanted;
      document.documentElement.lang = language;
      document.title = `${t(titleKey)} · herdr-mcp`;
      const { header, sections } = build(worker);
      parts = [header, ...sections];
      document.body.replaceChildren(header.element, h("main", {}, ...sections.map(({ element }) => element)));
    }
    for (const part of parts) part.update(next);
  };
  const worker = connectToWorker({ model }, { onReady: () => worker.tell("hello", { windowId }) });
}

/**
 * Make a section with a heading.
 * @param {string} name
 * @param {Node[]} children
 */
export function titled(name, ...children) {
  const heading = h("h2", { id: `${name}-title` }, t(`${name}.title`));
  return h("section", { id: name, "aria-labelledby": heading.id }, heading, ...children);
}

/** Make a place for the outcome of the user's last request, which a screen reader announces. */
export function outcomeLine() {
  const element = h("div", { class: "stack", role: "status" });
  /**
   * @param {string} tone
   * @param {string} text
   */
  const show = (tone, text) =>
    element.replaceChildren(...(text ? [h("p", { class: `note ${tone}` }, text)] : []));
  return {
    element,
    show,
    /**
     * @param {Answer} answer
     * @param {string} [success]
     */
    report(answer, success = "") {
      // The worker stopping mid-request leaves the same doubt as the runtime stopping.
      if (answer.code === "uncertain" || answer.code === "disconnected") show("warn", t("why.uncertain"));
      else show(answer.ok ? "good" : "bad", answer.ok ? success : explain(answer));
      return answer.ok;
    },
  };
}
