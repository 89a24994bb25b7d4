/**
 * Fill `{name}` fields in one pass, so that a value can't bring in a field of its own.
 * @param {string} template
 * @param {Record<string, string | number>} values
 */
export function fill(template, values) {
  return template.replace(/\{(\w+)\}/g, (field, name) =>
    Object.hasOwn(values, name) ? String(values[name]) : field,
  );
}

/**
 * Put someone else's text in a code fence that it can't close.
 * @param {string} text
 */
export function fenced(text) {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}

/**
 * Cut text to at most `limit` characters: the start and the end, with what was cut counted between them.
 * @param {string} text
 * @param {number} limit
 */
export function clip(text, limit) {
  if (text.length <= limit) return text;
  const keep = Math.max(0, limit - 40);
  const head = Math.floor(keep / 3);
  const cut = `\n[… ${text.length - keep} characters cut …]\n`;
  return (text.slice(0, head) + cut + text.slice(text.length - keep + head)).toWellFormed();
}

/**
 * Remove the control, direction and tag characters that could hide or reorder text. Line breaks become the
 * one kind that JSON escapes.
 * @param {string} text
 */
export function plain(text) {
  return text
    .replace(/[\u2028\u2029]/g, "\n")
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu, "");
}

/**
 * Reduce a message's start to what is left however a site renders its spaces, lists and Markdown.
 * @param {string} text
 */
export function signatureOf(text) {
  const start = text.trimStart().slice(0, 2000);
  return (lettersOf(start) || start.replace(/\s/g, "")).slice(0, 80);
}

/** @param {string} text */
export function lettersOf(text) {
  return text.replace(/\P{L}/gu, "");
}

/**
 * Hash a message's words, which tell it from others when the site has changed its id.
 * @param {string} text
 */
export function wordingOf(text) {
  return digestOf(text.replace(/\s/g, "").slice(0, 2000));
}

/**
 * Hash text with 64-bit FNV-1a. It tells texts apart; it is no defence against anyone.
 * @param {string} text
 */
export function digestOf(text) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash.toString(16).padStart(16, "0");
}

/**
 * Estimate how many tokens a text takes. About four ASCII characters make a token; any other character is
 * about one.
 * @param {string} text
 */
export function estimateTokens(text) {
  const wide = text.replace(/\p{ASCII}+/gu, "").length;
  return Math.ceil((text.length - wide) / 4) + wide;
}

/** @param {string} prefix */
export function newId(prefix) {
  return prefix + crypto.randomUUID().replaceAll("-", "").slice(0, 20);
}
