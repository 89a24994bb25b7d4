// Chrome's own i18n follows the browser's language alone; this follows the choice in Options.

import { en } from "./locales/en.js";
import { ja } from "./locales/ja.js";
import { OFFER } from "./locales/offer.js";
import { zh } from "./locales/zh.js";
import { fill } from "./text.js";

/** @import {Answer, Sentence} from "./types.js" */

/** @type {Record<string, Record<string, string>>} */
export const LOCALES = { en, zh, ja };

let current = "en";

/**
 * Choose the language that `t` translates into.
 * @param {string} chosen A language, or `auto` for the browser's.
 * @returns {string} The language now in use.
 */
export function useLanguage(chosen) {
  const wanted = chosen === "auto" ? navigator.language.slice(0, 2) : chosen;
  current = Object.hasOwn(LOCALES, wanted) ? wanted : "en";
  return current;
}

/**
 * Return a message in the current language, with its fields filled.
 * @param {string} key
 * @param {Record<string, string | number>} [values]
 */
export function t(key, values = {}) {
  return fill(LOCALES[current]?.[key] ?? key, values);
}

/**
 * Give one of the runtime's sentences about approving a connector, in the user's language.
 * @param {Sentence} sentence
 */
export function offerText(sentence) {
  const translated = OFFER[current]?.[sentence.code];
  return translated ? fill(translated, sentence) : sentence.text;
}

/**
 * Word a refusal as a sentence: ours in the user's language, the runtime's in its own words.
 * @param {Pick<Answer, "code" | "message" | "hint">} answer
 */
export function explain({ code, message, hint }) {
  const key = `why.${code}`;
  return Object.hasOwn(en, key) ? t(key) : [message ?? code, hint].filter(Boolean).join(" ");
}
