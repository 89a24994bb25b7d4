// Asking ChatGPT's own conversation endpoint what it has. The site's token never leaves its page.

/** @import {Evidence, ServerMessage} from "../rules/recovery.js" */

const STREAMING = 3;
const TIMEOUT_MS = 15_000;

/**
 * List the current branch's messages, oldest first, from either the list form or the older tree form.
 * @param {any} body
 * @returns {any[]}
 */
function branchOf({ messages, mapping, current_node: current }) {
  if (Array.isArray(messages)) return messages;
  const branch = [];
  const seen = new Set();
  for (let id = current; mapping?.[id] && !seen.has(id); id = mapping[id].parent) {
    seen.add(id);
    branch.unshift(mapping[id].message);
  }
  return branch;
}

/**
 * @param {any} message
 * @returns {ServerMessage}
 */
function readMessage({ id, author, content, recipient, end_turn: endsTurn }) {
  const forUser = !recipient || recipient === "all";
  const parts = forUser && Array.isArray(content?.parts) ? content.parts : [];
  const text = parts.filter((/** @type {unknown} */ part) => typeof part === "string").join("\n");
  // A tool call that finished is `finished_successfully` too, in the middle of a turn.
  return { id, role: String(author?.role), text, final: endsTurn === true };
}

/**
 * Turn the endpoint's answer into evidence.
 * @param {any} body
 * @returns {Evidence}
 */
export function readConversation(body) {
  const branch = branchOf(body ?? {}).filter((message) => typeof message?.id === "string");
  const last = branch.at(-1);
  // A list that stops short of the current message proves nothing about what is missing from it.
  if (!last || (body.current_node && body.current_node !== last.id)) return { kind: "unknown" };
  return {
    kind: "conversation",
    messages: branch.map(readMessage),
    streaming: body.async_status === STREAMING,
  };
}

/**
 * Fetch the server's record of a conversation. Any failure but a rate limit is `unknown`.
 * @param {string} chatId
 * @returns {Promise<Evidence>}
 */
export async function askServer(chatId) {
  const options = { cache: /** @type {const} */ ("no-store"), signal: AbortSignal.timeout(TIMEOUT_MS) };
  try {
    let response = await fetch("/api/auth/session", options);
    if (response.ok) {
      const headers = { Authorization: `Bearer ${(await response.json()).accessToken}` };
      const get = (/** @type {string} */ path) => fetch(`/backend-api/${path}`, { ...options, headers });
      response = await get(`conversations/${chatId}?include_has_versions=true&num_turns=10`);
      if (response.status === 404) response = await get(`conversation/${chatId}`);
    }
    if (response.status === 429) {
      return { kind: "rate_limited", retryAfterMs: Number(response.headers.get("Retry-After")) * 1000 || 0 };
    }
    return response.ok ? readConversation(await response.json()) : { kind: "unknown" };
  } catch {
    return { kind: "unknown" };
  }
}
