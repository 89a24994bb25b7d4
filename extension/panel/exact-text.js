// Someone else's text with nothing hidden: what would be invisible, or would reorder the rest, is spelt out.

import { h } from "../common/dom.js";

const INVISIBLE = /((?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
/** @type {Record<string, string>} */
const SHORT = { "\r": "\\r", "\n": "\\n", "\t": "\\t" };

/** @param {string} character */
function spelt(character) {
  const code = (character.codePointAt(0) ?? 0).toString(16);
  return h("span", { class: "spelt" }, SHORT[character] ?? `\\u{${code}}`);
}

/**
 * @param {string} text
 * @returns {(string | HTMLElement)[]}
 */
export const exactly = (text) => text.split(INVISIBLE).map((part, index) => (index % 2 ? spelt(part) : part));

/**
 * Draw a file's name, spelling out a line break or a tab, which would mislead there too.
 * @param {string} path
 */
export function fileName(path) {
  const parts = path.split(/([\n\t])/).flatMap((part, index) => (index % 2 ? [spelt(part)] : exactly(part)));
  return h("span", { class: "path" }, ...parts);
}

/** @param {string} text */
export const codeBlock = (text) => h("pre", { class: "exact" }, ...exactly(text));
