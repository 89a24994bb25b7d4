import { h } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { island } from "./island.js";

/** @import {Answer} from "../common/types.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Composer} from "./composer.js" */

/** The button above the composer that saves its text for after the current turn. */
export class QueueButton {
  #composer;
  #worker;
  #report;
  #host;
  #count = 0;
  #saving = false;
  #preview = h("span", { class: "preview" });
  #label = h("span");
  #badge = h("span", { class: "badge" });
  #button = h(
    "button",
    {
      type: "button",
      "data-key": "queue",
      onclick: () => this.#click(),
      oncontextmenu: (event) => this.#clear(event),
      onkeydown: (event) => event.key === "Delete" && this.#clear(event),
      onmousedown: (event) => event.preventDefault(), // the caret stays in the composer
    },
    this.#label,
    this.#badge,
  );

  /**
   * @param {Composer} composer
   * @param {WorkerLine} worker
   * @param {(answer: Answer) => void} report
   * @param {AbortSignal} signal
   */
  constructor(composer, worker, report, signal) {
    this.#composer = composer;
    this.#worker = worker;
    this.#report = report;
    const { host, body } = island("queue", signal);
    body.append(this.#preview, this.#button);
    this.#host = host;
  }

  /** @param {string[] | null} queue Null on a page that has no Queue. */
  show(queue) {
    const box = queue && this.#composer.element;
    if (!queue || !box) return this.#host.remove();
    const anchor = box.closest("form") ?? box;
    if (anchor.previousSibling !== this.#host) anchor.before(this.#host);
    this.#count = queue.length;
    const texts = new Map([
      [this.#label, t("queue.button")],
      [this.#badge, queue.length ? String(queue.length) : ""],
      [this.#preview, queue.join("  ·  ")],
    ]);
    for (const [element, text] of texts) if (element.textContent !== text) element.textContent = text;
    this.#preview.title = queue.join("\n\n");
    this.#button.title = t("queue.hint");
  }

  /** Queue the composer's text, or with none, try sending the queue again. */
  async #click() {
    if (this.#saving) return;
    this.#saving = true;
    // The second half of a double click can find the queue's own text there, about to be sent.
    const text = this.#composer.holdsOurs ? "" : this.#composer.text;
    const empty = !text.trim();
    const answer = await (empty ? this.#worker.ask("retryQueue") : this.#worker.ask("queue", { text }));
    // Only what is now stored is cleared; the user may have typed on meanwhile.
    const now = this.#composer.text;
    if (answer.ok && !empty && now.startsWith(text)) this.#composer.write(now.slice(text.length));
    this.#saving = false;
    this.#report(answer);
  }

  /** @param {Event} event */
  async #clear(event) {
    event.preventDefault();
    if (this.#count && confirm(t("queue.confirmClear", { count: this.#count }))) {
      this.#report(await this.#worker.ask("clearQueue"));
    }
  }
}
