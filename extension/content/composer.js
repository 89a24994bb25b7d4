// The site's message box: a textarea, or a rich editor that only takes text the way a keyboard gives it.

import { findVisible, isPressable } from "./reader.js";
import { textOf } from "./text-of.js";

/** @import {Site} from "../sites/index.js" */

/** @param {string} text */
const squeezed = (text) => text.replace(/[\s\u200b\ufeff]/g, "");

/** Reads and writes the message box, and tells our text from the user's. */
export class Composer {
  #site;
  #signal;
  /** @type {string | null} What we put there and have not sent. It is not the user's draft. */
  ours = null;

  /**
   * @param {Site} site
   * @param {AbortSignal} signal
   */
  constructor(site, signal) {
    this.#site = site;
    this.#signal = signal;
  }

  /**
   * Call `listener` just before the user's keys, paste or click reach the box or its Send button.
   * @param {() => void} listener
   */
  onUserInput(listener) {
    const options = { capture: true, signal: this.#signal };
    const onEvent = (/** @type {Event} */ { isTrusted, target, type }) => {
      if (!isTrusted || !this.ours || !(target instanceof Node)) return;
      // Sites pass a key that no field took on to their box.
      const loose = type === "keydown" && target === document.body;
      if (loose || this.element?.contains(target) || this.sendButton?.contains(target)) listener();
    };
    for (const type of [
      "keydown",
      "beforeinput",
      "compositionstart",
      "paste",
      "drop",
      "pointerdown",
      "click",
    ])
      addEventListener(type, onEvent, options);
  }

  get element() {
    return findVisible(this.#site, "composer");
  }

  get text() {
    const { element } = this;
    if (element instanceof HTMLTextAreaElement) return element.value;
    return element ? textOf(element).replaceAll("\u00a0", " ") : "";
  }

  /**
   * Say whether the box holds this text, white space aside.
   * @param {string} text
   */
  holds(text) {
    return squeezed(this.text) === squeezed(text);
  }

  get holdsOurs() {
    return Boolean(this.ours && this.holds(this.ours));
  }

  /**
   * Whether the box has the user's words or a file, or they are typing in another field, such as an edit of a
   * message.
   */
  get hasDraft() {
    const focused = document.hasFocus() ? document.activeElement : null;
    const elsewhere = focused !== this.element && focused?.matches("textarea, [contenteditable=true]");
    const words = !this.holds("") && !this.holdsOurs;
    return Boolean(words || elsewhere || findVisible(this.#site, "attachment"));
  }

  get sendButton() {
    const send = findVisible(this.#site, "send");
    return send && isPressable(send) ? send : undefined;
  }

  /**
   * Put text in the box, and remember that it is ours.
   * @param {string} text
   */
  writeOurs(text) {
    this.ours = text;
    this.write(text);
  }

  /** @param {string} text Replaces what is there. */
  write(text) {
    const { element } = this;
    if (element instanceof HTMLTextAreaElement) {
      element.value = text;
      element.dispatchEvent(new InputEvent("input", { bubbles: true, inputType: "insertText" }));
    } else if (element) {
      const previous = document.activeElement;
      element.focus({ preventScroll: true });
      getSelection()?.selectAllChildren(element);
      document.execCommand(text ? "insertText" : "delete", false, text);
      if (previous instanceof HTMLElement && previous !== document.body)
        previous.focus({ preventScroll: true });
    }
  }

  /**
   * Call `listener` before the site hears that the user is sending a message.
   * @param {(event: Event, text: string) => void} listener
   */
  onSubmit(listener) {
    const options = { capture: true, signal: this.#signal };
    const submitted = (/** @type {Event} */ event, /** @type {Element | undefined} */ control) => {
      const inside = event.target instanceof Node && control?.contains(event.target);
      if (event.isTrusted && inside && !this.holds("")) listener(event, this.text);
    };
    addEventListener("click", (event) => submitted(event, this.sendButton), options);
    addEventListener(
      "keydown",
      (event) =>
        event.key === "Enter" && !event.shiftKey && !event.isComposing && submitted(event, this.element),
      options,
    );
  }
}
