// Finding the JSON bridge's calls in a reply. A call begins a line; one in a sentence is only talk.

/** @typedef {{tool: string, args: Record<string, unknown>}} ToolCall */

export const MAX_CALLS = 16;
const CALL_START = /^[ \t]*(\[\s*)?\{\s*["'“]?(?:tool|args)["'”]?\s*:/gm;

/**
 * Find where the object or array that opens at `start` ends, or return -1.
 * @param {string} text
 * @param {number} start
 */
function endOfValue(text, start) {
  let depth = 0;
  let inString = false;
  for (let index = start; index < text.length; index++) {
    const character = text.charAt(index);
    if (inString && character === "\\") index++;
    else if (character === '"') inString = !inString;
    else if (!inString && "{[".includes(character)) depth++;
    else if (!inString && "}]".includes(character) && --depth === 0) return index + 1;
  }
  return -1;
}

/** @param {unknown} value */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * Find the tool calls in a reply, or the first fault in them. With a fault there are no calls: running half
 * of a plan is worse than asking again.
 * @param {string} reply
 * @returns {{calls: ToolCall[], fault: string | null}}
 */
export function findCalls(reply) {
  /** @type {ToolCall[]} */
  const calls = [];
  const refuse = (/** @type {string} */ what) => ({ calls: [], fault: `Call ${calls.length + 1} ${what}.` });
  let end = 0;
  for (const { index } of reply.matchAll(CALL_START)) {
    if (index < end) continue;
    end = endOfValue(reply, index);
    if (end < 0) return refuse("has a brace or a quotation mark that is never closed");
    let parsed;
    try {
      parsed = JSON.parse(reply.slice(index, end));
    } catch (error) {
      return refuse(`is not valid JSON: ${/** @type {Error} */ (error).message}`);
    }
    for (const call of [parsed].flat()) {
      const { tool, args = {}, ...rest } = isObject(call) ? call : {};
      if (typeof tool !== "string" || !isObject(args) || Object.keys(rest).length) {
        return refuse('must have "tool", a name, and "args", an object, and nothing else');
      }
      if (calls.length === MAX_CALLS) return refuse(`is past the limit of ${MAX_CALLS} calls in one reply`);
      calls.push({ tool, args });
    }
    if (/^[ \t,]*\{/.test(reply.slice(end, end + 80))) return refuse("must begin a line of its own");
  }
  return { calls, fault: null };
}
