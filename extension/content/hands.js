// What the worker can have done in the page. Each step looks at the page again first, because the user
// or the site may have moved since the worker decided.

import { refusal } from "../common/channel.js";
import { reloadIsSafe } from "../rules/recovery.js";
import { findVisible, permissionCard } from "./reader.js";

/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Site} from "../sites/index.js" */
/** @import {Composer} from "./composer.js" */
/** @import {Watcher} from "./watcher.js" */

const POLL_MS = 30;
const MAX_POLLS = 100;

/** Types, presses and reloads in the page, for the worker. */
export class Hands {
  #site;
  #composer;
  #watcher;
  #worker;
  /** @type {{url: string, replaced: string} | null} */
  #typed = null;

  /**
   * @param {Site} site
   * @param {Composer} composer
   * @param {Watcher} watcher
   * @param {WorkerLine} worker
   */
  constructor(site, composer, watcher, worker) {
    this.#site = site;
    this.#composer = composer;
    this.#watcher = watcher;
    this.#worker = worker;
    composer.onUserInput(() => this.#makeWay());
  }

  /**
   * Name what forbids typing or sending now, or return null.
   * @param {string} url
   * @param {string} [replacing]
   */
  #obstacle(url, replacing) {
    const view = this.#watcher.read();
    if (view.url !== url) return "changed_meanwhile";
    if (!view.recognised) return "unrecognised";
    if (view.streaming || view.tool || view.permission) return "replying";
    return view.draft && !(replacing && this.#composer.holds(replacing)) ? "draft" : null;
  }

  /**
   * Put text in the composer, and wait until Send can be pressed.
   * @param {{text: string, url: string, replacing?: string}} request
   */
  async type({ text, url, replacing }) {
    const obstacle = this.#obstacle(url, replacing ?? text); // a site may restore our unsent text as a draft
    if (obstacle) return refusal(obstacle);
    const composer = this.#composer;
    const typed = { url, replaced: composer.hasDraft ? composer.text : "" };
    this.#typed = typed;
    composer.writeOurs(text);
    // An editor takes the text into its model a moment later; Send in the same tick would send nothing.
    for (let poll = 0; poll < MAX_POLLS; poll++) {
      await this.#worker.ask("pause", { ms: POLL_MS });
      if (this.#typed !== typed) return refusal("changed_meanwhile");
      if (composer.holds(text) && composer.sendButton) {
        this.#watcher.report();
        return { ok: true };
      }
    }
    return refusal(this.#obstacle(url) ?? "composer_refused");
  }

  /** Press Send, if the composer still holds just what was typed. */
  press() {
    const { ours, sendButton } = this.#composer;
    const obstacle = this.#obstacle(this.#typed?.url ?? "");
    if (obstacle || !ours || !this.#composer.holds(ours) || !sendButton)
      return refusal(obstacle ?? "changed_meanwhile");
    this.#typed = null;
    this.#watcher.noteSubmit();
    sendButton.click();
    return { ok: true };
  }

  /** Take our text out before the user's own lands, so that theirs stays theirs and Enter can't send ours. */
  #makeWay() {
    const composer = this.#composer;
    const { ours } = composer;
    const replaced = this.#typed?.replaced ?? "";
    this.#typed = null;
    composer.ours = null;
    if (ours && composer.holds(ours)) composer.write(replaced);
  }

  /** Take back text that was typed and not sent. */
  withdraw() {
    if (this.#typed) this.#makeWay();
  }

  /**
   * Reload the page, if it is still at this URL and nothing would be lost.
   * @param {{url: string}} request
   */
  reload({ url }) {
    if (location.href === url && reloadIsSafe(this.#watcher.read())) location.reload();
  }

  /**
   * Press the site's own Retry.
   * @param {{url: string}} request
   */
  retry({ url }) {
    if (location.href === url && this.#watcher.read().retryable) findVisible(this.#site, "retry")?.click();
  }

  /**
   * Press "Allow once" on this app's permission card, at most once.
   * @param {{url: string, app: string}} request
   */
  allowOnce({ url, app }) {
    const card = permissionCard(this.#site);
    if (
      location.href === url &&
      card?.app === app &&
      card.button &&
      !this.#watcher.pressed.has(card.button)
    ) {
      this.#watcher.pressed.add(card.button);
      card.button.click();
    }
    this.#watcher.report();
  }
}
